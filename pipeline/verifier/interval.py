"""A reference value, with the range of results that a correct kernel may give for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from types import EllipsisType

import numpy as np

from ..ir.dtypes import Array, DType, from_numpy, is_float
from ..ops.accuracy import UNIT
from ..ops.base import wrapped
from ..workload.blocks import values_of
from .parallel import BLOCK_ELEMENTS, cuts, in_threads

SMALLEST_NORMAL = DType.F32.smallest_normal
LARGEST = DType.F32.largest
_EXPONENT_BITS = 0x7FF << 52
_MOST_UNSHARED = 8 * BLOCK_ELEMENTS
"""Elements that one thread copies sooner than several could start."""

Place = slice | Array | tuple[int | slice | Array | EllipsisType, ...]


@dataclass(frozen=True)
class Interval:
    """Floats are float64 and integers int64. Where `unchecked` is set, nothing can be said."""

    value: Array
    low: Array
    high: Array
    unchecked: Array | None = None

    @staticmethod
    def exact(value: Array, unchecked: Array | None = None) -> Interval:
        return Interval(value, value, value, unchecked)

    @staticmethod
    def of_stored(array: Array) -> Interval:
        if (dtype := from_numpy(array.dtype)) and dtype.has_blocks:
            return _of_blocks(array, dtype)
        if not is_float(array.dtype):
            return Interval.exact(array.astype(np.int64))
        value = _widened(array)
        # A device may flush what is subnormal in f32 to zero.
        reaches = dtype and dtype.smallest_subnormal < SMALLEST_NORMAL
        subnormal = (np.abs(value) < SMALLEST_NORMAL) & (value != 0) if reaches else np.False_
        if not subnormal.any():
            return Interval.exact(value)
        flushed = np.where(subnormal, np.copysign(0, value), value)
        return Interval(value, np.minimum(value, flushed), np.maximum(value, flushed))

    @staticmethod
    def around(value: Array, radius: Array, unchecked: Array | None) -> Interval:
        """The result of f32 arithmetic, which turns what is beyond its range into infinity."""
        reach = np.abs(value) + radius
        if np.max(reach) <= LARGEST:
            return Interval(value, value - radius, value + radius, unchecked)
        radius = np.where(np.isfinite(value), radius, 0)
        overflows = np.abs(value) - radius > LARGEST
        unsure = ~(np.abs(value) + radius <= LARGEST) & ~overflows & ~np.isnan(value)
        value = np.where(overflows, np.copysign(np.inf, value), value)
        radius = np.where(unsure, 0, radius)
        return Interval(value, value - radius, value + radius, either([unchecked, unsure]))

    @staticmethod
    def joined(parts: Sequence[Interval], axis: int = 0) -> Interval:
        def concatenated(name: str) -> Array:
            return np.concatenate([getattr(part, name) for part in parts], axis)

        is_large = len(parts) * parts[0].value.size > _MOST_UNSHARED
        value, low, high = (in_threads if is_large else map)(concatenated, ("value", "low", "high"))
        is_marked = any(part.unchecked is not None for part in parts)
        return Interval(value, low, high, np.concatenate([part.marks for part in parts], axis) if is_marked else None)

    @property
    def is_exact(self) -> bool:
        return self.low is self.high

    @property
    def radius(self) -> Array:
        return np.asarray(np.maximum(distance(self.low, self.value), distance(self.high, self.value)))

    @property
    def marks(self) -> Array:
        """`unchecked`, for every element."""
        return np.broadcast_to(False if self.unchecked is None else self.unchecked, self.value.shape)

    def or_else(self, other: Interval) -> Interval:
        """Widened to take in another result that is as right."""
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        differs = np.isnan(self.value) != np.isnan(other.value)
        return Interval(self.value, low, high, either([self.unchecked, other.unchecked, differs]))

    def wrapped(self, dtype: DType) -> Interval:
        inside = replace(self, unchecked=None).map(lambda values: wrapped(values, dtype))
        crosses = None if self.is_exact else inside.high - inside.low != self.high - self.low
        return replace(inside, unchecked=either([self.unchecked, crosses]))

    def map(self, change: Callable[[Array], Array]) -> Interval:
        """The same rearrangement of every array."""
        value = change(self.value)
        unchecked = None if self.unchecked is None else change(self.marks)
        if self.is_exact:
            return Interval.exact(value, unchecked)
        return Interval(value, change(self.low), change(self.high), unchecked)

    def cut(self, place: Place) -> Interval:
        return self.map(lambda array: array[place])


class Assembly:
    """An interval of floats that threads fill part by part, so that no one thread has to join the parts."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._value, self._low, self._high = (np.empty(shape) for _ in range(3))
        self._unchecked, self._is_marked = np.zeros(shape, bool), False

    def put(self, place: Place, part: Interval) -> None:
        self._value[place], self._low[place], self._high[place] = part.value, part.low, part.high
        if part.unchecked is not None:
            self._unchecked[place], self._is_marked = part.unchecked, True

    def whole(self) -> Interval:
        return Interval(self._value, self._low, self._high, self._unchecked if self._is_marked else None)


