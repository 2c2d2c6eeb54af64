"""Runs a node on constants, with ONNX's reference implementation."""

import warnings
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from ...core.dtypes import Array
from .values import Unconvertible


def evaluate(node: onnx.NodeProto, opsets: Mapping[str, int], inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The outputs by name."""
    names = [name for name in node.output if name]
    given, made = ([helper.make_empty_tensor_value_info(name) for name in each] for each in (inputs, names))
    try:
        with warnings.catch_warnings(action="ignore"):
            evaluator = ReferenceEvaluator(helper.make_graph([node], "node", given, made), opsets=dict(opsets))
            results = evaluator.run(None, dict(inputs))
    except Exception as error:  # Each operator's implementation has errors of its own.
        raise Unconvertible(f"ONNX cannot work it out on constants: {first_line(error)}") from None
    if not all(isinstance(result, np.ndarray | np.generic) for result in results):
        raise Unconvertible("its result is no tensor")
    return {name: np.asarray(result) for name, result in zip(names, results, strict=True)}


def first_line(error: Exception) -> str:
    return next(iter(str(error).splitlines()), type(error).__name__)[:300]
