"""Arithmetic, activations, comparisons and casts."""

import functools
import math
from collections.abc import Callable
from functools import partial

from onnx import TensorProto

from ....core.dtypes import DType
from ....ops import OPERATORS
from ..build import add, cast, compare, div, elementwise, mul, reshape, sub, where
from ..node import Node
from ..values import Unconvertible, Value

_SAME_NAME = ("Cos", "Erf", "Exp", "Log", "Sigmoid", "Sin", "Sqrt", "Tanh", "HardSwish")


def _wrapped(x: Value, to: DType) -> Value:
    """ONNX drops an integer's high bits where `cast` saturates."""
    low, high = to.limits
    if low <= x.dtype.limits[0] and x.dtype.limits[1] <= high:
        return cast(x, to)
    # With the low bits at the top of an s32, f32 holds it exactly, and can divide it back down.
    span = high - low + 1
    middle, spare = low + span // 2, 2**32 // span
    top = mul(sub(cast(x, DType.S32), middle), spare)
    return cast(add(div(cast(top, DType.F32), spare), middle), to)


def _arithmetic(op: str, a: Value, b: Value) -> Value:
    if any(row.result is a.dtype for row in OPERATORS[op].table):
        return elementwise(op, a, b)
    return _wrapped(elementwise(op, cast(a, DType.S32), cast(b, DType.S32)), a.dtype)


def _chain(op: str, node: Node) -> Value:
    return functools.reduce(partial(_arithmetic, op), node)


def _negated(x: Value) -> Value:
    return elementwise("neg", x) if x.dtype.is_float else _wrapped(sub(0, cast(x, DType.S32)), x.dtype)


def absolute(x: Value) -> Value:
    if x.dtype.is_float:
        return elementwise("abs", x)
    return x if x.dtype is DType.U8 else elementwise("max", x, _negated(x))


def _floats_only(node: Node) -> Value:
    if not node.dtype.is_float:
        raise Unconvertible("on integers it is supported only for constants")
    return node[0]


def _not(truth: Value) -> Value:
    return sub(1, truth)


def is_nan(x: Value) -> Value:
    return _not(compare("equal", x, x))


def _at_most(a: Value, b: Value) -> Value:
    return elementwise("max", compare("less", a, b), compare("equal", a, b))


def _is_infinite(node: Node) -> Value:
    x = node[0]
    above = mul(elementwise("equal", x, math.inf), node.flag("detect_positive"))
    return cast(add(above, mul(elementwise("equal", x, -math.inf), node.flag("detect_negative"))), DType.U8)


def _sign(node: Node) -> Value:
    x = node[0]
    signs = where(compare("less", 0, x), 1, x, x.dtype)
    return signs if x.dtype is DType.U8 else where(compare("less", x, 0), -1, signs, x.dtype)


def _floor(x: Value) -> Value:
    # From 2^23 on a float is whole, and an s32 may not hold it.
    truncated = where(compare("less", absolute(x), 2**23), cast(cast(x, DType.S32), x.dtype), x, x.dtype)
    return sub(truncated, elementwise("less", x, truncated))


def _round(node: Node) -> Value:
    below = _floor(x := node[0])
    rest, odd = sub(x, below), sub(below, mul(_floor(mul(below, 0.5)), 2))
    return add(below, where(compare("equal", rest, 0.5), odd, elementwise("less", 0.5, rest), x.dtype))


def _cast(node: Node) -> Value:
    # The last two concern only 8-bit floats.
    node.accept("to", "target_type", "saturate", "round_mode")
    x, to = node[0], node.dtype
    if node.element == TensorProto.BOOL:
        return x if node.slots[0] and node.slots[0].element == node.element else _not(compare("equal", x, 0))
    return cast(x, to) if to.is_float or x.dtype.is_float else _wrapped(x, to)


def _clip(node: Node) -> Value:
    x = node[0]
    low, high = (node.get("min"), node.get("max")) if node.version < 11 else (node.optional(1), node.optional(2))
    for op, limit in (("max", low), ("min", high)):
        if limit is not None:
            x = elementwise(op, x, reshape(limit, ()) if isinstance(limit, Value) else limit)
    return x


def _relu(node: Node) -> Value:
    return elementwise("relu", node[0]) if node.dtype.is_float else elementwise("max", node[0], 0)


def _hard_sigmoid(node: Node) -> Value:
    return elementwise("clamp", add(mul(node[0], node.get("alpha")), node.get("beta")), min=0, max=1)


def _softplus(node: Node) -> Value:
    # ONNX's own body, log(exp(x) + 1), overflows.
    x = node[0]
    return add(elementwise("relu", x), elementwise("log", add(elementwise("exp", _negated(absolute(x))), 1)))


def _gelu(node: Node) -> Value:
    if (form := node.get("approximate")) not in ("none", "tanh"):
        raise Unconvertible(f"the attribute approximate={form} is not supported")
    return elementwise("gelu", node[0], approximate=form == "tanh" or None)


def _dropout(node: Node) -> Value:
    node.accept("ratio", "seed")
    if node.number("training_mode") and node.number("ratio", 0.5):
        raise Unconvertible("training is not supported")
    return node[0]


def _unary(op: str, node: Node) -> Value:
    return elementwise(op, node[0])


CONVERTERS: dict[str, Callable[[Node], Value]] = {
    **{name: partial(_unary, name.lower()) for name in _SAME_NAME},
    **{name: partial(_chain, name.lower()) for name in ("Add", "Sub", "Mul", "Min", "Max")},
    "Sum": partial(_chain, "add"),
    "Mean": lambda node: div(_chain("add", node), len(node.slots)),
    "Div": lambda node: div(_floats_only(node), node[1]),
    "Pow": lambda node: elementwise("pow", _floats_only(node), cast(node[1], node.dtype)),
    "Reciprocal": lambda node: div(1, node[0]),
    "Neg": lambda node: _negated(node[0]),
    "Abs": lambda node: absolute(node[0]),
    "Sign": _sign,
    "Floor": lambda node: _floor(node[0]),
    "Ceil": lambda node: _negated(_floor(_negated(node[0]))),
    "Round": _round,
    "Clip": _clip,
    "Relu": _relu,
    "LeakyRelu": lambda node: elementwise("leaky_relu", node[0], alpha=node.get("alpha")),
    "HardSigmoid": _hard_sigmoid,
    "Softplus": _softplus,
    "Gelu": _gelu,
    "Less": lambda node: compare("less", node[0], node[1]),
    "Greater": lambda node: compare("less", node[1], node[0]),
    "Equal": lambda node: compare("equal", node[0], node[1]),
    "LessOrEqual": lambda node: _at_most(node[0], node[1]),
    "GreaterOrEqual": lambda node: _at_most(node[1], node[0]),
    "IsNaN": lambda node: is_nan(node[0]),
    "IsInf": _is_infinite,
    "Not": lambda node: _not(node[0]),
    "And": partial(_chain, "min"),
    "Or": partial(_chain, "max"),
    "Xor": lambda node: _not(compare("equal", node[0], node[1])),
    "Where": lambda node: where(node[0], node[1], node[2], node.dtype),
    "Cast": _cast,
    "CastLike": _cast,
    "Identity": lambda node: node[0],
    "Dropout": _dropout,
}
