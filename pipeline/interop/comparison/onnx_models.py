"""An ONNX model as one side of a comparison, run by ONNX Runtime without its optimizations."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from ...core.errors import UsageError
from ...ir.dtypes import Array
from ...ir.tensor import Shape
from ..onnx_import import reading
from ..onnx_import.naming import Names
from .widening import widen

_LARGE_BYTES = 2**20
_PASSED_APART = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT8, TensorProto.UINT8)


class OnnxSide:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._model = reading.load(path)
        widen(self._model)
        graph = self._model.graph
        weights = {each.name for each in graph.initializer}
        self.inputs = {each.name: each.type.tensor_type for each in graph.input if each.name not in weights}
        self.outputs = [each.name for each in graph.output]
        names = Names(graph)
        self.tensors = names.tensors | {name: name for name in self.outputs}
        """The model's own name for each that a workload may use."""
        self.nodes = names.nodes
        self._weights = dict(_taken_out(each) for each in graph.initializer if _is_large(each))

    def dtype(self, name: str) -> np.dtype[Any]:
        try:
            return np.dtype(helper.tensor_dtype_to_np_dtype(self.inputs[name].elem_type))
        except KeyError:
            raise UsageError(f"the input '{name}' of {self.name} is no tensor") from None

    def empty_inputs(self, shapes: Mapping[str, Shape]) -> dict[str, Array]:
        """For those not in `shapes`, which an import with a size of 0 has removed."""
        sizes = {
            size.dim_param: given
            for name, shape in shapes.items()
            for size, given in zip(self.inputs[name].shape.dim, shape, strict=False)
            if size.dim_param
        }
        empty = {}
        for name in self.inputs.keys() - shapes.keys():
            shape = [sizes.get(size.dim_param, max(size.dim_value, 0)) for size in self.inputs[name].shape.dim]
            if 0 not in shape:
                raise UsageError(f"{self.name} takes the input '{name}', which the workload does not declare")
            empty[name] = np.zeros(shape, self.dtype(name))
        return empty

    def values(self, inputs: Mapping[str, Array], names: Collection[str]) -> dict[str, Array]:
        wanted = list(dict.fromkeys(self.tensors[name] for name in names))
        outputs = self._model.graph.output
        del outputs[len(self.outputs) :]
        outputs.extend(onnx.ValueInfoProto(name=name) for name in wanted if name not in self.outputs)
        feeds = {name: inputs[name].astype(self.dtype(name)) for name in self.inputs}
        try:
            results = dict(zip(wanted, self._session().run(wanted, feeds), strict=True))
        except Exception as error:  # ONNX Runtime's errors share no class of their own.
            reason = " ".join(str(error).split())[:400]
            raise UsageError(f"ONNX Runtime cannot run {self.name}: {reason}") from None
        for name, result in results.items():
            if not isinstance(result, np.ndarray) or result.dtype.kind not in "fiub":
                raise UsageError(f"'{name}' of {self.name} is no tensor of numbers")
        return {name: results[self.tensors[name]] for name in names}

    def _session(self) -> Any:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        if self._weights:
            options.add_external_initializers(list(self._weights), list(self._weights.values()))
        return onnxruntime.InferenceSession(self._model.SerializeToString(), options, ["CPUExecutionProvider"])


def _is_large(weights: TensorProto) -> bool:
    return weights.data_type in _PASSED_APART and len(weights.raw_data) >= _LARGE_BYTES


def _taken_out(weights: TensorProto) -> tuple[str, Any]:
    """Protobuf cannot hand over a model of more than 2 GB, so large weights go beside it."""
    try:
        array = numpy_helper.to_array(weights)
    except ValueError:
        raise UsageError(f"the weights '{weights.name}' are damaged") from None
    weights.ClearField("raw_data")
    weights.ClearField("external_data")
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="in_memory")
    return weights.name, onnxruntime.OrtValue.ortvalue_from_numpy(array)
