"""The bounds of softmax and the norms, composed from those of sums and elementwise operators.

The values are the operators' own references. Only the radii are made here, a few rows at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..ir.dtypes import Array, to_f32
from ..ops import accuracy
from ..ops.accuracy import UNIT
from ..ops.base import Call
from ..ops.rows import Argmax, Norm, Softmax
from .interval import LARGEST, SMALLEST_NORMAL, Interval, either
from .parallel import BLOCK_ELEMENTS, in_threads
from .sums import Summing, finite_part, is_nonzero

Bounded = tuple[Array, Array]
"""Values and their radii. A radius that is not finite says that nothing is known."""
VANISHING = -746.0
"""Below it, exp is exactly zero in float64."""


def _radius(operand: Interval) -> Array:
    radius = np.zeros(()) if operand.is_exact else operand.radius
    return radius if operand.unchecked is None else np.where(operand.unchecked, np.inf, radius)


def bounded(operand: Interval) -> Bounded:
    return operand.value, _radius(operand)


def interval(value: Array, radius: Array, operands: Sequence[Array]) -> Interval:
    """NaN and infinity are certain, unless one of the `operands`' radii is not finite."""
    is_unknown = ~np.isfinite(radius)
    masks = [is_unknown & np.isfinite(value), *(~np.isfinite(each) for each in operands)]
    return Interval.around(value, np.where(is_unknown, 0, radius), either(masks))


