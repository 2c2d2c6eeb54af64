"""What the two tensor-core strategies share: the operands that they take, and their layouts."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from .....core.device import DeviceInfo
from .....ir import expr
from .....ir.computation import Contraction
from .....ir.dtypes import NARROW_FLOATS, DType, either_of
from .....ir.expr import Expr, Load, Store
from .....ir.index import Index, Var
from .....ir.sizes import gcd
from .....ir.tensor import Tensor
from ....tiling import ceil_div, round_up
from ...base import Strategy

ROW_ALIGNMENT = 16
PARTS = (1, 2, 3, 4, 6, 8, 12, 16)
_LAUNCH_CYCLES = 4500
_BAND_ROWS = 2048


@dataclass(frozen=True)
class TensorCoreGemm(Strategy):
    """A work-group computes `block_m` x `block_n` results at a time."""

    rounds_operands = True
    form = Contraction
    block_m: int
    block_n: int

    @classmethod
    def runs_on(cls, device: DeviceInfo) -> bool:
        return cls.name in device.capabilities

    @classmethod
    def rank(cls, computation: Contraction) -> int:
        """A long, mostly empty tile keeps up with memory, where a GEMV kernel runs out of arithmetic."""
        few, many = sorted((computation.m.size, computation.n.size))
        return 0 if many >= 64 and (few > 2 or (computation.quantized and expr.is_const(computation.rhs))) else 30

    @classmethod
    def objection(cls, computation: Contraction) -> str | None:
        return (
            None
            if operand_dtypes(computation)
            else f"takes {either_of(NARROW_FLOATS)} operands, or 8-bit ones whose zero point fits their dtype"
        )

    @classmethod
    def candidates(cls, computation: Contraction, device: DeviceInfo) -> Sequence[Self]:
        if dtypes := operand_dtypes(computation):
            return cls.for_gemm(computation, dtypes, device)
        return []

    @classmethod
    @abstractmethod
    def for_gemm(cls, problem: Contraction, dtypes: tuple[DType, DType], device: DeviceInfo) -> Sequence[Self]: ...

    def blocks_m(self, problem: Contraction) -> int:
        return ceil_div(problem.m.size, self.block_m)

    def blocks(self, problem: Contraction) -> int:
        return self.blocks_m(problem) * ceil_div(problem.n.size, self.block_n) * problem.batch.size


def operand_dtypes(problem: Contraction) -> tuple[DType, DType] | None:
    """None if tensor cores would lose precision, or would need the weights stored unpacked."""
    if problem.keeps_weights:
        return None
    if problem.quantized:
        return problem.quantized[0].dtype, problem.quantized[1].dtype
    return (problem.narrow, problem.narrow) if problem.narrow else None


def instruction_types(dtypes: tuple[DType, DType]) -> tuple[str, ...]:
    """PTX's names for the sums and the two operands, which are also ours."""
    return ("f32" if dtypes[0].is_float else "s32", *dtypes)


def result_lanes(stores: tuple[Store, ...], n: Var, columns: int) -> int:
    """Adjacent results per thread: up to one aligned 16-byte store, where four threads' worth divides `columns`."""
    widest = 16 // max(store.tensor.dtype.itemsize for store in stores)
    return max(gcd(widest, n.size, columns // 4), 2)


def band(blocks_m: int, block_m: int) -> int:
    """The rows of blocks in a band. Each band reads all of rhs, so none may be a small remainder."""
    return ceil_div(blocks_m, max(round(blocks_m * block_m / _BAND_ROWS), 1))


def split_cycles(problem: Contraction, parts: int, device: DeviceInfo) -> float:
    """Split-K's second launch, and the partial sums' way through the L2 cache."""
    results = problem.batch.size * problem.m.size * problem.n.size
    return 0 if parts == 1 else _LAUNCH_CYCLES + results * parts * 8 / (24 * device.compute_units)


@dataclass(frozen=True)
class Matrices:
    """Matrices in rows that TMA or cp.async can read. A batch's begins at `start` + `number` * `spacing` elements."""

    tensor: Tensor
    rows: int
    columns: int
    pitch: int
    number: Index
    spacing: int
    start: int = 0
    is_transposed: bool = False
    """MN-major, where the default is K-major."""

    def element(self, row: Var, column: Var) -> Load:
        return expr.load(self.tensor, self.number * self.spacing + row.index * self.pitch + column.index + self.start)


def in_place(operand: Expr, dtype: DType, kept: Var, k: Var) -> Matrices | None:
    if not isinstance(operand, Load) or operand.bounds or operand.dtype is not dtype:
        return None
    unit, corner = ROW_ALIGNMENT // dtype.itemsize, operand.offset.substitute({kept: Index(), k: Index()})
    spacing = gcd(*(factor for _, factor in corner.terms)) or unit
    for rows, columns in ((kept, k), (k, kept)):
        pitch = operand.offset.stride(rows) if rows.size > 1 else round_up(columns.size, unit)
        if not pitch or pitch < 0 or operand.offset - corner != rows.index * pitch + columns.index:
            continue
        if pitch % unit == 0 and corner.is_multiple_of(unit):
            number = (corner - corner.low) // spacing
            return Matrices(operand.tensor, rows.size, columns.size, pitch, number, spacing, corner.low, rows is k)
    return None


def as_stored(load: Load, batch: Var) -> Matrices:
    """Of a copy in `FragmentRows`."""
    batches, rows, columns = load.tensor.shape
    return Matrices(load.tensor, rows, columns, columns, batch.index if batches > 1 else Index(), rows * columns)
