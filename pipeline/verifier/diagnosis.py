"""Says what is wrong with a tensor: how much, where, and by what pattern."""

import itertools
from collections.abc import Iterator

import numpy as np

from ..core.results import ErrorMap
from ..ir.dtypes import Array, DType
from ..ir.tensor import Tensor
from ..planner.groups import Group
from .checked_run import UNWRITTEN
from .comparison import WORST_SHOWN, Comparison

_MAP_CELLS = 64
_FEWEST_FOR_A_TREND = 4
_LONGEST_PERIOD = 64
_SMALL_ERROR = 2.0**-8
"""Of the largest value. In a coarse dtype, eight roundings are small too."""


class Diagnosis:
    """Of the tensor that holds a comparison's worst element."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._tensor = comparison.worst.tensor
        self._misses = [misses for misses in comparison.misses if misses.tensor is self._tensor]
        self._wrong = np.zeros(self._tensor.stored_shape, bool)
        for misses in self._misses:
            self._wrong[misses.block] = misses.mask

    def explanation(self) -> str:
        comparison = self._comparison
        lines = [f"{comparison.wrong} of {comparison.elements} elements are wrong"]
        expected = np.concatenate([misses.expected for misses in self._misses])
        got = np.concatenate([misses.got for misses in self._misses])
        with np.errstate(all="ignore"):
            patterns = [*_places(self._wrong), *filter(None, [_trend(expected, got, self._tensor.dtype)])]
        lines += [f"pattern: {'; '.join(patterns)}"] * bool(patterns)
        elements = (element for misses in self._misses for element in misses.worst)
        worst = sorted(elements, key=lambda element: element.severity, reverse=True)[:WORST_SHOWN]
        return "\n  ".join([*lines, *(f"in '{self._tensor.name}' {element}" for element in worst)])

    def error_map(self) -> ErrorMap:
        return error_map(self._tensor, self._wrong)


def origin(group: Group) -> str:
    """Where its operators stand in the workload, such as `dense.yaml:7-9,12`."""
    source = group.nodes[0].place.source
    numbers = [source.locate(node.place.path).line if source.lines else node.position for node in group.nodes]
    runs = [
        [number for _, number in run]
        for _, run in itertools.groupby(enumerate(sorted(set(numbers))), key=lambda pair: pair[1] - pair[0])
    ]
    listed = ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
    return f"{source.name}:{listed}" if source.lines else f"ops[{listed}]"


def error_map(tensor: Tensor, wrong: Array) -> ErrorMap:
    shape = wrong.shape
    counts = wrong.reshape(-1, shape[-1] if shape else 1)
    rows, columns = (np.linspace(0, size, min(size, _MAP_CELLS) + 1).astype(int) for size in counts.shape)
    bands = np.stack([band.sum(axis=0) for band in np.split(counts, rows[1:-1])])
    shares = np.add.reduceat(bands, columns[:-1], axis=1) / np.outer(np.diff(rows), np.diff(columns))
    # Rounded up, so that one wrong element in a large cell still shows.
    grid = (np.ceil(shares * 1e4) / 1e4).tolist()
    return ErrorMap(tensor=tensor.name, shape=shape, grid=tuple(map(tuple, grid)))


def _places(wrong: Array) -> Iterator[str]:
    """Per axis, the positions to which the wrong elements keep, where chance would not explain it."""
    count = np.count_nonzero(wrong)
    for axis, size in enumerate(wrong.shape):
        hit = np.flatnonzero(wrong.any(axis=tuple(other for other in range(wrong.ndim) if other != axis)))
        is_whole = count == len(hit) * (wrong.size // size)
        if len(hit) == size or not (is_whole or count >= len(hit) + _FEWEST_FOR_A_TREND):
            continue
        names = {1: "element"} if wrong.ndim == 1 else {1: "column", 2: "row"}
        noun = names.get(wrong.ndim - axis, "position")
        if where := _positions(hit, size, noun):
            yield f"only {where}" + f" of axis {axis}" * (noun == "position")


def _positions(hit: Array, size: int, noun: str) -> str | None:
    first, last, count = int(hit[0]), int(hit[-1]), len(hit)
    if last - first + 1 == count:
        if first == 0 or last == size - 1:
            return f"the {'last' if first else 'first'} " + (noun if count == 1 else f"{count} {noun}s")
        return f"{noun} {first}" if count == 1 else f"{noun}s {first} to {last}"
    period = int(hit[1] - hit[0])
    if count > 2 and period <= _LONGEST_PERIOD and np.array_equal(hit, np.arange(first % period, size, period)):
        return f"one {noun} in {period}, from {noun} {first}"
    return None


def _trend(expected: Array, got: Array, dtype: DType) -> str | None:
    """What all the wrong values have in common."""
    # Of one-byte values, a few may be the filling by chance.
    if (got.view(np.uint8) == UNWRITTEN).all() and got.nbytes > 1:
        return "never written"
    if got.size < _FEWEST_FOR_A_TREND:
        return None
    for test, words in ((np.isnan, "NaN"), (np.isinf, "infinite"), (np.logical_not, "zero")):
        if test(got).all():
            return f"every wrong element is {words}"
    difference, ratio = got - expected, got / expected
    if not dtype.is_float and (np.abs(difference) == 1).all():
        return "off by one" + (
            ", too high" if (difference > 0).all() else ", too low" if (difference < 0).all() else ""
        )
    if _is_constant(ratio) and abs(ratio[0] + 1) < 0.01:
        return "the sign is wrong"
    if _is_constant(difference):
        return f"off by {np.median(difference):+.4g}"
    if _is_constant(ratio - 1):
        return f"{np.median(ratio):.6g} times the expected value"
    if (
        dtype.is_float
        and np.abs(difference).max() <= max(_SMALL_ERROR, 8 * dtype.unit_roundoff) * np.abs(expected).max()
    ):
        return "the errors are small, as from a lower precision or an approximate function"
    return None


def _is_constant(values: Array) -> bool:
    return bool(np.isfinite(values).all() and np.ptp(values) <= 0.01 * np.abs(values).min())
