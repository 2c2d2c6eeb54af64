"""What the two tensor-core strategies share: the operands that they take, and how those must lie."""

import math
from dataclasses import dataclass

from ...core import expr
from ...core.computation import Contraction, Map
from ...core.device import DeviceInfo
from ...core.dtypes import DType
from ...core.expr import Bound, Expr, Load, Store
from ...core.index import Index, Var
from ...core.tensor import Tensor
from .. import syntax
from ..program import Launch
from ..source import LaunchBuilder
from . import operands
from .base import ceil_div, round_up
from .elementwise import map_launch

_ROW_ALIGNMENT = 16
_SECTOR_BYTES = 32
_LINE_BYTES = 128
PARTS = (1, 2, 3, 4, 6, 8, 12, 16)


def operand_dtypes(problem: Contraction) -> tuple[DType, DType] | None:
    """None if a matrix unit would lose precision."""
    if problem.quantized:
        return problem.quantized[0].dtype, problem.quantized[1].dtype
    return (DType.F16, DType.F16) if problem.halves else None


def instruction_types(dtypes: tuple[DType, DType]) -> tuple[str, ...]:
    """PTX's names for the sums and the two operands, which are also ours."""
    return ("f32" if dtypes[0].is_float else "s32", *dtypes)


def result_lanes(stores: tuple[Store, ...], n: Var, columns: int) -> int:
    """Adjacent results per thread: up to one aligned 16-byte store, where four threads' worth divides `columns`."""
    widest = 16 // max(store.tensor.dtype.itemsize for store in stores)
    return max(math.gcd(widest, n.size, columns // 4), 2)


def splits_evenly(steps: int, parts: int) -> bool:
    return ceil_div(steps, ceil_div(steps, parts)) == parts


def split_cycles(problem: Contraction, parts: int, device: DeviceInfo) -> float:
    """The second launch, and the partial sums' way through the L2 cache."""
    results = problem.batch.size * problem.m.size * problem.n.size
    return 0 if parts == 1 else 12_000 + results * parts * 8 / (24 * device.compute_units)


@dataclass(frozen=True)
class Matrices:
    """`count` matrices in a buffer, in rows that a copy engine can read. A batch uses matrix `number`."""

    tensor: Tensor
    number: Index
    rows: int
    columns: int
    is_transposed: bool = False
    """Rows are values of K, and not of the kept axis."""

    @property
    def row_bytes(self) -> int:
        return self.columns * self.tensor.dtype.itemsize

    @property
    def count(self) -> int:
        return self.tensor.size // (self.rows * self.columns)

    def template_values(self, builder: LaunchBuilder) -> dict[str, object]:
        return {"matrix": self, "pointer": builder.pointer(self.tensor), "number": syntax.index(self.number)}


def as_it_lies(operand: Expr, dtype: DType, kept: Var, k: Var) -> Matrices | None:
    if not isinstance(operand, Load) or operand.bounds or operand.dtype is not dtype:
        return None
    start = operand.offset.substitute({kept: Index(), k: Index()})
    for rows, columns in ((kept, k), (k, kept)):
        is_dense = operand.offset - start == rows.index * columns.size + columns.index
        size = rows.size * columns.size
        if is_dense and columns.size * dtype.itemsize % _ROW_ALIGNMENT == 0 and start.is_multiple_of(size):
            return Matrices(operand.tensor, start // size, rows.size, columns.size, is_transposed=rows is k)
    return None


def stored(
    operand: Expr, dtype: DType, axes: tuple[Var, Var, Var], lanes: int, device: DeviceInfo, entry: str
) -> tuple[Matrices, Launch]:
    """Writes the operand along K, padded with zeros. Rows are shuffled for `lanes`, as blocks.cl expects."""
    batch, kept, k = axes
    batch = operands.own_batch(operand, batch)
    row = Var("row", round_up(kept.size, 4 * lanes))
    within = row.index % (4 * lanes)
    source = row.index // (4 * lanes) * (4 * lanes) + within % 8 // 2 * lanes + within // 8 * 2 + within % 2
    columns = round_up(k.size, _LINE_BYTES // dtype.itemsize)
    # To transpose, neighbouring items take a sector of neighbouring rows, so that both sides move whole sectors.
    inner = Var("inner", columns if operands.runs_along(operand, k) else _SECTOR_BYTES // dtype.itemsize)
    outer = Var("outer", columns // inner.size)
    column = outer.index * inner.size + inner.index
    moved = expr.substitute(operand, {kept: source, k: column})
    value = expr.guard([Bound(source, kept.size), Bound(column, k.size)], moved)
    tensor = Tensor(entry, (batch.size, row.size, columns), dtype, const=operands.is_const(operand))
    store = Store(tensor, tensor.offset([batch.index, row.index, column]), value)
    launch = map_launch(Map((batch, outer, row, inner), (store,)), device, entry)
    return Matrices(tensor, batch.index, row.size, columns), launch
