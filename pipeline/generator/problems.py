"""Names a computation by what decides its best settings. Tuning records are stored under these names."""

import math

from ..core import expr
from ..core.computation import Computation, Contraction
from ..core.expr import Apply, Expr, Load, Store
from ..core.index import Var
from .strategies.operands import is_const, largest_load, runs_along
from .strategies.portable_tile import PortableTile

_HEAVY = {"div", "erf", "exp", "fixed_point", "fixed_point_right", "log", "pow", "rounded_div", "sigmoid", "tanh"}


def problem_name(computation: Computation) -> str:
    """A stored format: a name that changes leaves users' records without effect."""
    stores = computation.stores
    results = f"{'+'.join(store.tensor.dtype for store in stores)}, {_weight(stores)}"
    if not isinstance(computation, Contraction):
        size = math.prod(var.size for var in computation.coordinates)
        read = dict.fromkeys(node.tensor for node in expr.loads(store.value for store in stores))
        return f"map {size}: {'+'.join(tensor.dtype for tensor in read if tensor.size >= size)} -> {results}"
    sizes = "x".join(str(var.size) for var in (computation.batch, computation.m, computation.k, computation.n))
    lhs, rhs = (_operand(side, computation.k) for side in (computation.lhs, computation.rhs))
    # The best of a forced strategy must not become the record of a kernel that is free to choose.
    forced = PortableTile.name if PortableTile.is_required(computation) else computation.strategy
    return f"product {sizes}: {lhs} by {rhs} -> {results}" + (f", on {forced}" if forced else "")


def _operand(value: Expr, k: Var) -> str:
    tensor = largest_load(value).tensor
    traits = {
        "const": is_const(value),
        "computed": not isinstance(value, Load),
        "packed": tensor.packing is not None,
        "along K": runs_along(value, k),
    }
    return " ".join([tensor.dtype, *(name for name, holds in traits.items() if holds)])


def _weight(stores: tuple[Store, ...]) -> str:
    nodes = expr.walk(store.value for store in stores)
    return "heavy" if any(isinstance(node, Apply) and node.primitive in _HEAVY for node in nodes) else "light"
