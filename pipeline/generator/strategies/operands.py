"""Helper launches around a contraction's main loop: storing an operand first, and summing split parts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeGuard

from ...core import expr
from ...core.computation import Contraction, Map
from ...core.device import DeviceInfo
from ...core.dtypes import DType
from ...core.expr import Accumulator, Apply, Bound, Constant, Expr, Kind, Load, Store, is_const
from ...core.index import Digit, Index, Var, ravel
from ...core.tensor import Tensor
from ..program import Launch
from . import convolution
from .base import ceil_div
from .elementwise import map_launch

_CHEAP_PRIMITIVES = {"add", "sub", "mul", "neg", "abs", "min", "max", "to_float"}
STORAGE = {Kind.FLOAT: DType.F32, Kind.INT: DType.S32}


def varies_with(operand: Expr, var: Var) -> bool:
    return var in expr.variables(operand)


def largest_load(operand: Expr) -> Load:
    return max(expr.loads([operand]), key=lambda node: node.tensor.size)


def is_packed(operand: Expr) -> bool:
    return largest_load(operand).tensor.packing is not None


def stored_elements(operand: Expr) -> int:
    return largest_load(operand).tensor.size


def item_bytes(operand: Expr) -> int:
    return largest_load(operand).dtype.itemsize


def runs_along(operand: Expr, var: Var) -> bool:
    """Whether consecutive values of `var` lie together, in the largest tensor that the operand reads."""
    offset = largest_load(operand).offset
    return (offset.substitute({var: Index(constant=1)}) - offset.substitute({var: Index()})) == Index(constant=1)


def run_length(operand: Load, k: Var) -> int:
    """K in equal stretches of this length lies together in memory, each wholly inside the bounds or outside."""
    indices = [operand.offset, *(bound.index for bound in operand.bounds)]
    digits = [atom for index in indices for atom, _ in index.terms if isinstance(atom, Digit)]
    lengths = {k.size, *(length for digit in digits for length in (digit.divisor, digit.modulus) if length)}
    for length in sorted((length for length in lengths if k.size % length == 0), reverse=True):
        within = Var("within", length)
        offset, *tested = (
            index.substitute({k: Var("run", k.size // length).index * length + within.index}) for index in indices
        )
        if offset.stride(within) == 1 and not any(index.stride(within) != 0 for index in tested):
            return length
    return 1


def lies_in_units(operand: Expr, dtype: DType, k: Var, unit: int) -> TypeGuard[Load]:
    """Whether one aligned access gives any `unit` terms that start at a multiple of that."""
    if not isinstance(operand, Load) or operand.dtype is not dtype or run_length(operand, k) % unit:
        return False
    return operand.offset.substitute({k: Var("unit", k.size // unit).index * unit}).is_multiple_of(unit)


def is_costly(operand: Expr) -> bool:
    """Whether computing it again for every tile would slow the main loop."""
    nodes = expr.walk([operand])
    primitives = [node.primitive for node in nodes if isinstance(node, Apply)]
    return len(primitives) > 2 or len(expr.loads([operand])) > 2 or not _CHEAP_PRIMITIVES.issuperset(primitives)


@dataclass(frozen=True)
class Stored:
    """An operand that `launch` has written out, and the load that now stands for it."""

    launch: Launch
    load: Load


def own_batch(operand: Expr, batch: Var) -> Var:
    return batch if varies_with(operand, batch) else Var("shared", 1)


def _store(
    operand: Expr, coordinates: Sequence[Var], dtype: DType, device: DeviceInfo, entry: str
) -> tuple[Tensor, Launch]:
    shape = tuple(var.size for var in coordinates)
    tensor = Tensor(entry, shape, dtype, const=is_const(operand))
    store = Store(tensor, ravel([var.index for var in coordinates], shape), operand)
    return tensor, map_launch(Map(tuple(coordinates), (store,)), device, entry)


def stored_plainly(
    operand: Expr, batch: Var, rows: Var, columns: Var, device: DeviceInfo, entry: str, dtype: DType | None = None
) -> Stored:
    return stored_densely(operand, (own_batch(operand, batch), rows, columns), device, entry, dtype)


def stored_densely(
    operand: Expr, coordinates: Sequence[Var], device: DeviceInfo, entry: str, dtype: DType | None = None
) -> Stored:
    tensor, launch = _store(operand, coordinates, dtype or STORAGE[operand.kind], device, entry)
    return Stored(launch, expr.load(tensor, ravel([var.index for var in coordinates], tensor.shape)))


def stored_zeros(count: int, dtype: DType, device: DeviceInfo) -> Stored:
    # Equal kernels are built once, so most counts share one.
    return stored_densely(Constant(Kind.of(dtype), 0), [Var("element", max(count, 1024))], device, "zeros", dtype)


def stored_in_panels(
    operand: Expr, batch: Var, k: Var, n: Var, width: int, device: DeviceInfo, entry: str, dtype: DType | None = None
) -> Stored:
    """As [batch, panel, k, width], with zeros past the last column."""
    own, panel, inner = own_batch(operand, batch), Var("panel", ceil_div(n.size, width)), Var("inner", width)
    column = panel.index * width + inner.index
    padded = expr.guard([Bound(column, n.size)], expr.substitute(operand, {n: column}))
    tensor, launch = _store(padded, (own, panel, k, inner), dtype or STORAGE[operand.kind], device, entry)
    offset = ravel([own.index, n.index // width, k.index, n.index % width], tensor.shape)
    return Stored(launch, expr.load(tensor, offset))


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
            problem, launches = convolution.with_stored_image(problem, STORAGE[problem.lhs.kind], device, entry)
    for side, kept in sides:
        operand = getattr(problem, side)
        if repeats[side] > 1 and is_costly(operand):
            order = (kept, problem.k) if runs_along(operand, problem.k) else (problem.k, kept)
            stored = stored_plainly(operand, problem.batch, *order, device, f"{entry}_{side}")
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
    shape = tuple(var.size for var in coordinates)
    kind = problem.lhs.kind
    partial = Tensor("partial sums", (parts, *shape), STORAGE[kind], const=problem.stores[0].tensor.const)
    offset = ravel([var.index for var in coordinates], shape)
    size = math.prod(shape)
    # One fixed order of additions gives the same bits on every run, which atomics would not.
    terms: list[Expr] = [expr.load(partial, offset + at * size) for at in range(parts)]
    total = reduce(Expr.__add__, terms)
    finish = Map(coordinates, expr.substitute_stores(problem.stores, {}, accumulator=total))
    store = Store(partial, part.index * size + offset, Accumulator(kind))
    return SplitSum(part, (store,), [map_launch(finish, device, f"{entry}_sum")])
