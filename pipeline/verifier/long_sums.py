"""The long sums of each kind of operator: how clearly a check shows each term, and data that shows chosen ones.

A term's *margin* is the most that its loss would move a result, over the distance that the check lets pass there.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, islice
from typing import ClassVar

import numpy as np

from ..ir.dtypes import Array, DType, to_f32
from ..ir.tensor import Operand, Shape
from ..ops import images
from ..ops.attention import Attention
from ..ops.base import Call
from ..ops.contraction import Contracting
from ..ops.matmul import Matmul
from ..ops.packing import unpacked
from ..ops.pooling import Pool2d
from ..ops.rows import Norm, Softmax
from ..planner.node import Node
from ..planner.traffic import slides_of
from .interval import Interval, half_step
from .parallel import BLOCK_ELEMENTS, in_threads, one_blas_thread
from .rows import bounded, weights_of
from .sums import Summing, summed_terms
from .tiles import Head, Tile

SHORT = 64
"""In a sum of up to this many terms, a term is hidden only where the data all but lacks it."""
_SILENT_SCORE = -2000.0
"""Its exponential is zero, also after a fused scale such as 1 / sqrt(D)."""
_SAMPLED = 4096
_MOST_HEADS = 32

Choice = Callable[[int], Array]
"""For a number of rows: the positions in each that are to hold a term, as [rows, an even count]."""


@dataclass(frozen=True)
class Margins:
    terms: Array
    """By position in the sum. 0 where the term is zero."""
    count: float = 0
    """That of dividing by one too few, where the sum is divided by its length."""


@dataclass(frozen=True, eq=False)
class LongSum(ABC):
    node: Node
    terms: int
    stored: DType
    """What the result is rounded to in the end."""
    is_scaled: ClassVar[bool] = True
    """A probe's values are relative to the size of the data."""
    most_shown: ClassVar[int] = 2048
    """In one row of the first probe: n terms of one sign have a bound of n² u terms."""

    @property
    def call(self) -> Call:
        return self.node.call

    @property
    def products(self) -> int:
        """The multiplications in its reference's matrix products."""
        return 0

    @property
    def masks(self) -> Sequence[Operand]:
        """Added to the scores, so a probe levels them to keep its terms alike."""
        return ()

    def steered(self, possible: Sequence[int]) -> Sequence[int]:
        """The operands that a probe sets, out of those among the first two that it can. None means no probe."""
        return [0] if 0 in possible else []

    @abstractmethod
    def rows(self, position: int, array: Array) -> Array:
        """An array in an operand's shape, as a probe's values lie: as a rule, one sum's terms to a row."""

    @abstractmethod
    def margins(self, operands: Sequence[Interval], result: Interval) -> Iterator[Margins]:
        """Of some rows at a time, so that the caller can stop once it has seen enough."""

    @abstractmethod
    def probe(self, shapes: Mapping[int, Shape], choose: Choice, random: np.random.Generator) -> dict[int, Array]:
        """Values in which only the chosen terms count. `shapes` has those of `rows`, for the operands to be set."""

    def _blur(self, result: Interval, reached: Array | int = 1) -> Array:
        """What the check lets pass. Rounding hides less where a term reaches many results, as some lie near a tie."""
        value, radius = bounded(result)
        step = half_step(value, self.stored) if self.stored.is_float else np.abs(value).max() / self.stored.limits[1]
        return np.asarray(radius + step * np.minimum(32 / np.maximum(reached, 1), 1))

    def _cuts(self, rows: int) -> list[slice]:
        """From the last, which has the most terms under a causal mask."""
        step = max(BLOCK_ELEMENTS // self.terms, 1)
        return [slice(start, start + step) for start in reversed(range(0, rows, step))]

    def _spread(self, chosen: Array, values: Array, rest: float = 0) -> Array:
        rows = np.full((len(chosen), self.terms), rest, np.float32)
        np.put_along_axis(rows, chosen, values, 1)
        return rows


def _near_one(shape: Shape, random: np.random.Generator) -> Array:
    """Alike, so that none hides another, and yet distinct, so that their results round differently."""
    return np.asarray(1 + random.random(shape, np.float32) / 4)


def _signed(shape: Shape, random: np.random.Generator) -> Array:
    return np.asarray(_near_one(shape, random) * random.choice(np.array([-1, 1], np.int8), shape))


def _as_rows(array: Array, axes: Sequence[int]) -> Array:
    terms = math.prod(array.shape[axis] for axis in axes)
    return np.moveaxis(array, axes, range(-len(axes), 0)).reshape(-1, terms)


def _most(array: Array, axis: int | None = 0) -> Array:
    """Passes over NaN."""
    return np.asarray(np.fmax.reduce(array, axis, initial=0))


def _largest(rows: Array) -> Array:
    return np.asarray(np.maximum(rows.max(0), -rows.min(0)))


class _Product(LongSum):
    most_shown = 16384

    @property
    def products(self) -> int:
        return self.node.result.size * self.terms

    def steered(self, possible: Sequence[int]) -> Sequence[int]:
        """Many rows of weights have a large factor for every term, and are costly to replace."""
        rows = [math.prod(operand.shape) // self.terms for operand in self.call.operands[:2]]
        few = int(np.argmin(rows))
        is_enough = few in possible and rows[1 - few] >= 16 * rows[few] and rows[few] * self.most_shown >= self.terms
        return [few] if is_enough else possible

    def rows(self, position: int, array: Array) -> Array:
        operand = self.call.operands[position]
        array = unpacked(array, operand.packing, operand.shape) if operand.packing else array
        is_last = self.call.attributes[("adj_lhs", "adj_rhs")[position]] == bool(position)
        return _as_rows(array, [-1 if is_last or array.ndim == 1 else -2])

    def _sizes(self, left: Array, right: Array, results: int) -> tuple[Array, int]:
        """Each position's largest product, and the fewest results that one of its factors reaches."""
        left, right = self.rows(0, left), self.rows(1, right)
        return _largest(left) * _largest(right), results // max(len(left), len(right))

    def margins(self, operands: Sequence[Interval], result: Interval) -> Iterator[Margins]:
        sizes, reached = self._sizes(operands[0].value, operands[1].value, result.value.size)
        blur = self._blur(result.map(lambda array: array.flat[:: array.size // _SAMPLED | 1]), reached)
        if (is_known := np.isfinite(blur)).any():
            yield Margins(sizes / blur[is_known].mean())

    def probe(self, shapes: Mapping[int, Shape], choose: Choice, random: np.random.Generator) -> dict[int, Array]:
        side = max(shapes, key=lambda position: (len(shapes[position]) == 2, shapes[position][0]))
        chosen = choose(shapes[side][0])
        values = {position: _near_one(shape, random) for position, shape in shapes.items() if position != side}
        # The sums keep their size, which what follows them may be scaled for.
        return values | {
            side: self._spread(chosen, _signed(chosen.shape, random) * (self.terms / chosen.shape[1]) ** 0.5)
        }


class _Convolution(_Product):
    """Only the filters lie in rows, since the windows overlap."""

    def steered(self, possible: Sequence[int]) -> Sequence[int]:
        return possible if 1 in possible else []

    def rows(self, position: int, array: Array) -> Array:
        if position == 0:
            return array
        return _as_rows(array, [0, 1]) if array.ndim == 3 else _as_rows(images.nhwc_array(self.call, array), [1, 2, 3])

    def _sizes(self, left: Array, right: Array, results: int) -> tuple[Array, int]:
        channels = 1 if right.ndim == 3 else images.as_nhwc(self.call, right.shape)[3]
        pixels, filters = _largest(images.nhwc_array(self.call, left).reshape(-1, channels)), self.rows(1, right)
        return np.tile(pixels, self.terms // channels) * _largest(filters), results // len(filters)


class _Reduction(LongSum):
    most_shown = 16384

    def rows(self, position: int, array: Array) -> Array:
        axes = self.call.attributes["axes"]
        listed = range(array.ndim) if axes is None else np.atleast_1d(axes) % array.ndim
        return _as_rows(array, sorted(listed))

    def _results(self, array: Array) -> Array:
        return array.reshape(-1)

    def margins(self, operands: Sequence[Interval], result: Interval) -> Iterator[Margins]:
        rows, result = self.rows(0, operands[0].value), result.map(self._results)
        blur, count = self._blur(result), 0.0
        if self.call.attributes["mode"] != "sum":
            blur = blur * self.terms
            count = float(_most(np.abs(result.value) / blur))
        for cut in self._cuts(len(rows)):
            yield Margins(_most(np.abs(rows[cut]) / blur[cut, None]), count)

    def probe(self, shapes: Mapping[int, Shape], choose: Choice, random: np.random.Generator) -> dict[int, Array]:
        chosen = choose(shapes[0][0])
        # Signs let a row show more terms, but may cancel the total that shows its divisor.
        draw = _near_one if chosen.shape[1] <= SHORT else _signed
        return {0: self._spread(chosen, draw(chosen.shape, random))}


class _Pooling(_Reduction):
    """Its rows are windows that do not overlap, so that a probe can set each."""

    def _apart(self, nhwc: Array) -> Array:
        down, across = (-(-slide.taps // slide.stride) for slide in slides_of(self.node))
        return nhwc[:, ::down, ::across]

    def rows(self, position: int, array: Array) -> Array:
        windows = images.windows(images.nhwc_array(self.call, array), *slides_of(self.node))
        return self._apart(windows).reshape(-1, self.terms)

    def _results(self, array: Array) -> Array:
        return self._apart(images.nhwc_array(self.call, array)).reshape(-1)


class _Softmax(LongSum):
    is_scaled = False

    def rows(self, position: int, array: Array) -> Array:
        return _as_rows(array, [self.call.attributes["axis"]])

    def margins(self, operands: Sequence[Interval], result: Interval) -> Iterator[Margins]:
        result, is_log = result.map(lambda array: self.rows(0, array)), self.call.attributes["log"]
        for cut in self._cuts(len(result.value)):
            some = result.cut(cut)
            shares = np.exp(some.value) if is_log else some.value
            blur = self._blur(some, np.count_nonzero(shares, 1, keepdims=True))
            yield Margins(_most(shares * _most((1 if is_log else shares) / blur, 1)[:, None]))

    def probe(self, shapes: Mapping[int, Shape], choose: Choice, random: np.random.Generator) -> dict[int, Array]:
        chosen = choose(shapes[0][0])
        scores = self._spread(chosen, _near_one(chosen.shape, random) - 1, _SILENT_SCORE)
        return {0: scores / (to_f32(self.call.attributes["beta"]) or 1)}


class _Norm(LongSum):
    def rows(self, position: int, array: Array) -> Array:
        return _as_rows(np.broadcast_to(array, self.node.result.shape), [-1])

    def margins(self, operands: Sequence[Interval], result: Interval) -> Iterator[Margins]:
        assert isinstance(self.node.operator, Norm)
        centres, result = self.node.operator.centres, result.map(lambda array: self.rows(0, array))
        rows, gamma = (self.rows(position, operands[position].value) for position in (0, 1))
        for cut in self._cuts(len(rows)):
            x = rows[cut]
            centred = x - x.mean(1, keepdims=True) if centres else x
            root = np.sqrt(np.square(centred).mean(1, keepdims=True) + to_f32(self.call.attributes["epsilon"]))
            gain = np.abs(gamma[cut]) / self._blur(result.cut(cut), np.count_nonzero(x, 1, keepdims=True))
            # An average square moves the variance by one part in `terms`, and the root by half of that.
            average = _most(np.abs(centred) * gain, 1)[:, None] / root / (2 * self.terms)
            margins = np.square(centred / root) * average
            if centres:
                margins = np.minimum(margins, np.abs(x) / root / self.terms * _most(gain, 1)[:, None])
            yield Margins(_most(margins), float(_most(average, None)))

    def probe(self, shapes: Mapping[int, Shape], choose: Choice, random: np.random.Generator) -> dict[int, Array]:
        chosen = choose(shapes[0][0])
        # Opposite pairs have a mean of zero, so the other elements add nothing to the variance.
        halves = _near_one((len(chosen), chosen.shape[1] // 2, 1), random) * (self.terms / chosen.shape[1]) ** 0.5
        return {0: self._spread(chosen, (halves * [1, -1]).reshape(chosen.shape))}


@dataclass(frozen=True, eq=False)
class _Attention(LongSum):
    """The sums over the filled keys. In a probe each query reads one column of k, which holds its scores."""

    offset: int

    is_scaled = False
    _QUERY = 16

    @property
    def _operator(self) -> Attention:
        assert isinstance(self.node.operator, Attention)
        return self.node.operator

    @property
    def products(self) -> int:
        return 2 * self.node.result.size * self.terms

    @property
    def masks(self) -> Sequence[Operand]:
        return self.call.inputs[3:]

    def steered(self, possible: Sequence[int]) -> Sequence[int]:
        return [0, 1] if {0, 1} <= set(possible) else []

    def rows(self, position: int, array: Array) -> Array:
        (batches, heads, queries, depth), shared = self.call.operands[0].shape, self.call.operands[1].shape[1]
        if position == 0:
            return array.reshape(batches * shared, -1, depth)
        return _as_rows(array[:, :, : self.terms, : heads // shared * queries], [2])

    def margins(self, operands: Sequence[Interval], result: Interval) -> Iterator[Margins]:
        heads = Head.each(self._operator, self.call, operands)
        places = zip(heads, map(result.cut, np.ndindex(result.value.shape[:2])), strict=True)

        def planned(place: tuple[Head, Interval]) -> list[Callable[[], Array]]:
            head, own = place
            deviation = head.v.value.std(0)
            return [partial(self._of_block, head, own, deviation, block) for block in head.blocks(Summing(), True)]

        # Often one head shows all. If not, more at a time keep the threads busy.
        count = 1
        while some := list(islice(places, count)):
            with one_blas_thread():
                blocks = in_threads(lambda work: work(), chain.from_iterable(in_threads(planned, some)))
            yield Margins(reduce(np.fmax, blocks))
            count = min(2 * count, _MOST_HEADS)

    def _of_block(self, head: Head, result: Interval, deviation: Array, block: Tile) -> Array:
        tiles, some = head.tiles(block), result.cut(block.queries)
        parts = [head.scores(tile, head.products(tile)) for tile in tiles]
        peak, total = reduce(np.maximum, (scores.max(1, keepdims=True) for scores in parts)), 0
        for at, scores in enumerate(parts):
            scores -= peak
            parts[at] = weights_of(scores)
            total += parts[at].sum(1)
        # Lost from the divisor, a key scales the result. Lost from both sums, it moves it away from its value.
        gain = np.minimum(np.abs(some.value), deviation) / self._blur(some, len(deviation))
        share, margins = (_most(gain, 1) / total)[:, None], np.zeros(self.terms)
        for tile, weights in zip(tiles, parts, strict=True):
            weights *= share
            margins[tile.keys] = _most(weights)
        return margins

    def probe(self, shapes: Mapping[int, Shape], choose: Choice, random: np.random.Generator) -> dict[int, Array]:
        (heads, queries, depth), chosen = shapes[0], choose(shapes[1][0])
        scores = self._spread(chosen, _near_one(chosen.shape, random) - 1, _SILENT_SCORE)
        shown = (scores >= 0).reshape(heads, -1, self.terms).swapaxes(1, 2)
        turns = np.arange(shown.shape[2])
        preference = np.broadcast_to(np.arange(queries)[:, None] % len(turns) == turns, (heads, queries, len(turns)))
        if self.call.attributes["causal"]:
            # Few queries see a late key, so each takes a column that shows its own last one.
            length = self.call.operands[0].shape[2]
            preference = (
                preference + 2 * shown[:, np.clip(np.arange(queries) % length + self.offset, 0, self.terms - 1)]
            )
        q = (preference.argmax(2)[..., None] == np.arange(depth)) * np.float32(self._QUERY)
        return {0: q, 1: scores / (self._QUERY * self._operator.scale(self.call) or 1)}


def long_sum(node: Node, stored: DType, operands: Sequence[Interval]) -> LongSum | None:
    operator, call = node.operator, node.call
    kind: type[LongSum]
    terms = summed_terms(operator, call)
    match operator:
        case Softmax():
            kind, terms = _Softmax, node.result.shape[operator.axis(call)]
        case Norm():
            kind, terms = _Norm, node.result.shape[-1]
        case Attention():
            offset = operator.offset(call, [each.value for each in operands])
            terms = operator.filled(call, offset)
            return _Attention(node, terms, stored, offset) if terms > SHORT else None
        case Contracting():
            kind = _Product if isinstance(operator, Matmul) else _Convolution
        case _:
            kind = _Pooling if isinstance(operator, Pool2d) else _Reduction
    return kind(node, terms, stored) if terms > SHORT else None
