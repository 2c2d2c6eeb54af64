"""f16, bf16 and 8-bit GEMM on Hopper's tensor cores: a persistent, warp-specialized kernel of wgmma, fed by TMA."""

from dataclasses import dataclass, replace
from typing import Self

from .....core.capabilities import HOPPER, HOPPER_SHARED_BYTES
from .....core.device import DeviceInfo
from .....ir import expr
from .....ir.computation import Contraction
from .....ir.dtypes import DType
from .....ir.expr import Expr
from .....ir.index import Var
from .....ir.sizes import is_fixed
from .....ir.tensor import Tensor
from ....emit.dots import Arithmetic
from ....emit.hooks import Access
from ....emit.source import LaunchBuilder
from ....program import Launch, Way
from ....staging.layouts import FragmentRows
from ....staging.stage import Need, Stage
from ....tiling import ceil_div, filled_parts
from .. import integers, split_k
from . import epilogue, fixup, tensor_cores, tensor_maps
from .implicit_gemm import ImplicitGemm
from .tensor_cores import Matrices, TensorCoreGemm
from .tensor_maps import STEP_BYTES

OTHER_SHARED_BYTES = 2048
"""For alignment, two TMA descriptors, the mbarriers and a few spare bytes."""
_RESERVED_BYTES = 1024
"""The card keeps this much beside each work-group's own."""
_OTHER_REGISTERS = 32
_LOAD_CYCLES = 2200
"""From a stage's release until it is full again."""
_LARGE_LHS = 2**22
_CACHED_BYTES = 20 * 2**20
"""What stays in each half of the L2 cache, beside a stream."""
_MOVED_REGISTERS = {128: (232, 40), 192: (160, 32), 256: (112, 32)}
"""By the block's rows: those of a consumer's thread, and of a producer's, after setmaxnreg."""
_BLOCKS = (
    *((64, columns) for columns in (128, 96, 64, 32)),
    *((128, columns) for columns in (256, 224, 192, 160, 128, 96, 64)),
    *((192, columns) for columns in (192, 128)),
    (64, 256),
)
_TALL_BLOCKS = ((192, 64), (256, 32), (256, 64), (256, 128))


