"""f16 GEMM by quantized weights on Hopper. They are unpacked into registers, as wgmma's A, and TMA feeds lhs as B."""

from dataclasses import dataclass, replace
from typing import Self

from .....core.capabilities import HOPPER
from .....core.device import DeviceInfo
from .....ir.computation import Contraction, Precision
from .....ir.dtypes import DType
from .....ir.expr import Kind
from .....ir.planes import STEP
from .....ir.tensor import Tensor
from ....emit.dots import Arithmetic
from ....emit.hooks import Access
from ....program import Launch
from ....staging.kept_weights import has_panels
from ....staging.stage import Stage
from ....tiling import ceil_div, filled_parts
from ...base import Strategy
from .. import split_k
from ..panel_hooks import PanelHooks
from . import tensor_cores, tensor_maps
from .hopper import OTHER_SHARED_BYTES, staged_lhs
from .tensor_maps import STEP_BYTES

_STEP = STEP_BYTES // 2
_STAGES = 6
_BLOCKS = ((256, 128), (192, 128), (128, 128), (64, 256), (64, 128), (32, 256), (16, 256))
_WARPGROUP = 128
_CONSUMER_REGISTERS = {128: 232, 256: 104}
"""By `block_n`: a thread's share, once the producer has cut its own to 40."""
_MMA_ROWS, _JOINED_ROWS = 32, 64
"""Up to these, `panel_mma` is faster: by itself, and where it also saves launches."""
_UNPACKING_CYCLES = {128: 1100, 256: 1550}
"""By `block_n`: the least that a step takes, as measured."""


@dataclass(frozen=True)
class PanelWgmma(Strategy):
    """Each SM takes blocks of `block_m` x `block_n` results in turn, over one of `parts` splits of K."""

    name = "panel_wgmma"
    form = Contraction
    rounds_operands = True
    rounds_weights = True

    block_m: int
    block_n: int
    stages: int
    parts: int
    ahead: int = 4

    @property
    def shared_bytes(self) -> int:
        return self.stages * self.block_m * STEP_BYTES + OTHER_SHARED_BYTES

    @classmethod
    def runs_on(cls, device: DeviceInfo) -> bool:
        return device.has(HOPPER)

    @classmethod
    def rank(cls, computation: Contraction) -> int:
        return 3 if computation.m.size > _MMA_ROWS else 7

    @classmethod
    def is_faster(cls, computation: Contraction, device: DeviceInfo) -> bool:
        """Than the 8-bit tensor cores, which have a scale to apply after every step."""
        return cls.runs_on(device) and computation.m.size > _JOINED_ROWS and not cls.objection(computation)

    @classmethod
    def objection(cls, computation: Contraction) -> str | None:
        is_allowed = computation.narrow is DType.F16 and computation.precision is not Precision.F32
        if is_allowed and computation.codes and has_panels(computation):
            return None
        return f"takes f16 by one quantized const matrix, a precision below f32, and a K that is a multiple of {STEP}"

    @classmethod
    def candidates(cls, computation: Contraction, device: DeviceInfo) -> list[Self]:
        if cls.objection(computation):
            return []
        steps = ceil_div(computation.k.size, _STEP)
        found = (cls(rows, columns, _STAGES, parts) for rows, columns in _BLOCKS for parts in tensor_cores.PARTS)
        legal = (
            tile
            for tile in found
            if filled_parts(steps, tile.parts) == tile.parts
            and (tile.parts == 1 or tile._blocks(computation) <= 2 * device.compute_units)
        )
        return sorted(legal, key=lambda tile: tile._cycles(computation, steps, device))

    def _blocks(self, problem: Contraction) -> int:
        return ceil_div(problem.m.size, self.block_m) * ceil_div(problem.n.size, self.block_n) * self.parts

    def _cycles(self, problem: Contraction, steps: int, device: DeviceInfo) -> float:
        """A model of the busiest SM: a step waits for the tensor cores or for the unpacking."""
        area = self.block_m * self.block_n
        step = max(area / 22, _UNPACKING_CYCLES[self.block_n])
        each = ceil_div(steps, self.parts) * step + area / 8 + 600
        waves = ceil_div(self._blocks(problem), device.compute_units)
        return waves * each + tensor_cores.split_cycles(problem, self.parts, device)

    def serves(self, computation: Contraction, device: DeviceInfo) -> bool:
        return not self.objection(computation)

    def launches(self, computation: Contraction, stage: Stage) -> list[Launch]:
        batch, m, n = computation.batch, computation.m, computation.n
        lhs = tensor_maps.of_matrices(staged_lhs(computation, DType.F16, stage, may_be_transposed=False), self.block_m)
        split = split_k.split_sum(computation, self.parts, stage)
        builder = stage.builder()
        builder.require(HOPPER)
        hooks = PanelHooks(builder, stage, 2, self.block_m, self.block_n, words=(2, 4), steps=_STEP // STEP)
        results = Access((split.part, batch, m, n), n, 2, {m: self.block_m, n: self.block_n})
        builder.finish("finish", split.stores, results)
        builder.compute(computation, Arithmetic(Kind.FLOAT), 2)
        groups = min(int(self._blocks(computation)), stage.device.compute_units)
        maps = Tensor("descriptors", (groups, 256), DType.U8, const=split.stores[0].tensor.const)
        values = {
            "tile": self,
            "member": hooks.weights(0, computation),
            "sides": [lhs.template_values("lhs", builder)],
            "maps": builder.written(maps),
            "registers": (_CONSUMER_REGISTERS[self.block_n], 40),
            "band": tensor_cores.band(ceil_div(computation.typically(m.size), self.block_m), self.block_m),
            "step": _STEP,
            "part_steps": ceil_div(ceil_div(computation.k.size, _STEP), self.parts),
        }
        main = builder.launch("gemm/nvidia/panel_wgmma", stage.entry, [groups], 2 * self.block_n + _WARPGROUP, **values)
        return [replace(main, ptx_target="sm_90a", is_grid_stride=True), *split.launches]
