"""The ways to compute a fused group. Each owns a main loop: one template in kernels/."""

from ...core.computation import Computation
from ...core.device import DeviceInfo
from .base import Strategy
from .cpu_blocks import CpuBlocks
from .elementwise import Elementwise
from .few_rows import RowDots, RowSums
from .gpu_tiles import GpuTiles
from .portable_tile import PortableTile

__all__ = ["STRATEGIES", "Strategy", "candidates"]

STRATEGIES: tuple[type[Strategy], ...] = (Elementwise, PortableTile, RowDots, RowSums, CpuBlocks, GpuTiles)
"""Where several serve a group, the earlier is expected to be faster."""


def candidates(computation: Computation, device: DeviceInfo) -> list[Strategy]:
    """Every legal strategy and setting, the most promising first."""
    if PortableTile.is_required(computation):
        return [*PortableTile.candidates(computation, device)]
    return [found for strategy in STRATEGIES for found in strategy.candidates(computation, device)]