@dataclass(frozen=True)
class Hopper(TensorCoreGemm):
    """Each SM takes blocks in turn, over one of `parts` splits of K, through a pipeline of `stages`.

    With two work-groups `resident` on an SM, one's epilogue runs beside the other's main loop.
    A convolution's stage may hold several `taps` of rhs, which share the block's lhs and a `halo` of further rows.
    """

    name = "hopper"
    stages: int
    parts: int = 1
    resident: int = 1
    taps: int = 1
    halo: int = 0

    @property
    def stage_bytes(self) -> int:
        return (self.block_m + self.halo + self.taps * self.block_n) * STEP_BYTES

    @property
    def shared_bytes(self) -> int:
        return self.stages * self.stage_bytes + OTHER_SHARED_BYTES

    @classmethod
    def filling_shared_memory(
        cls, block_m: int, block_n: int, parts: int = 1, resident: int = 1, boxes: ImplicitGemm | None = None
    ) -> Self:
        room = (HOPPER_SHARED_BYTES + _RESERVED_BYTES) // resident - _RESERVED_BYTES - OTHER_SHARED_BYTES
        tile = cls(block_m, block_n, 0, parts, resident, *((boxes.taps, boxes.halo) if boxes else ()))
        return replace(tile, stages=min(room // tile.stage_bytes, 16))

    @property
    def _moved_registers(self) -> tuple[int, int] | None:
        """Smaller blocks have enough without, and so can be steps of a persistent kernel."""
        is_large = self.resident == 1 and (self.block_m > 128 or self.block_m * self.block_n > 128 * 192)
        return _MOVED_REGISTERS[self.block_m] if is_large else None

    @property
    def _spare_registers(self) -> int:
        """A thread's, beside its sums. Each quarter of an SM has 512 for each lane, and gives them out in eights."""
        if moved := self._moved_registers:
            return moved[0] - self.block_n // 2
        warps = ceil_div((self.block_m // 16 + 1) * self.resident, 4)
        return min(512 // warps // 8 * 8, 255) - self.block_n // 2

    @property
    def _is_pipelined(self) -> bool:
        """A stage with a halo takes too long to fill for one other stage to cover it."""
        return self.stages >= (3 if self.halo else 2)

    @property
    def _can_reside(self) -> bool:
        return self._is_pipelined and self._spare_registers >= _OTHER_REGISTERS

    def _can_split(self, problem: Contraction, dtype: DType, device: DeviceInfo) -> bool:
        is_filled = filled_parts(self._steps(problem, dtype), self.parts) == self.parts
        return self._is_pipelined and is_filled and self.blocks(problem) * self.parts <= 2 * device.compute_units

    @property
    def _vectors_at_once(self) -> int:
        """Those of the epilogue whose loads are in flight together."""
        return max((self._spare_registers - 20) // 5, 1)

    @classmethod
    def for_gemm(cls, problem: Contraction, dtypes: tuple[DType, DType], device: DeviceInfo) -> list[Self]:
        boxes, rhs = ImplicitGemm.of(problem), _rhs_in_place(problem, dtypes[1])
        found = []
        for rows, columns in _BLOCKS + _TALL_BLOCKS * bool(boxes):
            if rhs and rhs.is_transposed and columns % 64:
                continue
            for form in [boxes, with_halo] if boxes and (with_halo := boxes.with_halo(rows)) else [boxes]:
                found += [cls.filling_shared_memory(rows, columns, parts, boxes=form) for parts in tensor_cores.PARTS]
                found.append(cls.filling_shared_memory(rows, columns, resident=2, boxes=form))
        legal = [
            tile
            for tile in found
            if (tile._can_reside if tile.parts == 1 else tile._can_split(problem, dtypes[0], device))
        ]
        return sorted(legal, key=lambda tile: tile._cycles(problem, tile._steps(problem, dtypes[0]), device))

    def _boxes(self, problem: Contraction) -> ImplicitGemm | None:
        return ImplicitGemm.of(problem, self.halo)

    def _steps(self, problem: Contraction, dtype: DType) -> int:
        boxes = self._boxes(problem)
        return boxes.steps if boxes else ceil_div(problem.k.size * dtype.itemsize, STEP_BYTES)

    def blocks_m(self, problem: Contraction) -> int:
        boxes = self._boxes(problem)
        return boxes.blocks(self.block_m) if boxes else super().blocks_m(problem)

    def _cycles(self, problem: Contraction, steps: int, device: DeviceInfo) -> float:
        """A model of the busiest SM, fitted to whole models. The SMs that are `busy` share the L2 cache."""
        area, blocks = self.block_m * self.block_n, self.blocks(problem) * self.parts
        rows, columns = min(self.block_m, problem.m.size), min(self.block_n, problem.n.size)
        waves = ceil_div(blocks, device.compute_units)
        turns, busy = ceil_div(waves, self.resident), blocks / waves / device.compute_units
        left, right = rows + self.halo, columns * self.taps
        fetched = (left + right) * STEP_BYTES
        # Weights were measured to cost the cache half as much as the rows of lhs.
        step = max(self.taps * area / 32 + fetched / 300, fetched / 52, busy * (4.3 * left + 2.3 * right), 160)
        main_loop = ceil_div(steps, self.parts) * max(waves * step, turns * _LOAD_CYCLES / self.stages)
        stores = busy * area * (4 if self.parts > 1 else problem.stores[0].tensor.dtype.itemsize) / 16
        # Only this part of an epilogue runs beside another work-group's main loop.
        latency = 300 + 13 * self.block_n + 1000 * self._load_rounds(problem)
        start = 1000 * (self.resident - 1) + 600 * (self.block_m > 192) + (self.taps - 1) * fetched / self.taps / 52
        split = tensor_cores.split_cycles(problem, self.parts, device)
        if self._fixes_up(problem, device):
            split, stores = fixup.cycles(rows, self.block_n, self.parts), stores / 2 / self.parts
        return start + main_loop + waves * stores + turns * latency + split

    def _load_rounds(self, problem: Contraction) -> int:
        """How often a block's epilogue waits for a residual, taking a thread's two rows as vectors of eight."""
        if self.parts > 1 or not epilogue.tiles_read(problem.stores, problem.batch, problem.m, problem.n):
            return 0
        return 2 * ceil_div(self.block_n // 32, self._vectors_at_once)

    def _fixes_up(self, problem: Contraction, device: DeviceInfo) -> bool:
        return fixup.suits(problem.typically(self.blocks(problem)), self.block_n, self.parts, device)

    def _deferred(self, problem: Contraction, steps: int, lanes: int, device: DeviceInfo) -> epilogue.Deferred:
        has_next_block = problem.typically(self.blocks(problem)) > device.compute_units
        if not (self._moved_registers and self.parts == 1 and has_next_block and is_fixed(steps)):
            return epilogue.Deferred()
        return epilogue.Deferred.fitting(self.block_n, lanes, self.block_m // 64, self._spare_registers, steps)

    def serves(self, computation: Contraction, device: DeviceInfo) -> bool:
        return split_k.can_split(computation, self.parts)

    def launches(self, computation: Contraction, stage: Stage) -> list[Launch]:
        dtypes = tensor_cores.operand_dtypes(computation)
        assert dtypes
        boxes = self._boxes(computation)
        problem = integers.without_zero_points(boxes.staged(stage) if boxes else computation, stage)
        fixes_up = self._fixes_up(computation, stage.device)
        split = split_k.split_sum(problem, 1 if fixes_up else self.parts, stage)
        batch, m, n, stores = problem.batch, problem.m, problem.n, split.stores
        if boxes:
            problem, lhs = boxes.mapped(problem, self.block_m)
            m, stores = boxes.in_box_order(stores, self.block_m)
        else:
            lhs = tensor_maps.of_matrices(staged_lhs(problem, dtypes[0], stage), self.block_m)
        k = problem.k
        given = None if problem.patches else _in_place(problem.rhs, dtypes[1], n, k)
        given = None if given and given.is_transposed and self.block_n % 64 else given
        # Shuffled rows give the epilogue wider stores. All of a weight's readers can take them unshuffled.
        lanes = 2 if stage.is_unpacked(problem.rhs) else tensor_cores.result_lanes(stores, n, self.block_n)
        lanes = problem.panel_width // 4 if problem.panel_width else lanes
        right = _staged("rhs", problem.rhs, given, FragmentRows(batch, n, k, dtypes[1], lanes), stage)
        lanes = 2 if right is given else lanes
        groups = min(int(self.blocks(computation)) * self.parts, self.resident * stage.device.compute_units)
        builder = stage.builder()
        builder.require(HOPPER)
        band = tensor_cores.band(computation.typically(self.blocks_m(computation)), self.block_m)
        rhs = tensor_maps.of_matrices(right, self.block_n)
        rhs = replace(rhs, is_streamed=_streams_rhs(computation, dtypes[0], band * self.block_m))
        sides = [lhs.template_values("lhs", builder), rhs.template_values("rhs", builder)]
        results = Access((split.part, batch, m, n), n, lanes, {m: self.block_m, n: self.block_n})
        finishing = epilogue.hooked(stores, results, builder)
        builder.compute(replace(problem, m=m), Arithmetic(problem.lhs.kind), lanes)
        step = STEP_BYTES // dtypes[0].itemsize
        maps = Tensor("descriptors", (groups, 256), DType.U8, const=stores[0].tensor.const)
        values = {
            **finishing,
            "at_once": self._vectors_at_once,
            "backwards": _goes_backwards(computation),
            "band": band,
            "deferred": self._deferred(computation, self._steps(computation, dtypes[0]), lanes, stage.device),
            "fixup": self._fixup_values(computation, builder) if fixes_up else None,
            "registers": self._moved_registers,
            "tile": self,
            "sides": sides,
            "maps": builder.written(maps),
            "types": tensor_cores.instruction_types(dtypes),
            "step": step,
            "part_steps": ceil_div(ceil_div(k.size, step * self.taps), self.parts),
            "taps": self.taps,
            "result_lanes": lanes,
        }
        items = 2 * self.block_m + (128 if self._moved_registers else 32)
        main = builder.launch("gemm/nvidia/hopper", stage.entry, [groups], items, **values)
        return [replace(main, ptx_target="sm_90a", is_grid_stride=True), *split.launches]

    def _fixup_values(self, problem: Contraction, builder: LaunchBuilder) -> dict[str, object]:
        rows = self.blocks(problem) * self.block_m
        return fixup.template_values(problem, rows, self.block_n, self.parts, self._spare_registers, builder)


def _streams_rhs(problem: Contraction, dtype: DType, band_rows: int) -> bool:
    """Past a band of lhs that fits the L2 cache, and that it would push out."""
    m, n, k = (problem.typically(var.size) for var in (problem.m, problem.n, problem.k))
    return m > 256 and min(m, band_rows) * k * dtype.itemsize <= _CACHED_BYTES < n * k * dtype.itemsize


def _goes_backwards(problem: Contraction) -> bool:
    """Through a large lhs, whose last rows are still in the L2 cache from the kernel that wrote them."""
    m, k = problem.typically(problem.m.size), problem.typically(problem.k.size)
    return not problem.patches and k > problem.typically(problem.n.size) and m * k >= _LARGE_LHS


def staged_lhs(problem: Contraction, dtype: DType, stage: Stage, may_be_transposed: bool = True) -> Matrices:
    given = _in_place(problem.lhs, dtype, problem.m, problem.k)
    given = None if given and given.is_transposed and not may_be_transposed else given
    return _staged("lhs", problem.lhs, given, FragmentRows(problem.batch, problem.m, problem.k, dtype), stage)


def _staged(name: str, operand: Expr, given: Matrices | None, layout: FragmentRows, stage: Stage) -> Matrices:
    staged = stage.operand(name, operand, Need(layout, bool(given), packs_constants=name == "rhs"))
    return given if given and staged.way is Way.IN_PLACE else tensor_cores.as_stored(staged.load, layout.batch)


def _in_place(operand: Expr, dtype: DType, kept: Var, k: Var) -> Matrices | None:
    """wgmma takes an MN-major operand only in 16-bit floats."""
    matrices = tensor_cores.in_place(operand, dtype, kept, k)
    return matrices if matrices and (dtype.is_float or not matrices.is_transposed) else None


def _rhs_in_place(problem: Contraction, dtype: DType) -> Matrices | None:
    """None for a constant, which staging packs."""
    return (
        None if problem.patches or expr.is_const(problem.rhs) else _in_place(problem.rhs, dtype, problem.n, problem.k)
    )
