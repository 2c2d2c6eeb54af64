"""How an operator turns its operands' intervals into its result's. docs/verification.md has the rule."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from ..core.dtypes import Array, DType
from ..ops.accuracy import UNIT
from ..ops.base import Call, Operator, wrapped
from ..ops.contraction import Contracting
from ..ops.pointwise import Pointwise
from .interval import LARGEST, SMALLEST_NORMAL, Interval, distance, either, same


def propagate(operator: Operator, call: Call, operands: Sequence[Interval], wide: bool) -> Interval:
    """`wide` asks for the bound on sums that holds for any order of signs."""
    if isinstance(operator, Pointwise):
        return _pointwise(operator, call, operands)
    if not isinstance(operator, Contracting):
        return operands[0].map(lambda values: operator.reference(call, [values]))
    a, b = _factors(operator, call, operands)
    result = (
        _float_sums(operator, call, a, b, wide) if a.value.dtype.kind == "f" else _integer_sums(operator, call, a, b)
    )
    masks = [result.unchecked]
    if a.unchecked is not None:
        masks.append(operator.total(call, a.unchecked * 1.0, np.ones(b.value.shape)) > 0)
    if b.unchecked is not None:
        masks.append(operator.total(call, np.ones(a.value.shape), b.unchecked * 1.0) > 0)
    return replace(result, unchecked=either(masks))


def _pointwise(operator: Pointwise, call: Call, operands: Sequence[Interval]) -> Interval:
    value = operator.unwrapped(call, [operand.value for operand in operands])
    masks = [operand.unchecked for operand in operands]
    low = high = value
    if operator.rounds_a_float or not all(operand.is_exact for operand in operands):
        ends = [(operand.value,) if operand.is_exact else (operand.low, operand.high) for operand in operands]
        errors = [{"error": -1}, {"error": 1}] if operator.rounds_a_float else [{}]
        corners = [operator.unwrapped(call, at, **error) for at in itertools.product(*ends) for error in errors]
        low, high = reduce(np.minimum, corners, value), reduce(np.maximum, corners, value)
        masks.append(_leaves_domain(value, low, corners))
        if operator.pole:
            masks.append(operator.pole(*((operand.low, operand.high) for operand in operands)))
    unchecked = either(masks)
    if value.dtype.kind == "i":
        result = Interval(value, low, high, unchecked)
        return _wrapped(result, operator.dtype(call)) if operator.wraps else result
    if operator.own_error is None:
        return _exact_function(operator, Interval(value, low, high, unchecked), operands)
    radius = operator.own_error(value, operands[0].value) + SMALLEST_NORMAL
    if low is not high:
        radius = radius + np.maximum(distance(low, value), distance(high, value))
        masks = [unchecked, np.isinf(value) & (low != high)]
    return Interval.around(value, np.asarray(radius), either(masks))


def _leaves_domain(value: Array, low: Array, corners: Sequence[Array]) -> Array | None:
    """Where only a part of the operands' range gives NaN."""
    if value.dtype.kind != "f" or not np.isnan(np.min(low)):
        return None
    return either(np.isnan(corner) != np.isnan(value) for corner in corners)


def _exact_function(operator: Pointwise, result: Interval, operands: Sequence[Interval]) -> Interval:
    value, low, high = result.value, result.low, result.high
    if not operator.monotonic and low is not high:
        # The one such function is abs, whose least value may lie between the corners.
        low = np.where((operands[0].low < 0) & (operands[0].high > 0), 0.0, low)
    if operator.selects and any((np.signbit(o.low) & (o.low == 0)).any() for o in operands):
        # Of two zeros either may be selected, and dividing by it shows which.
        low, high = np.where(low == 0, -0.0, low), np.where(high == 0, 0.0, high)
    return Interval(value, low, high, result.unchecked)


def _wrapped(result: Interval, dtype: DType) -> Interval:
    inside = result.map(lambda values: wrapped(values, dtype))
    if result.is_exact:
        return inside
    crosses = inside.high - inside.low != result.high - result.low
    return Interval(inside.value, inside.low, inside.high, either([result.unchecked, crosses]))


def _factors(operator: Contracting, call: Call, operands: Sequence[Interval]) -> list[Interval]:
    values = operator.factors(call, [operand.value for operand in operands])
    lows = highs = values
    if not all(operand.is_exact for operand in operands):
        sides, zeros = operands[:2], operands[2:]
        lows = operator.factors(call, [*(side.low for side in sides), *(zero.high for zero in zeros)])
        highs = operator.factors(call, [*(side.high for side in sides), *(zero.low for zero in zeros)])
    masks: Sequence[Array | None] = (None, None)
    if any(operand.unchecked is not None for operand in operands):
        # A factor is marked where marking its operand or its zero point moves it.
        blank = [np.zeros_like(operand.value) for operand in operands]
        marks = [
            zeros if operand.unchecked is None else zeros + operand.unchecked * sign
            for zeros, operand, sign in zip(blank, operands, (1, 1, -1, -1), strict=False)
        ]
        masks = list(map(np.not_equal, operator.factors(call, marks), operator.factors(call, blank)))
    return [
        Interval.exact(value, either([mask]))
        if low is high or same(low, high).all()
        else Interval(value, low, high, either([mask]))
        for value, low, high, mask in zip(values, lows, highs, masks, strict=True)
    ]


def _carried(operator: Contracting, call: Call, a: Interval, b: Interval) -> Array:
    """How far the factors' own ranges can move the sums."""
    carried: Array = np.zeros((), a.value.dtype)
    if not a.is_exact:
        carried = carried + operator.exact_total(call, a.radius, np.abs(b.value) + b.radius)
    if not b.is_exact:
        carried = carried + operator.exact_total(call, np.abs(a.value), b.radius)
    return carried


def _integer_sums(operator: Contracting, call: Call, a: Interval, b: Interval) -> Interval:
    value, carried = operator.exact_total(call, a.value, b.value), _carried(operator, call, a, b)
    sums = _wrapped(
        Interval(value, value - carried, value + carried) if carried.any() else Interval.exact(value), DType.S32
    )
    result = replace(sums, unchecked=None).map(lambda values: operator.output(call, values))
    if result.is_exact:
        return result
    ends = (result.low, result.value, result.high)
    return Interval(result.value, reduce(np.minimum, ends), reduce(np.maximum, ends), sums.unchecked)


def _float_sums(operator: Contracting, call: Call, a: Interval, b: Interval, wide: bool) -> Interval:
    total = partial(operator.total, call)
    terms = operator.terms(call)
    value = total(a.value, b.value)
    spread = np.sqrt(total(np.square(a.value), np.square(b.value)))
    carried = _carried(operator, call, a, b)
    size = total(np.abs(a.value), np.abs(b.value)) if wide else np.abs(value)
    radius = (terms + 2) * UNIT * (size + spread + carried) + (carried + terms * SMALLEST_NORMAL)
    if not np.isfinite(np.max(spread)):
        # Beside an infinite term the finite ones still count: they may overflow the other way, which gives NaN.
        spread = np.sqrt(total(*(np.square(np.nan_to_num(each.value, posinf=0, neginf=0)) for each in (a, b))))
    # A partial sum may overflow where the total does not, and an inexact zero may meet an infinity.
    masks = [(spread > LARGEST / math.sqrt(terms)) & ~np.isnan(value), ~np.isfinite(carried)]
    return Interval.around(value, radius, either(masks))
