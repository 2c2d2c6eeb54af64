"""The bound on a sum of products."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial, reduce

import numpy as np

from ..ir.dtypes import Array, DType
from ..ops.base import Call
from ..ops.contraction import Contracting
from .f16_sums import F16Sum, as_f16_factor
from .interval import Assembly, Interval, either, same
from .parallel import in_threads, one_blas_thread
from .product_parts import Part, parts_of
from .sums import Summing, finite_part, may_overflow


def contracted(operator: Contracting, call: Call, operands: Sequence[Interval], summing: Summing) -> Interval:
    multiplied, bias = operator.without_bias(call, operands)
    bias = bias and bias.map(partial(operator.spread_bias, call))
    a, b = _factors(operator, call, multiplied)
    if summing.precision.multiplies_in_f16:
        a, b = map(as_f16_factor, (a, b))
    is_float = a.value.dtype.kind == "f"
    result = _in_parts(operator, call, a, b, bias, summing) if is_float else _integer_sums(operator, call, a, b, bias)
    masks = [result.unchecked, bias.unchecked if bias else None]
    if a.unchecked is not None:
        masks.append(operator.total(call, a.unchecked * 1.0, np.ones(b.value.shape)) > 0)
    if b.unchecked is not None:
        masks.append(operator.total(call, np.ones(a.value.shape), b.unchecked * 1.0) > 0)
    return replace(result, unchecked=either(masks))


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
        carried = carried + operator.exact_total(call, a.radius, np.abs(b.value))
    if not b.is_exact:
        reach = np.abs(a.value) if a.is_exact else np.abs(a.value) + a.radius
        carried = carried + operator.exact_total(call, reach, b.radius)
    return carried


def _integer_sums(operator: Contracting, call: Call, a: Interval, b: Interval, bias: Interval | None) -> Interval:
    value, carried = operator.exact_total(call, a.value, b.value), _carried(operator, call, a, b)
    if bias:
        value, carried = value + bias.value, carried + bias.radius
    sums = (Interval(value, value - carried, value + carried) if carried.any() else Interval.exact(value)).wrapped(
        DType.S32
    )
    result = replace(sums, unchecked=None).map(lambda values: operator.output(call, values))
    if result.is_exact:
        return result
    ends = (result.low, result.value, result.high)
    return Interval(result.value, reduce(np.minimum, ends), reduce(np.maximum, ends), sums.unchecked)


def _in_parts(
    operator: Contracting, call: Call, a: Interval, b: Interval, bias: Interval | None, summing: Summing
) -> Interval:
    """BLAS would share only the products among the cores, and none of the passes over the sums."""
    if len(parts := parts_of(operator, call, a.value.shape, b.value.shape)) == 1:
        return _float_sums(operator, call, a, b, bias, summing)
    result = Assembly(operator.shape(call))

    def bound(part: Part) -> None:
        result.put(part.result, _float_sums(operator, call, a.cut(part.left), b.cut(part.right), bias, summing))

    with one_blas_thread():
        in_threads(bound, parts)
    return result.whole()


def _float_sums(
    operator: Contracting, call: Call, a: Interval, b: Interval, bias: Interval | None, summing: Summing
) -> Interval:
    def total(change: Callable[[Array], Array]) -> Array:
        sums = operator.total(call, change(a.value), change(b.value))
        return sums + change(bias.value) if bias else sums

    terms = operator.terms(call) + bool(bias)
    value, spread = total(np.asarray), np.sqrt(total(np.square))
    carried = _carried(operator, call, a, b) + (bias.radius if bias else 0)
    size = total(np.abs) if summing.wide else np.abs(value)
    nonzero, masks = cache(lambda: total(lambda values: (values != 0) * 1.0)), [~np.isfinite(carried)]
    radius = summing.radius(terms, size, spread, carried, nonzero)
    if summing.precision.multiplies_in_f16:
        in_f16 = F16Sum.of(summing.precision, terms)
        radius = radius + in_f16.radius(size + carried, spread, nonzero if summing.sparse else None)
        masks.append(in_f16.may_overflow(size + carried, spread))
    if not np.isfinite(np.max(spread)):
        spread = np.sqrt(total(lambda values: np.square(finite_part(values))))
    # An inexact zero may meet an infinity.
    return Interval.around(value, radius, either([may_overflow(terms, spread, value), *masks]))
