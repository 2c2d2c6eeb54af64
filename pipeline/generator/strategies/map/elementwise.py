"""Elementwise groups, and the copies that other strategies need."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

from ....core.device import DeviceInfo
from ....ir import expr
from ....ir.computation import Map
from ....ir.expr import Bound, Expr, Guard, Load, Lookup, Store
from ....ir.index import Var
from ....ir.sizes import is_fixed
from ...emit.hooks import Access
from ...program import Launch
from ...staging.stage import Stage
from ...tiling import GPU_ACCESS_BYTES, ceil_div, even_among_cores, group_size_up_to, power_of_two_above, round_up
from ..base import Strategy
from ..loop_nest import places, regular, reshaped, stepping
from .transposing import Transposing

_UNALIGNED_LANES = 4
"""A GPU accesses rows that start anywhere one element at a time, so only short vectors coalesce."""
_CPU_ITEM_ELEMENTS = (16384, 2048, 131072)
_LONG_ROW_VECTORS = 32
_LONG_PERIOD_VECTORS = 8
_MOST_REPEATED_OPERATIONS = 384


@dataclass(frozen=True)
class Elementwise(Strategy):
    name = "elementwise"
    form = Map
    lanes: int
    vectors_per_item: int
    group_size: int

    @classmethod
    def candidates(cls, computation: Map, device: DeviceInfo) -> list[Self]:
        size = math.prod(var.size for var in computation.coordinates)
        if device.is_cpu:
            lanes = min(device.vector_lanes, power_of_two_above(size))
            widths = dict.fromkeys((lanes, min(2 * lanes, 16, power_of_two_above(size))))
            usual, least, _ = (each // lanes for each in _CPU_ITEM_ELEMENTS)
            even = cls(lanes, even_among_cores(ceil_div(size, lanes), usual, least, device), 1)
            others = (cls(width, each // width, 1) for each in _CPU_ITEM_ELEMENTS for width in widths)
            return list(dict.fromkeys([even, *others]))
        tensors = [node.tensor for node in expr.loads(store.value for store in computation.stores)]
        streamed = [store.tensor for store in computation.stores] + [t for t in tensors if t.size >= size]
        lanes = min(GPU_ACCESS_BYTES // max(t.dtype.itemsize for t in streamed), power_of_two_above(size))
        sizes = dict.fromkeys(group_size_up_to(most, device) for most in (256, 128, 64))
        row = regular(computation).coordinates[-1].size
        is_unaligned = row % lanes and 2 * lanes < row < size
        widths = dict.fromkeys((min(lanes, _UNALIGNED_LANES) if is_unaligned else lanes, lanes))
        return [cls(width, 1, group_size) for width in widths for group_size in sizes]

    def launches(self, computation: Map, stage: Stage) -> list[Launch]:
        nest, device = regular(computation).coordinates, stage.device
        sizes = [var.size for var in nest]
        kept = len(nest) - self._axes_in_a_row(sizes, device)
        computation = reshaped(computation, (*nest[:kept], Var("column", math.prod(sizes[kept:]))))
        edges: Sequence[int] = ()
        if device.is_cpu:
            computation, edges = self._in_runs(computation, math.prod(sizes[kept + 1 :]))
        *outer, column = computation.coordinates
        axes = [*map(stepping, outer), *([] if edges else [stepping(column, self.lanes)])]
        builder = stage.builder()
        access = Access(computation.coordinates, column, self.lanes, must_inline=True)
        builder.finish("finish", computation.stores, access)
        per_item = ceil_div(self.vectors_per_item, ceil_div(column.size, self.lanes) if edges else 1)
        groups = ceil_div(places(axes), per_item * self.group_size)
        names = [var.name for var in computation.coordinates]
        values = {"tile": self, "axes": axes, "per_item": per_item, "runs": list(pairwise(edges)), "names": names}
        return [builder.launch("map/elementwise", stage.entry, [groups], self.group_size, **values)]

    def _in_runs(self, computation: Map, period: int) -> tuple[Map, Sequence[int]]:
        """Where to cut each row into loops of constant extent, in which the compiler settles tests and divisions.

        A row of joined short ones repeats itself every `period` columns. Other rows are cut where a bound changes.
        """
        *outer, column = computation.coordinates
        if not is_fixed(column.size, period):
            return computation, ()
        most = _MOST_REPEATED_OPERATIONS // len(expr.walk(store.value for store in computation.stores))
        period = math.lcm(period, self.lanes)
        if 1 < period // self.lanes <= most and period < column.size:
            return _in_periods(computation, period), range(0, period + 1, self.lanes)
        stores = _with_unclamped_interior(computation.stores, column)
        borders = set(_borders(stores, column))
        # A vector that straddles a border is a run of its own.
        edges = {edge for at in (0, *borders, column.size) for edge in (at - at % self.lanes, round_up(at, self.lanes))}
        is_worthwhile = borders and outer and column.size <= self.vectors_per_item * self.lanes and len(edges) <= most
        return (replace(computation, stores=stores), sorted(edges)) if is_worthwhile else (computation, ())

    def _axes_in_a_row(self, sizes: Sequence[int], device: DeviceInfo) -> int:
        """Short rows would leave most lanes idle. Joining them costs less, although some operands are then gathered."""
        if sizes[-1] > 2 * self.lanes:
            return 1
        for count in range(1, len(sizes)):
            length = math.prod(sizes[-count:])
            if length % self.lanes == 0 or (device.is_cpu and self._is_long_enough(length)):
                return count
        return len(sizes)

    def _is_long_enough(self, row: int) -> bool:
        """Joined rows are unrolled for a period, and each gathered vector takes the compiler a tenth of a second."""
        if row > _LONG_ROW_VECTORS * self.lanes:
            return True
        return row > 2 * self.lanes and is_fixed(row) and row // math.gcd(row, self.lanes) > _LONG_PERIOD_VECTORS


def _borders(stores: Sequence[Store], column: Var) -> Iterator[int]:
    """The columns at which a bound begins or ceases to hold, in every row."""
    for node in expr.walk(store.value for store in stores):
        for bound in node.bounds if isinstance(node, Load | Guard) else ():
            is_known = is_fixed(bound.limit) and not bound.index.sizes
            if is_known and bound.index.variables == {column} and (stride := bound.index.stride(column) or 0) > 0:
                ends = (ceil_div(end - bound.index.constant, stride) for end in (0, bound.limit))
                yield from (end for end in ends if 0 < end < column.size)


def _with_unclamped_interior(stores: Sequence[Store], column: Var) -> tuple[Store, ...]:
    """A lookup at an index needs no gather by computed positions, except where that index is clamped."""

    def change(node: Expr) -> Expr:
        if isinstance(node, Lookup) and node.unclamped and node.unclamped.variables == {column}:
            inside = Bound(node.unclamped, node.var.size).substitute({})
            return expr.guard([inside], expr.substitute(node.value, {node.var: node.unclamped}), node)
        return node

    return expr.rewrite_stores(stores, change)


def _in_periods(computation: Map, period: int) -> Map:
    """With the last axis cut in two, although `period` need not divide it."""
    *outer, column = computation.coordinates
    number, phase = Var("period", ceil_div(column.size, period)), Var("column", period)
    inside, at = (Bound(column.index, column.size),), {column: number.index * period + phase.index}
    stores = expr.restrict_stores(computation.stores, inside)
    return Map((*outer, number, phase), expr.substitute_stores(stores, at))


def map_launch(computation: Map, stage: Stage) -> Launch:
    """A helper launch of another strategy."""
    # Tiles of one row, in blocks one tile wide, transpose nothing and only scatter the stores.
    found: Sequence[Strategy] = [each for each in Transposing.offers(computation, stage.device) if each.turns_tiles]
    found = found or Elementwise.offers(computation, stage.device)
    return found[0].launches(computation, stage)[0]