def _by_rows(bound: Callable[..., Interval], operands: Sequence[Interval], axis: int) -> Interval:
    """`bound` takes some rows of each operand, as matrices."""
    shape = operands[0].value.shape

    def as_rows(array: Array) -> Array:
        return np.moveaxis(np.broadcast_to(array, shape), axis, -1).reshape(-1, shape[axis])

    matrices = [operand.map(as_rows) for operand in operands]
    step = max(BLOCK_ELEMENTS // shape[axis], 1)
    cuts = [slice(start, start + step) for start in range(0, len(matrices[0].value), step)]
    parts = in_threads(lambda cut: bound(*(each.cut(cut) for each in matrices)), cuts)
    moved = np.moveaxis(operands[0].value, axis, -1).shape
    return Interval.joined(parts).map(lambda array: np.moveaxis(array.reshape(moved), -1, axis))


def row_sum(terms: Array, radius: Array, summing: Summing) -> Bounded:
    total = partial(np.sum, axis=-1, keepdims=True)
    value, carried = total(terms), total(np.broadcast_to(radius, terms.shape))
    size = total(np.abs(terms)) if summing.wide else np.abs(value)
    spread = np.sqrt(total(np.square(terms)))
    radius = summing.radius(terms.shape[-1], size, spread, carried, lambda: total(is_nonzero(terms)))
    return value, np.where(total(np.abs(terms)) > LARGEST, np.inf, radius)


def weights_of(shifted: Array) -> Array:
    """exp, which numpy takes ten times longer over where the result is zero."""
    if not shifted.min() < VANISHING:
        return np.asarray(np.exp(shifted))
    counts, weights = shifted > VANISHING, np.maximum(shifted, VANISHING)
    weights *= counts
    np.exp(weights, out=weights)
    weights *= counts
    return np.asarray(weights)


def exponentials(shifted: Array, radius: Array) -> tuple[Array, Array, Array]:
    """For scores less their row's maximum, which counts as exact: their radius, exp of them, and its radius.

    The last leaves out that a subnormal weight may be flushed.
    """
    widened = np.abs(finite_part(shifted))
    widened *= 4 * UNIT
    widened += radius
    weights, highest = weights_of(shifted), weights_of(shifted + widened)
    own = accuracy.exponential(highest, shifted)
    highest -= weights
    highest += own
    return widened, weights, highest


def quotient_radius(quotient: Array, radius: Array, divisor: Bounded) -> Array:
    least = np.maximum(divisor[0] - divisor[1], 0)
    return np.asarray((radius + np.abs(quotient) * divisor[1]) / least + 34 * UNIT * np.abs(quotient) + SMALLEST_NORMAL)


def softmax(operator: Softmax, call: Call, operand: Interval, summing: Summing) -> Interval:
    beta, along_last = to_f32(call.attributes["beta"]), replace(call, attributes={**call.attributes, "axis": -1})

    def bound(x: Interval) -> Interval:
        value, scores, given = operator.reference(along_last, [x.value]), x.value * beta, _radius(x)
        scaling = 0 if beta == 1 else 2 * UNIT * np.abs(finite_part(scores))
        shifted = scores - scores.max(axis=-1, keepdims=True)
        shifted_radius, weights, weight_radius = exponentials(shifted, given * abs(beta) + scaling)
        weight_radius += SMALLEST_NORMAL
        total, total_radius = summed = row_sum(weights, weight_radius, summing)
        if call.attributes["log"]:
            logarithm = -np.log1p(-total_radius / total) + 32 * UNIT * np.log(total)
            radius = shifted_radius + logarithm + 2 * UNIT * np.abs(value)
        else:
            radius = quotient_radius(value, weight_radius, summed)
        unknown = [np.broadcast_to(given, value.shape).sum(axis=-1, keepdims=True)]
        if abs(beta) < 1:
            # The distance from the maximum may overflow before it is scaled down.
            unknown.append(np.where(np.ptp(finite_part(x.value), axis=-1, keepdims=True) > LARGEST, np.inf, 0))
        return interval(value, radius, unknown)

    return _by_rows(bound, [operand], operator.axis(call))


def normed(operator: Norm, call: Call, operands: Sequence[Interval], summing: Summing) -> Interval:
    def mean(terms: Array, radius: Array) -> Bounded:
        total, total_radius = row_sum(terms, radius, summing)
        return total / terms.shape[-1], (total_radius + 8 * UNIT * np.abs(total)) / terms.shape[-1]

    def bound(x: Interval, gamma: Interval, beta: Interval | None = None) -> Interval:
        value = operator.reference(call, [each.value for each in (x, gamma, beta) if each])
        given = np.broadcast_to(_radius(x), value.shape)
        centred, radius = x.value, given
        if operator.centres:
            centre, centre_radius = mean(x.value, given)
            centred = x.value - centre
            radius = given + centre_radius + 2 * UNIT * np.abs(centred)
        size = np.abs(centred)
        squares = np.square(centred)
        variance, variance_radius = mean(squares, radius * (2 * size + radius) + 2 * UNIT * squares + SMALLEST_NORMAL)
        under_root = variance + to_f32(call.attributes["epsilon"])
        factor = under_root**-0.5
        largest = (1 + 36 * UNIT) / np.sqrt(under_root * (1 - 2 * UNIT) - variance_radius)
        scale = np.abs(gamma.value)
        radius = (size + radius) * largest * (scale + _radius(gamma)) - size * factor * scale
        radius = radius + 2 * UNIT * np.abs(value) + 2 * SMALLEST_NORMAL + (_radius(beta) if beta else 0)
        # A variance of exactly 0, with no epsilon, is a pole: a rounded mean turns NaN into any number.
        pole = np.where(under_root == 0, np.inf, 0)
        others = [_radius(each) for each in (gamma, beta) if each]
        return interval(value, radius, [given.sum(axis=-1, keepdims=True) + pole, *others])

    return _by_rows(bound, operands, -1)


def first_largest(operator: Argmax, call: Call, x: Interval) -> Interval:
    """Where the elements are computed, any of those that may be the first largest passes."""
    value = operator.reference(call, [x.value])
    if x.is_exact and x.unchecked is None:
        return Interval.exact(value)
    axis = operator.axis(call)
    low, high = (np.moveaxis(end, axis, -1).astype(np.float64) for end in (x.low, x.high))
    before = np.maximum.accumulate(low, -1)
    may_win = high >= before[..., -1:]
    may_win[..., 1:] &= high[..., 1:] > before[..., :-1]
    first, last = may_win.argmax(-1), may_win.shape[-1] - 1 - may_win[..., ::-1].argmax(-1)
    # Where there is a NaN nothing may win, and the reference has the first.
    ends = (np.where(may_win.any(-1).reshape(value.shape), end.reshape(value.shape), value) for end in (first, last))
    return Interval(value, next(ends), next(ends), either([np.reshape(np.asarray(x.marks.any(axis)), value.shape)]))
