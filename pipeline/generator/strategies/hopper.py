"""f16 and 8-bit products on Hopper's tensor cores: wgmma, fed by the copy engine (TMA)."""

from dataclasses import dataclass, replace
from typing import Self

from ...core.computation import Computation, Contraction
from ...core.device import DeviceInfo
from ...core.dtypes import DType
from ...core.expr import Expr
from ...core.index import Var
from ...core.tensor import Tensor
from ..dots import Arithmetic
from ..hooks import Access
from ..program import Launch
from ..source import LaunchBuilder
from . import integers, matrix_units, operands
from .base import Strategy, ceil_div
from .matrix_units import Matrices

_STEP_BYTES = 128
_SHARED_BYTES = 227 * 1024
_OTHER_SHARED_BYTES = 2048
"""For alignment, two descriptors and the barriers."""
_BLOCKS = (
    *((64, columns) for columns in (128, 96, 64, 32)),
    *((128, columns) for columns in (256, 224, 192, 160, 128, 96, 64)),
    *((192, columns) for columns in (192, 128)),
    (64, 256),
)


@dataclass(frozen=True)
class Hopper(Strategy):
    """Each multiprocessor takes `block_m` x `block_n` results in turn, over one of `parts` stretches of K."""

    name = "hopper"
    rounds_operands = True
    block_m: int
    block_n: int
    stages: int
    parts: int = 1

    @property
    def shared_bytes(self) -> int:
        return self.stages * (self.block_m + self.block_n) * _STEP_BYTES + _OTHER_SHARED_BYTES

    @classmethod
    def runs_on(cls, device: DeviceInfo) -> bool:
        return cls.name in device.matrix_units

    @classmethod
    def candidates(cls, computation: Computation, device: DeviceInfo) -> list[Self]:
        if not isinstance(computation, Contraction) or not (dtypes := matrix_units.operand_dtypes(computation)):
            return []
        steps = ceil_div(computation.k.size * dtypes[0].itemsize, _STEP_BYTES)
        rhs = _rhs_as_it_lies(computation, dtypes[1])
        found = []
        for rows, columns in _BLOCKS:
            stages = min((_SHARED_BYTES - _OTHER_SHARED_BYTES) // ((rows + columns) * _STEP_BYTES), 16)
            if not (rhs and rhs.is_transposed and columns % 64):
                found += [cls(rows, columns, stages, parts) for parts in matrix_units.PARTS]
        legal = [
            tile
            for tile in found
            if tile.parts == 1
            or (matrix_units.splits_evenly(steps, tile.parts) and tile._blocks(computation) <= 2 * device.compute_units)
        ]
        return sorted(legal, key=lambda tile: tile._cycles(computation, steps, device))

    def _blocks(self, problem: Contraction) -> int:
        across = ceil_div(problem.m.size, self.block_m) * ceil_div(problem.n.size, self.block_n)
        return across * problem.batch.size * self.parts

    def _cycles(self, problem: Contraction, steps: int, device: DeviceInfo) -> float:
        """A model of the busiest multiprocessor: a step waits for the tensor cores or for the L2 cache."""
        area = self.block_m * self.block_n
        fetched = (min(self.block_m, problem.m.size) + min(self.block_n, problem.n.size)) * _STEP_BYTES
        step = max(area / 32 + fetched / 400, fetched / 44, 160)
        each = ceil_div(steps, self.parts) * step + area / 8 + 600
        waves = ceil_div(self._blocks(problem), device.compute_units)
        return waves * each + matrix_units.split_cycles(problem, self.parts, device)

    def launches(self, computation: Contraction, device: DeviceInfo, entry: str) -> list[Launch]:
        dtypes = matrix_units.operand_dtypes(computation)
        assert dtypes
        problem, launches = integers.without_zero_points(computation, device, entry)
        batch, m, n, k = problem.batch, problem.m, problem.n, problem.k
        split = operands.split_sum(problem, self.parts, device, entry)
        lhs, rhs = _as_it_lies(problem.lhs, dtypes[0], m, k), _rhs_as_it_lies(problem, dtypes[1])
        lanes = 2 if rhs else matrix_units.result_lanes(split.stores, n, self.block_n)
        if not lhs:
            lhs, launch = matrix_units.stored(problem.lhs, dtypes[0], (batch, m, k), 2, device, f"{entry}_lhs")
            launches.append(launch)
        if not rhs:
            rhs, launch = matrix_units.stored(problem.rhs, dtypes[1], (batch, n, k), lanes, device, f"{entry}_rhs")
            launches.append(launch)
        groups = min(self._blocks(problem), device.compute_units)
        builder = LaunchBuilder(device)
        sides = [
            {"name": name, "block": block, "copied": _copied_rows(matrices, block), **matrices.template_values(builder)}
            for name, block, matrices in (("lhs", self.block_m, lhs), ("rhs", self.block_n, rhs))
        ]
        results = Access((split.part, batch, m, n), n, lanes, {m: self.block_m, n: self.block_n})
        builder.finish("finish", split.stores, results)
        builder.compute(problem, Arithmetic(problem.lhs.kind), lanes)
        step = _STEP_BYTES // dtypes[0].itemsize
        maps = Tensor("descriptors", (groups, 256), DType.U8, const=split.stores[0].tensor.const)
        values = {
            "tile": self,
            "sides": sides,
            "maps": builder.written(maps),
            "types": matrix_units.instruction_types(dtypes),
            "step": step,
            "part_steps": ceil_div(ceil_div(k.size, step), self.parts),
            "result_lanes": lanes,
        }
        main = builder.launch("hopper", entry, [groups], 2 * self.block_m + 32, **values)
        return [*launches, replace(main, ptx_target="sm_90a"), *split.launches]


def _copied_rows(matrices: Matrices, block: int) -> int:
    """Filling the rest of a block with zeros takes time. Whatever lies there only reaches results past the edge."""
    return block if matrices.is_transposed else min(block, matrices.rows)


def _as_it_lies(operand: Expr, dtype: DType, kept: Var, k: Var) -> Matrices | None:
    """Only f16 can be transposed on its way into the tensor cores."""
    matrices = matrix_units.as_it_lies(operand, dtype, kept, k)
    return matrices if matrices and (dtype.is_float or not matrices.is_transposed) else None


def _rhs_as_it_lies(problem: Contraction, dtype: DType) -> Matrices | None:
    """A constant is always stored first, since shuffled rows give wider stores."""
    return None if operands.is_const(problem.rhs) else _as_it_lies(problem.rhs, dtype, problem.n, problem.k)
