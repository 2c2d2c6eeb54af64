"""Tensors that the generator adds to a workload's own: stored copies, and workspace for partial results."""

from collections.abc import Sequence

from ...ir import expr
from ...ir.dtypes import DType
from ...ir.expr import Expr, Load, Store
from ...ir.index import Var
from ...ir.tensor import Tensor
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
