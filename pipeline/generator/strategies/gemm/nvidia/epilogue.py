"""The epilogue of a wgmma GEMM, during which the tensor cores wait. So its loads must not wait for each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from .....ir import expr
from .....ir.expr import Accumulator, Bound, Load, Lookup, Store
from .....ir.index import Var
from .....ir.sizes import is_fixed
from ....emit import syntax
from ....emit.hooks import Access
from ....emit.source import Address, LaunchBuilder
from ....tiling import round_up

_SLICE_COLUMNS = 32
_FEWEST_STEPS = 12
_MOST_SPACING = 6


@dataclass(frozen=True)
class Deferred:
    """The `columns` of a block whose sums stay in spare registers, to be finished during the next block's main loop.

    Their `slices` are `spacing` steps apart, and each warpgroup is `skew` steps behind the one before.
    """

    columns: int = 0
    slices: int = 0
    spacing: int = 0
    skew: int = 0

    @classmethod
    def fitting(cls, block_n: int, lanes: int, warpgroups: int, spare_registers: int, steps: int) -> Self:
        width = max(4 * lanes, _SLICE_COLUMNS)
        # A column takes half a register, and finishing a slice twice as many as holding it.
        slices = min(block_n, 2 * (spare_registers - width)) // width
        if steps < max(_FEWEST_STEPS, slices * warpgroups) or slices < 1:
            return cls()
        spacing = min(steps // slices, _MOST_SPACING)
        return cls(slices * width, slices, spacing, spacing // warpgroups)


def tiles_read(stores: Sequence[Store], batch: Var, m: Var, n: Var) -> list[Load]:
    """What it reads in rows like those of its results, such as a residual."""
    loads = expr.loads([store.value for store in stores])
    return [each for each in loads if each.offset.stride(n) == 1 and {m} <= each.offset.variables <= {batch, m, n}]


def _columns_read(stores: Sequence[Store], batch: Var, n: Var) -> list[Load]:
    """What all rows share, such as a bias."""
    loads = filter(_cannot_fault, expr.loads([store.value for store in stores]))
    return [each for each in loads if each.offset.stride(n) == 1 and each.offset.variables <= {batch, n}]


def _cannot_fault(load: Load) -> bool:
    """Even without its bounds."""
    tensor, offset = load.tensor, load.offset
    is_plain = is_fixed(tensor.size) and not (tensor.dtype.is_compact or load.viewed_as)
    return is_plain and offset.low >= 0 and offset.high < tensor.size


def hooked(stores: Sequence[Store], results: Access, builder: LaunchBuilder) -> dict[str, object]:
    """The template's values. Loads that a test of the edge would part get a hook apart from the store's."""
    store, (_, batch, m, n) = stores[0], results.coordinates
    fetched = {
        "tiles": _addresses(tiles_read(stores, batch, m, n), builder),
        "columns": _addresses(_columns_read(stores, batch, n), builder),
    }
    loads, is_ragged = expr.loads([store.value]), n.size % (results.tiles or {})[n] != 0
    is_plain = len(stores) == 1 and not isinstance(store.value, Lookup)
    if not (is_plain and any(is_ragged or m in each.offset.variables for each in loads)):
        builder.finish("finish", stores, results)
        return {**fetched, "result_type": ""}
    _hook_result(store, results, builder)
    builder.finish("finish", [replace(store, value=Accumulator(store.value.kind))], results)
    return {**fetched, "result_type": syntax.vector(syntax.OUTSIDE_HOOKS[store.value.kind], results.lanes)}


def _addresses(loads: Sequence[Load], builder: LaunchBuilder) -> list[tuple[Address, int]]:
    return [(builder.address(load), load.dtype.itemsize) for load in loads]


def _hook_result(store: Store, results: Access, builder: LaunchBuilder) -> None:
    """Past an edge it predicates its loads, where an early return would make them wait for each other."""
    wider = {var: Var(var.name, round_up(var.size, tile)) for var, tile in (results.tiles or {}).items()}
    edges = tuple(bound for var, wide in wider.items() if not (bound := Bound(wide.index, var.size)).always_holds)
    (value,) = expr.restrict([expr.substitute(store.value, {var: wide.index for var, wide in wider.items()})], edges)
    coordinates = [wider.get(var, var) for var in results.coordinates]
    takes = [node for node in expr.walk([store.value]) if isinstance(node, Accumulator)]
    builder.load("result", value, Access(coordinates, wider[results.along], results.lanes, takes=takes))
