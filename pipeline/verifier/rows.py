"""The bounds of softmax, the norms and attention, composed from those of sums and elementwise operators.

The values are the operators' own references. Only the radii are made here, a few rows at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..core.dtypes import Array, to_f32
from ..ops import accuracy
from ..ops.accuracy import UNIT
from ..ops.attention import Attention
from ..ops.base import Call
from ..ops.rows import Norm, Softmax
from .interval import LARGEST, SMALLEST_NORMAL, Interval, either
from .parallel import BLOCK_ELEMENTS, in_threads
from .sums import Summing, finite_part

_Bounded = tuple[Array, Array]
"""Values and their radii. A radius that is not finite says that nothing is known."""


def _radius(operand: Interval) -> Array:
    radius = np.zeros(()) if operand.is_exact else operand.radius
    return radius if operand.unchecked is None else np.where(operand.unchecked, np.inf, radius)


def _interval(value: Array, radius: Array, operands: Sequence[Array]) -> Interval:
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
    parts = in_threads(lambda cut: bound(*(each.map(lambda array: array[cut]) for each in matrices)), cuts)
    moved = np.moveaxis(operands[0].value, axis, -1).shape
    return Interval.joined(parts).map(lambda array: np.moveaxis(array.reshape(moved), -1, axis))


def _row_sum(terms: Array, radius: Array, summing: Summing) -> _Bounded:
    total = partial(np.sum, axis=-1, keepdims=True)
    value, carried = total(terms), total(np.broadcast_to(radius, terms.shape))
    size = total(np.abs(terms)) if summing.wide else np.abs(value)
    radius = summing.radius(terms.shape[-1], size, np.sqrt(total(np.square(terms))), carried)
    return value, np.where(total(np.abs(terms)) > LARGEST, np.inf, radius)


def _exponentials(scores: Array, radius: Array) -> tuple[Array, Array, Array]:
    """The radius of the scores less their row's maximum, which counts as exact; exp of that; and its radius."""
    shifted = scores - scores.max(axis=-1, keepdims=True)
    radius = radius + 4 * UNIT * np.abs(finite_part(shifted))
    weights = np.exp(shifted)
    moved = np.exp(shifted + radius) - weights
    return radius, weights, moved + accuracy.exponential(weights + moved, shifted) + SMALLEST_NORMAL


def _quotient_radius(quotient: Array, radius: Array, divisor: _Bounded) -> Array:
    least = np.maximum(divisor[0] - divisor[1], 0)
    return np.asarray((radius + np.abs(quotient) * divisor[1]) / least + 34 * UNIT * np.abs(quotient) + SMALLEST_NORMAL)


def softmax(operator: Softmax, call: Call, operand: Interval, summing: Summing) -> Interval:
    beta, along_last = to_f32(call.attributes["beta"]), replace(call, attributes={**call.attributes, "axis": -1})

    def bound(x: Interval) -> Interval:
        value, scores, given = operator.reference(along_last, [x.value]), x.value * beta, _radius(x)
        scaling = 0 if beta == 1 else 2 * UNIT * np.abs(finite_part(scores))
        shifted_radius, weights, weight_radius = _exponentials(scores, given * abs(beta) + scaling)
        total, total_radius = summed = _row_sum(weights, weight_radius, summing)
        if call.attributes["log"]:
            logarithm = -np.log1p(-total_radius / total) + 32 * UNIT * np.log(total)
            radius = shifted_radius + logarithm + 2 * UNIT * np.abs(value)
        else:
            radius = _quotient_radius(value, weight_radius, summed)
        return _interval(value, radius, [np.broadcast_to(given, value.shape).sum(axis=-1, keepdims=True)])

    return _by_rows(bound, [operand], operator.axis(call))


def normed(operator: Norm, call: Call, operands: Sequence[Interval], summing: Summing) -> Interval:
    def mean(terms: Array, radius: Array) -> _Bounded:
        total, total_radius = _row_sum(terms, radius, summing)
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
        largest = (under_root * (1 - 2 * UNIT) - variance_radius) ** -0.5 * (1 + 36 * UNIT)
        scale = np.abs(gamma.value)
        radius = (size + radius) * largest * (scale + _radius(gamma)) - size * factor * scale
        radius = radius + 2 * UNIT * np.abs(value) + 2 * SMALLEST_NORMAL + (_radius(beta) if beta else 0)
        # A variance of exactly 0, with no epsilon, is a pole: a rounded mean turns NaN into any number.
        pole = np.where(under_root == 0, np.inf, 0)
        others = [_radius(each) for each in (gamma, beta) if each]
        return _interval(value, radius, [given.sum(axis=-1, keepdims=True) + pole, *others])

    return _by_rows(bound, operands, -1)


