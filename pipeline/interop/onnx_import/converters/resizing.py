"""Resize, in all of whose modes each result is a weighted sum along each axis in turn.

The weights come from running ONNX's reference on an identity matrix. Where the workload's `resize` has the same
weights it is used, and otherwise the terms are gathered.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from onnx import helper

from ....core.dtypes import Array, DType
from ..build import add, along, apply, constant, mul, take
from ..folding import evaluate
from ..node import Node, within
from ..values import Unconvertible, Value

_MOST_PIXELS = 4096
"""Along a resized axis. The weights take its square."""
_COORDINATES = "coordinate_transformation_mode"
_PASSED_ON = ("mode", _COORDINATES, "nearest_mode", "cubic_coeff_a", "exclude_outside", "antialias")
_OPSET = 19
_NEGLIGIBLE = 1e-6


def _weights(node: Node, size: int, new_size: int, scale: float | None) -> Array:
    """[new_size, size]."""
    if max(size, new_size) > _MOST_PIXELS:
        raise Unconvertible(f"it resizes {size} to {new_size}, and the limit is {_MOST_PIXELS}")
    attributes = {name: node.get(name) for name in _PASSED_ON}
    if node.version < 11:
        attributes |= {_COORDINATES: "asymmetric", "nearest_mode": "ceil" if new_size < size else "floor"}
    target = {"sizes": np.array([new_size, size])} if scale is None else {"scales": np.array([scale, 1], np.float32)}
    probe = helper.make_node("Resize", ["x", "", *[""] * (scale is None), *target], ["y"], **attributes)
    weights = evaluate(probe, {"": _OPSET}, {"x": np.eye(size), **target})["y"]
    return np.where(np.abs(weights) < _NEGLIGIBLE, 0, weights)


def _native_forms() -> Iterator[dict[str, Any]]:
    for mode in ("nearest", "bilinear"):
        yield {"mode": mode}
        yield {"mode": mode, "sampling": "top_left"}
        yield {"mode": mode, "sampling": "top_left", "align_corners": True}


def _agrees(form: dict[str, Any], weights: Array) -> bool:
    new_size, size = weights.shape
    identity = constant(np.eye(size).reshape(1, size, size, 1), DType.F32)
    own = apply("resize", identity, size=[new_size, 1], **form).data
    return own is not None and np.allclose(own[0, :, :, 0].T, weights, rtol=0, atol=10 * _NEGLIGIBLE)


def _gathered(x: Value, axis: int, weights: Array) -> Value:
    counts = np.count_nonzero(weights, axis=1)
    columns = np.argsort(weights == 0, axis=1, kind="stable")[:, : counts.max()]
    factors = np.take_along_axis(weights, columns, axis=1)
    # A row with fewer terms reads its first again, so that an infinity elsewhere does not reach it.
    columns = np.where(factors == 0, columns[:, :1], columns)
    terms = (
        mul(take(x, axis, sources.tolist()), along(constant(factor, x.dtype), axis, x.rank))
        for sources, factor in zip(columns.T, factors.T, strict=True)
    )
    return functools.reduce(add, terms)


def _resize(node: Node) -> Value:
    x, scales = node[0], node.get("scales")
    if node.get(_COORDINATES) == "tf_crop_and_resize":
        raise Unconvertible(f"the attribute {_COORDINATES}=tf_crop_and_resize is not supported")
    if not x.dtype.is_float and node.get("mode") != "nearest":
        raise Unconvertible("integers are resized only with mode=nearest")
    # Both belong to cropping.
    node.accept("roi", "extrapolation_value", *_PASSED_ON)
    shape = node.shape_from("sizes")
    axes: Sequence[int] = within(node.get("axes", range(x.rank)), x.rank)
    weights = {
        axis: _weights(node, x.shape[axis], shape[axis], scale)
        for axis, scale in zip(axes, scales or [None] * len(axes), strict=True)
        if shape[axis] != x.shape[axis] or scale not in (None, 1)
    }
    if x.rank == 4 and weights and set(weights) <= {2, 3}:
        for form in _native_forms():
            if all(_agrees(form, each) for each in weights.values()):
                return apply("resize", x, size=list(shape[2:]), **form)
    for axis, each in weights.items():
        x = _gathered(x, axis, each)
    return x


CONVERTERS: dict[str, Callable[[Node], Value]] = {"Resize": _resize, "Upsample": _resize}
