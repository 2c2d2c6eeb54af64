"""Cuts a head of attention into blocks of queries and tiles of keys, and bounds each tile's scores."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..ir.dtypes import Array
from ..ops.accuracy import UNIT
from ..ops.attention import Attention
from ..ops.base import Call
from .interval import LARGEST, Interval
from .parallel import cuts
from .rows import VANISHING, Bounded, bounded
from .sums import Products, Summing, finite_part

TILE_SCORES = 2**17
"""Few enough to stay in a cache, and enough that threads seldom wait for the interpreter."""
_BLOCK_SCORES = 2**22
"""Held at once by each thread, since no weight is known before its row's largest score is."""
_FEWEST_QUERIES, _ENOUGH_QUERIES = 64, 256
"""Each block repeats some work on k and v."""

Positions = slice | Array
"""A slice has both its ends."""


@dataclass(frozen=True)
class Tile:
    queries: Positions
    keys: Positions


@dataclass(frozen=True)
class Head:
    """With only the filled keys."""

    q: Interval
    k: Interval
    v: Interval
    masks: Sequence[Interval]
    scale: float
    seen: Array
    """For each query, how many of the first keys `causal` leaves it."""

    @staticmethod
    def each(operator: Attention, call: Call, operands: Sequence[Interval]) -> Iterator[Head]:
        (q, k, v, *masks), offset = call.split(operands)[0], operator.offset(call, [each.value for each in operands])
        batches, heads, queries, _ = q.value.shape
        sharing, filled = heads // k.value.shape[1], slice(operator.filled(call, offset))
        if queries + offset <= 0:
            # No key is filled, so the one that stands in must not count.
            k, v = (each.map(np.zeros_like) for each in (k, v))
        shape = batches, heads, queries, k.value.shape[2]
        masks = [mask.map(lambda array: np.broadcast_to(array, shape)[..., filled]) for mask in masks]
        scale, seen = operator.scale(call), operator.seen(call, offset)
        for own in np.ndindex(batches, heads):
            shared = own[0], own[1] // sharing, filled
            yield Head(q.cut(own), k.cut(shared), v.cut(shared), [mask.cut(own) for mask in masks], scale, seen)

    def blocks(self, summing: Summing, may_skip: bool) -> list[Tile]:
        """Each query is in one, the costliest first. If it `may_skip`, keys whose weight is zero are left out."""
        queries, keys = len(self.q.value), len(self.k.value)
        if may_skip and (thinned := self._thinned(summing)):
            return thinned
        step = max(TILE_SCORES // keys, min(_BLOCK_SCORES // keys, _ENOUGH_QUERIES), _FEWEST_QUERIES)
        return [
            Tile(cut, slice(0, max(int(self.seen[cut.stop - 1]), 1) if may_skip else keys))
            for cut in cuts(queries, step)[::-1]
        ]

    def _thinned(self, summing: Summing) -> list[Tile] | None:
        """A probe has few distinct queries, and each weighs few keys. Equal queries then share a block."""
        (queries, depth), keys = self.q.value.shape, len(self.k.value)
        if self.masks or queries * keys <= TILE_SCORES or not (found := _distinct(self.q, min(depth, queries // 4))):
            return None
        firsts, kinds = found
        unhidden, tiles = replace(self, seen=np.full(queries, keys)), self.tiles(Tile(firsts, slice(0, keys)))
        parts = [unhidden.bounded_scores(tile, self.products(tile), summing) for tile in tiles]
        scores, radius = (np.hstack(each) for each in zip(*parts, strict=True))
        # A query that sees any key sees the first, so its largest score is at least that one.
        counts = ~((scores - scores[:, :1]) * (1 - 4 * UNIT) + radius < VANISHING)
        if 4 * np.count_nonzero(counts) > counts.size:
            return None
        order = np.argsort(kinds, kind="stable")
        blocks = (order[cut] for cut in cuts(queries, _ENOUGH_QUERIES // 2))
        return [Tile(own, np.flatnonzero(counts[kinds[own[0]] : kinds[own[-1]] + 1].any(0))) for own in blocks]

    def tiles(self, block: Tile) -> list[Tile]:
        step = TILE_SCORES // max(len(self.seen[block.queries]), self.q.value.shape[1])
        if isinstance(block.keys, slice):
            return [Tile(block.queries, cut) for cut in cuts(block.keys.stop, step)]
        return [Tile(block.queries, block.keys[cut]) for cut in cuts(len(block.keys), step)]

    def products(self, tile: Tile) -> Array:
        return np.asarray(self.q.value[tile.queries] @ self.k.value[tile.keys].T)

    def scores(self, tile: Tile, products: Array) -> Array:
        """-inf for a hidden key."""
        return self._hiding(tile, self._masked(tile, products))

    def bounded_scores(self, tile: Tile, products: Array, summing: Summing) -> Bounded:
        """A hidden key has the radius that it would have otherwise."""
        q, (k, k_radius) = bounded(self.q.cut(tile.queries)), bounded(self.k.cut(tile.keys))
        sums = Products.of(q, (k.T, k_radius.T), summing, products)
        spread, size = np.sqrt(sums.squares), np.abs(products)
        radius = sums.radius(k.shape[1], size, spread, summing)
        # The scale may be applied to q, or to the sum.
        size += spread
        size *= 4 * UNIT
        radius += size
        radius *= abs(self.scale)
        scores = self._masked(tile, products)
        for mask in self.masks:
            radius += bounded(mask.cut((tile.queries, tile.keys)))[1] + 4 * UNIT * np.abs(finite_part(scores))
        if self.masks or abs(self.scale) > 1:
            radius[np.abs(finite_part(scores)) > LARGEST * (1 + UNIT / 2)] = np.inf
        return self._hiding(tile, scores), radius

    def _masked(self, tile: Tile, products: Array) -> Array:
        scores = products * self.scale
        for mask in self.masks:
            scores += mask.value[tile.queries, tile.keys]
        return scores

    def _hiding(self, tile: Tile, scores: Array) -> Array:
        keys = np.arange(tile.keys.start, tile.keys.stop) if isinstance(tile.keys, slice) else tile.keys
        if keys[-1] >= (seen := self.seen[tile.queries]).min():
            np.copyto(scores, -np.inf, where=keys >= seen[:, None])
        return scores


def _distinct(rows: Interval, most: int) -> tuple[Array, Array] | None:
    """One row of each kind, and each row's kind. None if there are more kinds than `most`."""
    digests = np.einsum("rd,d", rows.value, np.sqrt(np.arange(rows.value.shape[1]) + np.pi))
    _, firsts, kinds = np.unique(digests, return_index=True, return_inverse=True)
    if len(firsts) > most or not all((each[firsts][kinds] == each).all() for each in bounded(rows) if each.ndim):
        return None
    return firsts, kinds
