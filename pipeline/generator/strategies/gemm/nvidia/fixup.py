"""Split-K's fix-up: a wgmma GEMM adds up its partial sums itself, which saves a second launch."""

from .....core.device import DeviceInfo
from .....ir.computation import Contraction
from .....ir.dtypes import DType
from .....ir.tensor import Tensor, Workspace
from ....emit.source import LaunchBuilder

_WARP_ROWS = 16
_MOST_COLUMNS = 512
"""Those of all parts, which one warp reads. A second launch spreads more over the whole card."""
_HANDOVER_CYCLES = 4000
_PART_CYCLES = 1000
_OTHER_REGISTERS = 48


def suits(blocks: int, block_n: int, parts: int, device: DeviceInfo) -> bool:
    """All parts of a block should run at the same time."""
    return parts > 1 and parts * block_n <= _MOST_COLUMNS and blocks * parts <= device.compute_units


def cycles(rows: int, block_n: int, parts: int) -> float:
    """An SM stores its sums, but for the share that it adds up, and reads as many."""
    handover = max(_HANDOVER_CYCLES, parts * _PART_CYCLES)
    return handover + rows * block_n * (parts - 1) / parts / 4 + 2 * block_n * (parts - 1)


def template_values(
    problem: Contraction, rows: int, block_n: int, parts: int, spare_registers: int, builder: LaunchBuilder
) -> dict[str, object]:
    """`rows` are those of all blocks."""
    pieces, const = int(rows) // _WARP_ROWS, problem.stores[0].tensor.const
    partial = Tensor("partial sums", (pieces, parts, _WARP_ROWS * block_n), problem.lhs.kind.dtype, const=const)
    return {
        "partial": builder.written(partial),
        "arrivals": builder.pointer(Workspace("arrivals", (pieces,), DType.S32)),
        "at_once": max((spare_registers - _OTHER_REGISTERS) // (4 * (parts - 1)), 1),
    }
