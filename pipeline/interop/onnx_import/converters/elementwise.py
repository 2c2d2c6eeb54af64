"""Arithmetic, activations, comparisons and casts."""

import functools
import math
from collections.abc import Callable
from functools import partial

import numpy as np
from onnx import TensorProto

from ....ir.dtypes import DType
from ....ops import OPERATORS
from ..build import add, cast, compare, constant, div, elementwise, is_nan, mul, reshape, sub, where, widened
from ..node import Node
from ..values import Unconvertible, Value

_SAME_NAME = ("Cos", "Erf", "Exp", "Log", "Sigmoid", "Sin", "Softplus", "Sqrt", "Tanh", "HardSwish")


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


def _limit(op: str, node: Node, position: int) -> Value | None:
    """An operand of `min` or `max`. An int64 bound that no s32 can reach, such as the largest, is as good as none."""
    if (wide := node.int64_constant(position)) is None:
        return node.optional(position)
    low, high = DType.S32.limits
    return constant(np.minimum(wide, high) if op == "min" else np.maximum(wide, low), DType.S32)


def _extreme(op: str, node: Node) -> Value:
    operands = (_limit(op, node, position) or node[position] for position in range(len(node.slots)))
    return functools.reduce(partial(elementwise, op), operands)


def _mean(node: Node) -> Value:
    return cast(div(functools.reduce(add, map(widened, node)), len(node.slots)), node.dtype)


def _modulo(node: Node) -> Value:
    if node.dtype.is_float:
        raise Unconvertible("on floats it is supported only for constants")
    a, b = (cast(each, DType.S32) for each in node)
    rest = sub(a, mul(div(a, b), b))
    if not node.flag("fmod"):
        # The result has the divisor's sign.
        is_opposite = where(compare("less", b, 0), compare("less", 0, rest), compare("less", rest, 0), DType.U8)
        rest = where(is_opposite, add(rest, b), rest, DType.S32)
    return cast(rest, node.dtype)


def _power(node: Node) -> Value:
    base, exponent = node
    if base.dtype.is_float:
        dtype = base.dtype if exponent.dtype is base.dtype else DType.F32
        return cast(elementwise("pow", cast(base, dtype), cast(exponent, dtype)), base.dtype)
    if exponent.data is None or exponent.data.size > 1 or exponent.rank > base.rank:
        raise Unconvertible("on integers it takes one constant exponent")
    if (count := exponent.data.item()) not in range(1, 32):
        raise Unconvertible("on integers it takes a whole exponent from 1 to 31")
    return functools.reduce(partial(_arithmetic, "mul"), [base] * int(count))


def _negated(x: Value) -> Value:
    return elementwise("neg", x) if x.dtype.is_float else _wrapped(sub(0, cast(x, DType.S32)), x.dtype)


def absolute(x: Value) -> Value:
    if x.dtype.is_float:
        return elementwise("abs", x)
    return x if x.dtype is DType.U8 else elementwise("max", x, _negated(x))


def _not(truth: Value) -> Value:
    return sub(1, truth)


def _at_most(a: Value, b: Value) -> Value:
    return elementwise("max", compare("less", a, b), compare("equal", a, b))


def _comparison(test: Callable[[Value, Value], Value], node: Node, first: int = 0) -> Value:
    """An int64 constant beyond s32 compares with every s32 as its sign does with 0."""
    sides = [(node.int64_constant(position), position) for position in (first, 1 - first)]
    low, high = DType.S32.limits
    result = test(*(node[at] if wide is None else constant(wide.clip(low, high), DType.S32) for wide, at in sides))
    for wide, _ in sides:
        if wide is not None and (is_beyond := (wide < low) | (wide > high)).any():
            known = test(*(constant(0 if each is None else np.sign(each), DType.S32) for each, _ in sides))
            result = where(constant(is_beyond, DType.U8), known, result, DType.U8)
    return result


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
    for op, name, position in (("max", "min", 1), ("min", "max", 2)):
        if (limit := node.get(name) if node.version < 11 else _limit(op, node, position)) is not None:
            x = elementwise(op, x, reshape(limit, ()) if isinstance(limit, Value) else limit)
    return x


def _relu(node: Node) -> Value:
    return elementwise("relu", node[0]) if node.dtype.is_float else elementwise("max", node[0], 0)


def _hard_sigmoid(node: Node) -> Value:
    return elementwise("clamp", add(mul(node[0], node.get("alpha")), node.get("beta")), min=0, max=1)


def _parametric_relu(node: Node) -> Value:
    x, slope = node
    return where(compare("less", x, 0), mul(x, slope), x, x.dtype)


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
    **{name: partial(_chain, name.lower()) for name in ("Add", "Sub", "Mul", "Div")},
    **{name: partial(_extreme, name.lower()) for name in ("Min", "Max")},
    "Sum": partial(_chain, "add"),
    "Mean": _mean,
    "Mod": _modulo,
    "Pow": _power,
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
    "PRelu": _parametric_relu,
    "Gelu": _gelu,
    "Less": partial(_comparison, partial(compare, "less")),
    "Greater": partial(_comparison, partial(compare, "less"), first=1),
    "Equal": partial(_comparison, partial(compare, "equal")),
    "LessOrEqual": partial(_comparison, _at_most),
    "GreaterOrEqual": partial(_comparison, _at_most, first=1),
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
