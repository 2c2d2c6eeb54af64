"""FlashAttention in f16 or bf16 on Hopper: wgmma fed by TMA, with one warpgroup's softmax under another's GEMMs."""

from dataclasses import dataclass, replace
from typing import Self

from .....core.capabilities import HOPPER, HOPPER_SHARED_BYTES
from .....core.device import DeviceInfo
from .....ir.computation import Attention
from .....ir.dtypes import NARROW_FLOATS, DType, either_of
from .....ir.tensor import Tensor
from ....emit.source import LaunchBuilder
from ....program import Launch, Way
from ....staging import operands
from ....staging.stage import Need, Stage
from ....tiling import ceil_div, round_up
from ...gemm.nvidia import tensor_cores, tensor_maps
from ...gemm.nvidia.hopper import OTHER_SHARED_BYTES
from ...gemm.nvidia.tensor_maps import STEP_BYTES
from ..online_softmax import BlockedAttention, Folded
from .mma_attention import CHUNK, FRAGMENT, copied_operand

_BOX = 64
"""The values of a row that one step of the swizzle holds."""
_WARPGROUP_ROWS = 64
_MOST_DEPTH = 256
_REGISTERS = {128: (232, 40), 192: (160, 32)}
"""By the block's rows: those of a consumer's thread, and of a producer's."""
_OTHER_REGISTERS = 32
_BLOCK_KEYS = (208, 176, 128, 112, 96, 80, 64, 32)
_MOST_STAGES = 8
_FEWEST_SCORES, _FEWEST_BLOCKS = 2**23, 64
"""With fewer, `mma_attention` starts sooner, and can split the keys."""


