"""Tensors that a strategy adds: operands that it stores first, and room for partial results."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...core.device import DeviceInfo
from ...ir import expr
from ...ir.computation import Map
from ...ir.dtypes import DType
from ...ir.expr import Constant, Expr, Kind, Load, Store
from ...ir.index import Var
from ...ir.tensor import Tensor
from ..program import Launch
from ..sizes import ceil_div
from ..strategies.map.elementwise import map_launch
from .operands import varies_with


def scratch(name: str, coordinates: Sequence[Var], dtype: DType, const: bool) -> Load:
    """The element at `coordinates` of a new dense tensor."""
    tensor = Tensor(name, tuple(var.size for var in coordinates), dtype, const=const)
    return expr.load(tensor, tensor.offset([var.index for var in coordinates]))


def store_at(element: Load, value: Expr) -> Store:
    return Store(element.tensor, element.offset, value)


def own_batch(operand: Expr, batch: Var) -> Var:
    """An operand that all batches share is stored once."""
    return batch if varies_with(operand, batch) else Var("shared", 1)


@dataclass(frozen=True)
class Stored:
    """An operand that `launch` has written out, and the load that now stands for it."""

    launch: Launch
    load: Load


def densely(
    operand: Expr, coordinates: Sequence[Var], device: DeviceInfo, entry: str, dtype: DType | None = None
) -> Stored:
    element = scratch(entry, coordinates, dtype or operand.kind.dtype, expr.is_const(operand))
    return Stored(map_launch(Map(tuple(coordinates), (store_at(element, operand),)), device, entry), element)


def as_matrices(
    operand: Expr, batch: Var, rows: Var, columns: Var, device: DeviceInfo, entry: str, dtype: DType | None = None
) -> Stored:
    return densely(operand, (own_batch(operand, batch), rows, columns), device, entry, dtype)


def in_panels(
    operand: Expr, batch: Var, k: Var, n: Var, width: int, device: DeviceInfo, entry: str, dtype: DType | None = None
) -> Stored:
    """As [batch, panel, k, width], with zeros past the last column."""
    own, panel, inner = own_batch(operand, batch), Var("panel", ceil_div(n.size, width)), Var("inner", width)
    padded = expr.at_or_zero(operand, n, panel.index * width + inner.index)
    stored = densely(padded, (own, panel, k, inner), device, entry, dtype)
    tensor = stored.load.tensor
    offset = tensor.offset([own.index, n.index // width, k.index, n.index % width])
    return Stored(stored.launch, expr.load(tensor, offset))


def zeros(count: int, dtype: DType, device: DeviceInfo) -> Stored:
    # Equal kernels are built once, so most counts share one.
    return densely(Constant(Kind.of(dtype), 0), [Var("element", max(count, 1024))], device, "zeros", dtype)
