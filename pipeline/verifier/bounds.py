"""How an operator turns its operands' intervals into its result's. docs/verification.md has the rule."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from ..core.dtypes import Array, DType
from ..ops.accuracy import UNIT
from ..ops.base import Call, Operator, wrapped
from ..ops.contraction import Contracting
from ..ops.pointwise import Pointwise
from .interval import LARGEST, SMALLEST_NORMAL, Interval, distance, either


def propagate(operator: Operator, call: Call, operands: Sequence[Interval], wide: bool) -> Interval:
    """`wide` asks for the bound on sums that holds for any order of signs."""
    if isinstance(operator, Contracting):
        return _sum_of_products(operator, call, operands, wide)
    assert isinstance(operator, Pointwise)
    return _pointwise(operator, call, operands)


def _pointwise(operator: Pointwise, call: Call, operands: Sequence[Interval]) -> Interval:
    value = operator.unwrapped(call, [operand.value for operand in operands])
    masks = [operand.unchecked for operand in operands]
    low = high = value
    if not all(operand.is_exact for operand in operands):
        ends = [(operand.value,) if operand.is_exact else (operand.low, operand.high) for operand in operands]
        corners = [operator.unwrapped(call, corner) for corner in itertools.product(*ends)]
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


def _sum_of_products(operator: Contracting, call: Call, operands: Sequence[Interval], wide: bool) -> Interval:
    def total(left: Array, right: Array) -> Array:
        return operator.reference(call, [left, right])

    a, b = operands
    terms = operator.terms(call)
    value = total(a.value, b.value)
    spread = np.sqrt(total(np.square(a.value), np.square(b.value)))
    carried: Array = np.zeros(())
    if not a.is_exact:
        carried = carried + total(a.radius, np.abs(b.value) + b.radius)
    if not b.is_exact:
        carried = carried + total(np.abs(a.value), b.radius)
    size = total(np.abs(a.value), np.abs(b.value)) if wide else np.abs(value)
    radius = (terms + 2) * UNIT * (size + spread + carried) + (carried + terms * SMALLEST_NORMAL)
    if not np.isfinite(np.max(spread)):
        # Beside an infinite term the finite ones still count: they may overflow the other way, which gives NaN.
        spread = np.sqrt(total(*(np.square(np.nan_to_num(each.value, posinf=0, neginf=0)) for each in operands)))
    # A partial sum may overflow where the total does not, and an inexact zero may meet an infinity.
    masks = [(spread > LARGEST / math.sqrt(terms)) & ~np.isnan(value), ~np.isfinite(carried)]
    if a.unchecked is not None:
        masks.append(total(np.broadcast_to(a.unchecked, a.value.shape) * 1.0, np.ones_like(b.value)) > 0)
    if b.unchecked is not None:
        masks.append(total(np.ones_like(a.value), np.broadcast_to(b.unchecked, b.value.shape) * 1.0) > 0)
    return Interval.around(value, radius, either(masks))