@dataclass(frozen=True)
class HopperAttention(BlockedAttention):
    """Blocks of k and v pass through `stages`, and those of q through `q_stages`. It never splits the keys."""

    name = "hopper_attention"
    rounds_operands = True
    stages: int
    q_stages: int
    pairs_up: bool = False
    takes_turns: bool = True

    @property
    def registers(self) -> tuple[int, int]:
        return _REGISTERS[self.block_rows]

    @classmethod
    def runs_on(cls, device: DeviceInfo) -> bool:
        return device.has(HOPPER)

    @classmethod
    def rank(cls, computation: Attention) -> int:
        """Few rows, and shallow heads, would leave most of a wgmma empty."""
        problem = Folded.of(computation)
        rows, batches = problem.row.size, problem.batch.size
        blocks = batches * ceil_div(rows, 2 * _WARPGROUP_ROWS)
        is_large = batches * rows * problem.key.size >= _FEWEST_SCORES and blocks >= _FEWEST_BLOCKS
        return -1 if is_large and rows > _WARPGROUP_ROWS and problem.column.size > _BOX // 2 else 1

    @classmethod
    def objection(cls, computation: Attention) -> str | None:
        if not computation.narrow:
            return f"takes {either_of(NARROW_FLOATS)} operands"
        return f"takes heads of up to {_MOST_DEPTH}" if _boxes(computation) * _BOX > _MOST_DEPTH else None

    @classmethod
    def candidates(cls, computation: Attention, device: DeviceInfo) -> list[Self]:
        if cls.objection(computation):
            return []
        problem = Folded.of(computation)
        tiles = (cls._filling_shared_memory(computation, rows, keys) for rows in _REGISTERS for keys in _BLOCK_KEYS)
        legal = [tile for tile in tiles if tile._fits(problem)]
        legal += [replace(tile, pairs_up=True) for tile in legal if computation.causal]
        return sorted(legal, key=lambda tile: tile._cycles(problem, device))

    @classmethod
    def _filling_shared_memory(cls, problem: Attention, rows: int, keys: int) -> Self:
        """A second block of q only where two of k and two of v still fit."""
        room = HOPPER_SHARED_BYTES - OTHER_SHARED_BYTES
        stage, q = _stage_bytes(problem, keys), _q_bytes(problem, rows)
        q_stages = 2 if room - 2 * q >= 4 * stage else 1
        return cls(rows, keys, 1, min((room - q_stages * q) // stage, _MOST_STAGES), q_stages)

    def _fits(self, problem: Folded) -> bool:
        # For each key a thread has half a score and a quarter of a register of weights, and may load a mask.
        quarters = 5 if problem.mask and operands.varies_with(problem.mask, problem.row) else 4 if problem.mask else 3
        held = round_up(problem.column.size, _BOX) // 2 + self.block_keys * quarters // 4
        return self.stages >= 4 and held + _OTHER_REGISTERS <= self.registers[0]

    def _units(self, problem: Folded) -> int:
        return problem.batch.size * ceil_div(ceil_div(problem.row.size, self.block_rows), 1 + self.pairs_up)

    def _cycles(self, problem: Folded, device: DeviceInfo) -> float:
        """A model of the busiest SM. A block of keys waits for the tensor cores, or for the softmax."""
        warpgroups, depth, columns = self.block_rows // _WARPGROUP_ROWS, problem.depth.size, problem.column.size
        products = self.block_keys * (round_up(depth, FRAGMENT) + round_up(columns, _BOX)) / 32
        softmax = 4 * self.block_keys + columns / 2 + 150
        # A softmax that is longer than the products needs a third warpgroup to hide it.
        alone = (products + softmax) * (1.45 if softmax > products else 1)
        step = max(warpgroups * max(products, softmax), alone) + 100
        keys = problem.key.size
        if problem.source.causal:
            # Pairs cost as much as their mean.
            keys -= (problem.source.query.size - self.block_rows) // 2 if self.pairs_up else 0
        block = max(ceil_div(keys, self.block_keys), 1) * step + 8 * columns + 1000
        return ceil_div(self._units(problem), device.compute_units) * (1 + self.pairs_up) * block

    def launches(self, computation: Attention, stage: Stage) -> list[Launch]:
        problem, builder, dtype = Folded.of(computation), stage.builder(), computation.narrow
        assert dtype
        builder.require(HOPPER)
        queries = copied_operand(self, problem, "q", builder, stage)
        sides = [self._side(problem, name, dtype, builder, stage) for name in "kv"]
        self.load_mask(builder, problem, 2)
        self.finish(builder, problem, 4, FRAGMENT, stage)
        groups = min(int(self._units(problem)), stage.device.compute_units)
        maps = Tensor("descriptors", (groups, 256), DType.U8, const=problem.stores[0].tensor.const)
        taken = self.stages * _stage_bytes(computation, self.block_keys)
        taken += self.q_stages * _q_bytes(computation, self.block_rows)
        values = self.template_values(problem) | {
            "band": 1,
            "queries": queries,
            "sides": sides,
            "maps": builder.written(maps),
            "columns": round_up(problem.column.size, _BOX),
            "shared_bytes": taken + OTHER_SHARED_BYTES,
            "step": _BOX,
            "types": tensor_cores.instruction_types((dtype, dtype)),
        }
        if computation.offset:
            # Later values may be NaN, and TMA reads zeros in their place.
            values["rows_end"] = "MAX(FILLED(as_int(load_offset(TENSORS))), 1)"
        items = 2 * self.block_rows + 2 * _WARPGROUP_ROWS
        main = builder.launch("attention/nvidia/hopper_attention", stage.entry, [groups], items, **values)
        return [replace(main, ptx_target="sm_90a", is_grid_stride=True)]

    def _side(
        self, problem: Folded, name: str, dtype: DType, builder: LaunchBuilder, stage: Stage
    ) -> dict[str, object]:
        operand, (key, along) = getattr(problem, name), problem.axes(name)
        given = tensor_cores.in_place(operand, dtype, key, along)
        given = None if given and given.is_transposed else given
        staged = stage.operand(name, operand, Need(problem.layout(name, dtype, CHUNK), bool(given)))
        matrices = given if given and staged.way is Way.IN_PLACE else tensor_cores.as_stored(staged.load, problem.batch)
        return tensor_maps.of_matrices(matrices, self.block_keys, fills_block=True).template_values(name, builder)


def _boxes(problem: Attention) -> int:
    return ceil_div(max(problem.depth.size, problem.width.size), _BOX)


def _stage_bytes(problem: Attention, keys: int) -> int:
    return _boxes(problem) * keys * STEP_BYTES


def _q_bytes(problem: Attention, rows: int) -> int:
    return ceil_div(problem.depth.size, _BOX) * rows * STEP_BYTES
