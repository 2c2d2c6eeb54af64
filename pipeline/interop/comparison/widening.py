"""Puts f32 in a model for each float that numpy lacks, since ONNX Runtime has hardly a kernel for it."""

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, numpy_helper

from ...core.errors import UsageError
from ..onnx_import.node import NARROW_ELEMENTS

_WIDENED = {element for element, dtype in NARROW_ELEMENTS.items() if not dtype.is_in_numpy}
_NAMING_A_TYPE = ("to", "dtype", "output_dtype", "stash_type", "softmax_precision")


def widen(model: onnx.ModelProto) -> None:
    _in_graph(model.graph)
    for function in model.functions:
        _in_nodes(function.node)


def _in_graph(graph: onnx.GraphProto) -> None:
    for described in (*graph.input, *graph.output, *graph.value_info):
        if described.type.tensor_type.elem_type in _WIDENED:
            described.type.tensor_type.elem_type = TensorProto.FLOAT
    for weights in graph.initializer:
        _in_tensor(weights)
    _in_nodes(graph.node)


def _in_nodes(nodes: Iterable[onnx.NodeProto]) -> None:
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        if attribute.type == AttributeProto.GRAPH:
            _in_graph(attribute.g)
        elif attribute.type == AttributeProto.TENSOR:
            _in_tensor(attribute.t)
        elif attribute.name in _NAMING_A_TYPE and attribute.i in _WIDENED:
            attribute.i = TensorProto.FLOAT


def _in_tensor(tensor: TensorProto) -> None:
    if tensor.data_type in _WIDENED:
        try:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
        except ValueError:
            raise UsageError(f"the weights '{tensor.name}' are damaged") from None
