"""The bound of attention: scores, their weights as in softmax, and the weighted mean of v."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np

from ..ir.dtypes import NARROW_FLOATS, Array, DType
from ..ops.accuracy import UNIT
from ..ops.attention import Attention
from ..ops.base import Call
from .interval import LARGEST, SMALLEST_NORMAL, Assembly, Interval, unless_unsure
from .parallel import in_threads, one_blas_thread
from .rows import Bounded, bounded, exponentials, interval, quotient_radius
from .sums import Products, Summing, finite_part
from .tiles import Head, Tile

_SPAN_SCORES, _SPAN_QUERIES = 2**18, 64
"""At the least. The queries of one span count as many terms as its last one sees."""
_TAME = 2.0**32
"""No score or sum of such factors overflows."""


@dataclass(frozen=True)
class _Counted:
    """What the bound needs of all the keys that count for a query, whatever their weights. A row for each span."""

    keys: Array
    sizes: Array
    """The sums of abs(v), and a last column for the divisor's ones."""
    reaches: Array
    """The same, with v's radius."""
    low: Array
    high: Array

    @staticmethod
    def of(v: Interval, ends: Array) -> _Counted:
        distinct, spans = np.unique(ends, return_inverse=True)
        parts = []
        for start, stop in pairwise([0, *distinct]):
            some = v.cut(slice(start, stop))
            value, radius = bounded(some)
            low, high = (value - radius, value + radius) if radius.ndim else (value, value)
            sizes = np.abs(value).sum(0)
            parts.append((sizes, sizes + radius.sum(0) if radius.ndim else sizes, low.min(0), high.max(0)))
        sizes, reaches, low, high = map(np.array, zip(*parts, strict=True))
        keys = distinct[:, None]
        sizes, reaches = (np.hstack([each.cumsum(0), keys]) for each in (sizes, reaches))
        return _Counted(keys, sizes, reaches, np.minimum.accumulate(low), np.maximum.accumulate(high)).rows(spans)

    def rows(self, spans: Array) -> _Counted:
        # One row broadcasts.
        return self if len(self.keys) == 1 else _Counted(*(each[spans] for each in vars(self).values()))


