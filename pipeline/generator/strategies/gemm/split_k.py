"""Helper launches around a product's main loop: costly operands before it, and a split K's sum after it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

from ....core.device import DeviceInfo
from ....ir import expr
from ....ir.computation import Contraction, Map
from ....ir.expr import Accumulator, Expr, Store
from ....ir.index import Var
from ...program import Launch
from ...staging import convolution, layouts
from ...staging.operands import is_costly, runs_along
from ..map.elementwise import map_launch


def without_costly_operands(
    problem: Contraction, repeats: Mapping[str, int], device: DeviceInfo, entry: str
) -> tuple[Contraction, list[Launch]]:
    """Stores each costly operand first, if the main loop would read it more than once."""
    launches: list[Launch] = []
    sides = [("lhs", problem.m), ("rhs", problem.n)]
    if patches := problem.patches:
        del sides[0]
        is_scattered = convolution.group_channels(problem) > 3 and not runs_along(patches.pixel, patches.channel)
        if is_costly(patches.pixel) or is_scattered:
            problem, launches = convolution.with_stored_image(problem, problem.lhs.kind.dtype, device, entry)
    for side, kept in sides:
        operand = getattr(problem, side)
        if repeats[side] > 1 and is_costly(operand):
            order = (kept, problem.k) if runs_along(operand, problem.k) else (problem.k, kept)
            stored = layouts.as_matrices(operand, problem.batch, *order, device, f"{entry}_{side}")
            problem = replace(problem, lhs=stored.load) if side == "lhs" else replace(problem, rhs=stored.load)
            launches.append(stored.launch)
    return problem, launches


@dataclass(frozen=True)
class SplitSum:
    """K cut into parts. The main loop makes `stores` for each `part`; `launches` add them up and finish."""

    part: Var
    stores: tuple[Store, ...]
    launches: list[Launch]


def split_sum(problem: Contraction, parts: int, device: DeviceInfo, entry: str) -> SplitSum:
    part = Var("part", parts)
    if parts == 1:
        return SplitSum(part, problem.stores, [])
    # In the results' own order, so that both launches access memory in runs.
    is_transposed = problem.stores[0].offset.stride(problem.m) == 1 and problem.n.size > 1
    coordinates = (problem.batch, *((problem.n, problem.m) if is_transposed else (problem.m, problem.n)))
    kind = problem.lhs.kind
    partial = layouts.scratch("partial sums", (part, *coordinates), kind.dtype, problem.stores[0].tensor.const)
    # One fixed order of additions gives the same bits on every run, which atomics would not.
    total = reduce(Expr.__add__, expr.unrolled(partial, part))
    finish = Map(coordinates, expr.substitute_stores(problem.stores, {}, accumulator=total))
    return SplitSum(part, (layouts.store_at(partial, Accumulator(kind)),), [map_launch(finish, device, f"{entry}_sum")])