def _product(a: _Bounded, b: _Bounded, summing: Summing) -> tuple[Array, Array, Array]:
    """a @ b, its radius and its terms' 2-norm."""
    value, spread = a[0] @ b[0], np.sqrt(np.square(a[0]) @ np.square(b[0]))
    carried: Array | float = 0.0
    if a[1].ndim:
        carried = carried + a[1] @ (np.abs(b[0]) + b[1])
    if b[1].ndim:
        carried = carried + np.abs(a[0]) @ b[1]
    size = np.abs(a[0]) @ np.abs(b[0]) if summing.wide else np.abs(value)
    radius = summing.radius(len(b[0]), size, spread, carried)
    return value, np.where(spread * len(b[0]) ** 0.5 > LARGEST, np.inf, radius), spread


def _f16_radius(weights: Array, v: Array, value: Array, spread: Array) -> Array:
    """What rounding the weights to f16 adds to weights @ v."""
    return np.asarray(
        2**-11 * np.minimum(weights @ np.abs(v), np.abs(value) + 3 * spread) + 2**-25 * np.abs(v).sum(axis=0)
    )


def attended(operator: Attention, call: Call, operands: Sequence[Interval], summing: Summing) -> Interval:
    batches, heads, queries, _ = shape = operator.shape(call)
    sharing, keys = heads // operands[1].value.shape[1], operands[1].value.shape[2]
    scale, hidden = operator.scale(call), np.broadcast_to(operator.hidden(call), (queries, keys))
    masks = [each.map(lambda array: np.broadcast_to(array, (*shape[:3], keys))) for each in operands[3:]]
    step = max(4 * BLOCK_ELEMENTS // keys, 16)

    def bound(place: tuple[int, int, int]) -> Interval:
        batch, head, start = place
        end = min(start + step, queries)
        q, *mask = (each.map(lambda array: array[batch, head, start:end]) for each in (operands[0], *masks))
        k, v = (each.map(lambda array: array[batch, head // sharing]) for each in operands[1:3])
        unseen = hidden[start:end]
        value = operator.of_one_head(call, unseen, *(each.value for each in (q, k, v, *mask)))
        scores, radius, spread = _product((q.value, _radius(q)), (k.value.T, _radius(k).T), summing)
        scores, radius = scores * scale, (radius + 4 * UNIT * (np.abs(scores) + spread)) * abs(scale)
        for added in mask:
            scores = scores + added.value
            radius = radius + _radius(added) + 4 * UNIT * np.abs(finite_part(scores))
        # Whether a hidden key's NaN or infinity shows depends on the blocks that a kernel skips.
        doubt = ~np.isfinite(radius).all(axis=-1, keepdims=True) & ~np.isnan(np.where(unseen, 0, scores)).any(
            axis=-1, keepdims=True
        )
        scores, radius = np.where(unseen, -np.inf, scores), np.where(unseen, 0, radius)
        _, weights, weight_radius = _exponentials(scores, radius)
        mixed, mixed_radius, spread = _product((weights, weight_radius), (v.value, _radius(v)), summing)
        total, total_radius = _row_sum(weights, weight_radius, summing)
        if summing.rounds_to_f16:
            mixed_radius = mixed_radius + _f16_radius(weights, v.value, mixed, spread)
            total_radius = total_radius + 2**-11 * total + 2**-25 * keys
        radius = _quotient_radius(value, mixed_radius, (total, total_radius))
        radius = np.where(scores.max(axis=-1, keepdims=True) == -np.inf, 0, radius)
        if not (is_finite := np.isfinite(v.value + _radius(v))).all():
            doubt = doubt | ((~(weights > 2**-24) | ~np.isfinite(_radius(v)).all()) @ ~is_finite)
        given = _radius(q).sum() + _radius(k).sum() + sum(_radius(each).sum() for each in mask)
        return _interval(value, radius, [np.where(doubt | (np.isnan(value) & ~np.isfinite(given)), np.inf, 0)])

    places = [(batch, head, start) for batch, head in np.ndindex(batches, heads) for start in range(0, queries, step)]
    return Interval.joined(in_threads(bound, places)).map(lambda array: array.reshape(shape))