def _widened(array: Array) -> Array:
    if array.size <= _MOST_UNSHARED or not array.flags.c_contiguous:
        return array.astype(np.float64)
    given, wide = array.reshape(-1), np.empty(array.size)
    in_threads(lambda cut: np.copyto(wide[cut], given[cut]), cuts(array.size, _MOST_UNSHARED))
    return wide.reshape(array.shape)


def _of_blocks(blocks: Array, dtype: DType) -> Interval:
    """A scale times a code is exact in f32. Adding an offset rounds, at the size of the block's values."""
    value, format = values_of(blocks).astype(np.float64), dtype.quantization
    assert format
    if not format.offset:
        return Interval.exact(value)
    groups = value.reshape(-1, format.group)
    radius = 4 * UNIT * np.abs(groups).max(-1, keepdims=True)
    return Interval(value, (groups - radius).reshape(value.shape), (groups + radius).reshape(value.shape))


def unless_unsure(result: Interval, positions: Iterable[Interval]) -> Interval:
    """A scalar position that was rounded from a float may be either of two, and moves the whole result."""
    is_unsure = any((each.marks | (each.low != each.high)).any() for each in positions)
    return replace(result, unchecked=np.ones(result.value.shape, bool)) if is_unsure else result


def half_step(value: Array, dtype: DType) -> Array:
    """At least the error of rounding to a float dtype."""
    return np.asarray(np.maximum(np.abs(value), dtype.smallest_normal) * dtype.unit_roundoff)


def as_stored(values: Array, dtype: DType) -> Array:
    """Floats rounded to the dtype, and still float64."""
    if dtype is DType.F16 and np.ndim(values):
        return _rounded(values.astype(np.float64, copy=False), dtype)
    return dtype.array_of(np.asarray(values)).astype(np.float64) if dtype.is_float else values


def _rounded(values: Array, dtype: DType) -> Array:
    """Adding a number of the right size rounds off the low bits, several times faster than numpy's cast to f16."""
    shift = (values.view(np.int64) & _EXPONENT_BITS).view(np.float64)
    np.clip(shift, dtype.smallest_normal, dtype.largest, out=shift)
    shift *= 1.5 * 2.0**53 * dtype.unit_roundoff
    rounded = values + shift
    rounded -= shift
    rounded[np.abs(rounded) > dtype.largest] = np.inf
    return np.asarray(np.copysign(rounded, values, out=rounded))


def same(a: Array, b: Array) -> Array:
    return np.asarray((a == b) | ((a != a) & (b != b)))


def distance(a: Array, b: Array) -> Array:
    """abs(a - b), except that equal infinities and two NaNs are 0 apart."""
    gap = np.abs(a - b)
    return np.where(same(a, b), 0, gap) if np.isnan(np.max(gap)) else np.asarray(gap)


def either(masks: Iterable[Array | None]) -> Array | None:
    present = [mask for mask in masks if mask is not None and mask.any()]
    return reduce(np.logical_or, present) if present else None
