"""Elementwise groups, and the copies that other strategies need."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from ...core import expr
from ...core.computation import Computation, Map
from ...core.device import DeviceInfo
from ...core.expr import Load, Store
from ...core.index import Digit, Index, Var, unravel
from ..hooks import Access
from ..program import Launch
from ..source import LaunchBuilder
from .base import Strategy, ceil_div, power_of_two_above, power_of_two_below

_GPU_ACCESS_BYTES = 16
_CPU_ITEM_ELEMENTS = (16384, 2048, 131072)


@dataclass(frozen=True)
class Elementwise(Strategy):
    name = "elementwise"
    lanes: int
    vectors_per_item: int
    group_size: int

    @classmethod
    def candidates(cls, computation: Computation, device: DeviceInfo) -> list[Self]:
        if not isinstance(computation, Map):
            return []
        size = math.prod(var.size for var in computation.coordinates)
        if device.is_cpu:
            lanes = min(device.vector_lanes, power_of_two_above(size))
            widths = dict.fromkeys((lanes, min(2 * lanes, 16, power_of_two_above(size))))
            return [cls(width, each // width, 1) for each in _CPU_ITEM_ELEMENTS for width in widths]
        tensors = [node.tensor for node in expr.loads(store.value for store in computation.stores)]
        streamed = [store.tensor for store in computation.stores] + [t for t in tensors if t.size >= size]
        lanes = min(_GPU_ACCESS_BYTES // max(t.dtype.itemsize for t in streamed), power_of_two_above(size))
        sizes = dict.fromkeys(power_of_two_below(min(device.max_work_group, most)) for most in (256, 128, 64))
        return [cls(lanes, 1, group_size) for group_size in sizes]

    def launches(self, computation: Map, device: DeviceInfo, entry: str) -> list[Launch]:
        sizes = [var.size for var in computation.coordinates]
        element = Var("element", math.prod(sizes))
        flat = dict(zip(computation.coordinates, unravel(element.index, sizes), strict=True))
        stores = expr.substitute_stores(computation.stores, flat)
        column = Var("column", self._row_length(stores, element))
        row = Var("row", element.size // column.size)
        stores = expr.substitute_stores(stores, {element: row.index * column.size + column.index})
        builder = LaunchBuilder(device)
        builder.finish("finish", stores, Access((row, column), column, self.lanes))
        per_row = ceil_div(column.size, self.lanes)
        groups = ceil_div(row.size * per_row, self.vectors_per_item * self.group_size)
        values = {"tile": self, "vectors": row.size * per_row, "vectors_per_row": per_row}
        return [builder.launch("elementwise", entry, [groups], self.group_size, **values)]

    def _row_length(self, stores: tuple[Store, ...], element: Var) -> int:
        """The longest run over which every access is regular, so that lanes are read together."""
        accesses: list[Load | Store] = [*stores, *expr.loads(store.value for store in stores)]
        indices = [access.offset for access in accesses] + [b.index for access in accesses for b in access.bounds]
        length = math.gcd(element.size, *(period for index in indices for period in periods(index)))
        # Short rows would leave most lanes idle. Gathering the broadcast operands costs less.
        return length if length % self.lanes == 0 or length > 2 * self.lanes else element.size


def periods(index: Index) -> Iterator[int]:
    """The distances at which an index jumps."""
    for atom, _ in index.terms:
        if isinstance(atom, Digit):
            yield atom.divisor if atom.divisor > 1 else atom.modulus or 1


def map_launch(computation: Map, device: DeviceInfo, entry: str) -> Launch:
    """A helper launch of another strategy."""
    return Elementwise.candidates(computation, device)[0].launches(computation, device, entry)[0]