def attended(operator: Attention, call: Call, operands: Sequence[Interval], summing: Summing) -> Interval:
    heads, shape = list(Head.each(operator, call, operands)), operator.shape(call)
    queries, keys = shape[2], len(heads[0].k.value)
    span = max(_SPAN_SCORES // keys, _SPAN_QUERIES)
    result = Assembly((len(heads), *shape[2:]))

    def planned(head: Head) -> tuple[_Counted, list[Tile]]:
        # Weightless keys only matter to a bound where a kernel that does not skip them could meet a NaN or an infinity.
        may_skip = queries > span and _is_tame(head)
        lasts = np.minimum(np.arange(span, queries + span, span), queries) - 1
        ends = np.maximum(head.seen[lasts], 1) if may_skip else np.array([keys])
        return _Counted.of(head.v, ends), head.blocks(summing, may_skip)

    def bound(place: tuple[int, Tile]) -> None:
        number, block = place
        counted = plans[number][0].rows(np.arange(queries)[block.queries] // span)
        result.put((number, block.queries), _of_block(heads[number], block, counted, summing))

    with one_blas_thread():
        plans = in_threads(planned, heads)
        in_threads(bound, [(number, block) for number, (_, blocks) in enumerate(plans) for block in blocks])
    return unless_unsure(result.whole().map(lambda array: array.reshape(shape)), call.split(operands)[1].values())


def _is_tame(head: Head) -> bool:
    def is_small(operand: Interval) -> bool:
        return not operand.marks.any() and bool(operand.low.min() >= -_TAME and operand.high.max() <= _TAME)

    return not head.masks and abs(head.scale) <= _TAME and all(map(is_small, (head.q, head.k, head.v)))


def _of_block(head: Head, block: Tile, counted: _Counted, summing: Summing) -> Interval:
    tiles = head.tiles(block)
    held = list(map(head.products, tiles))
    peak = reduce(np.maximum, (scores.max(axis=1, keepdims=True) for scores in map(head.scores, tiles, held)))
    is_finite = np.isfinite(counted.reaches).all()
    sums, widest, is_lost = None, np.zeros(peak.shape), np.array(False)
    for at, tile in enumerate(tiles):
        scores, score_radius = head.bounded_scores(tile, held[at], summing)
        widest = np.maximum(widest, score_radius.max(axis=1, keepdims=True))
        scores -= peak
        weights, v = exponentials(scores, score_radius)[1:], bounded(head.v.cut(tile.keys))
        part = Products.of(weights, _with_divisor(v), summing)
        sums, held[at] = sums + part if sums else part, weights[0]
        if not is_finite:
            is_lost = is_lost | _may_lose_an_infinity(weights, v)
    assert sums
    value = np.where(peak == -np.inf, 0, sums.value[:, :-1] / sums.value[:, -1:])
    sizes = (weights @ np.abs(head.v.value[tile.keys]) for tile, weights in zip(tiles, held, strict=True))
    radius = np.fmin(_mean_radius(value, sums, sizes, counted, summing), _hull_radius(value, counted, summing))
    # A kernel may compute a hidden key's score or skip it, so a NaN or an infinity there may or may not show.
    is_unknown = (~np.isfinite(widest) & ~_is_certainly_nan(head, block, peak)) | is_lost
    if not is_finite:
        is_unknown = is_unknown | _is_unbounded(bounded(head.v))
    return interval(value, np.where(peak == -np.inf, 0, radius), [np.where(is_unknown, np.inf, 0)])


def _with_divisor(v: Bounded) -> Bounded:
    """The sum of the weights is their product with one more column, of exact ones."""
    value, radius = v
    ones = np.ones((len(value), 1))
    return np.hstack([value, ones]), np.hstack([radius, 0 * ones]) if radius.ndim else radius


def _is_certainly_nan(head: Head, block: Tile, peak: Array) -> Array:
    if (is_nan := np.isnan(peak)).any():
        for own in (head.q, *head.masks):
            is_nan &= np.isfinite(np.atleast_2d(bounded(own.cut(block.queries))[1])).all(axis=1, keepdims=True)
        is_nan &= np.isfinite(bounded(head.k)[1]).all()
    return np.asarray(is_nan)


def _weight_errors(dtype: DType) -> tuple[float, float]:
    """The relative error of rounding to it, and the absolute one where a weight is subnormal, or flushed in f32."""
    return dtype.unit_roundoff, max(dtype.smallest_subnormal / 2, SMALLEST_NORMAL)


def _mean_radius(value: Array, sums: Products, sizes: Iterable[Array], counted: _Counted, summing: Summing) -> Array:
    """Of (weights @ v) / sum(weights). `sizes` has weights @ abs(v) for each tile."""
    size, spread, total = np.abs(sums.value), np.sqrt(sums.squares), sums.value[:, -1:]
    radius = sums.radius(counted.keys, size, spread, summing, SMALLEST_NORMAL * counted.reaches)
    if summing.rounds_to:
        unit, flushed = _weight_errors(summing.rounds_to)
        rounded = _capped_sum(sizes, (size + 3 * spread)[:, :-1])
        radius += unit * np.hstack([rounded, total]) + flushed * counted.sizes
    return quotient_radius(value, radius[:, :-1], (total, radius[:, -1:]))


def _capped_sum(terms: Iterable[Array], cap: Array) -> Array:
    """No term is negative, so those that follow once it has reached the cap need not be worked out."""
    for total in accumulate(terms):
        if (total >= cap).all():
            break
    return np.asarray(np.minimum(total, cap))


def _hull_radius(value: Array, counted: _Counted, summing: Summing) -> Array:
    """A mean lies among its terms, also where a mask of -3.4e38 on every key leaves the weights unknown."""
    low, high, keys = counted.low, counted.high, counted.keys
    largest = np.maximum(-low, high)
    unit, flushed = _weight_errors(summing.rounds_to) if summing.rounds_to else (0, 0)
    rounding = (2 * keys + 40) * UNIT + (unit + flushed * keys)
    radius = np.maximum(high - value, value - low) + rounding * largest + keys * SMALLEST_NORMAL
    return np.where(largest * keys < LARGEST, radius, np.inf)


def _may_lose_an_infinity(weights: tuple[Array, ...], v: Bounded) -> Array:
    """A weight that is or may round to zero turns an infinity of v into NaN, or is skipped with it."""
    is_slight = ~(weights[0] - weights[1] > 2 * max(flushed for _, flushed in map(_weight_errors, NARROW_FLOATS)))
    return np.asarray(is_slight @ ~np.isfinite(v[0] + v[1]))


def _is_unbounded(v: Bounded) -> Array:
    """By column. Finite terms whose sum overflows the other way turn an infinity into NaN too."""
    may_overflow = np.isinf(v[0]).any(axis=0) & (np.abs(finite_part(v[0])).sum(axis=0) > LARGEST)
    return np.asarray(may_overflow | ~np.isfinite(np.broadcast_to(v[1], v[0].shape)).all(axis=0))
