"""The ways to compute a fused group. Each owns a main loop: one template in kernels/."""

from ...core.device import DeviceInfo
from ...core.errors import Code, Refusal, Unsupported
from ...ir.computation import Computation, Contraction, Map, Rows, Window
from ...ir.expr import is_const
from ..staging.convolution import group_channels
from .base import Strategy
from .gemm.cpu_blocks import CpuBlocks
from .gemm.gemv import RowDots, RowSums
from .gemm.gpu_tiles import GpuTiles
from .gemm.portable_tile import PortableTile
from .map.elementwise import Elementwise
from .map.transposing import Transposing

__all__ = ["Strategy", "candidates", "check_request", "strategies_of"]


def strategies_of(form: type[Computation], with_matrix_units: bool = True) -> tuple[type[Strategy], ...]:
    """The earlier is expected to be faster. The rarer ones are imported on demand, for a faster start."""
    if form is Map:
        return Transposing, Elementwise
    if form is Contraction:
        if not with_matrix_units:
            return PortableTile, RowDots, RowSums, CpuBlocks, GpuTiles
        from .gemm.nvidia.hopper import Hopper
        from .gemm.nvidia.mma import Mma

        return PortableTile, RowDots, RowSums, Hopper, Mma, CpuBlocks, GpuTiles
    if form is Rows:
        from .reduce.rows import AcrossRows, AlongRows

        return AlongRows, AcrossRows
    if form is Window:
        from .window.windows import Windows

        return (Windows,)
    from .attention.cpu_attention import CpuAttention
    from .attention.gpu_attention import GpuAttention
    from .attention.nvidia.mma_attention import MmaAttention

    return MmaAttention, CpuAttention, GpuAttention


def _suits_tensor_cores(problem: Contraction) -> bool:
    """A long, mostly empty tile keeps up with memory, where a few-row kernel runs out of arithmetic."""
    few, many = sorted((problem.m.size, problem.n.size))
    return many >= 64 and (few > 2 or bool(problem.quantized and is_const(problem.rhs)))


def _has_many_short_windows(problem: Contraction) -> bool:
    """A few-row kernel would spend its time finding the terms, which a tile's columns share."""
    return bool(problem.patches) and problem.m.size > 8 and (problem.n.size > 3 or group_channels(problem) < 8)


def check_request(computation: Computation) -> None:
    """Refuses a strategy that the workload names, and that serves its product on no device."""
    if isinstance(computation, Contraction) and computation.strategy:
        for strategy in strategies_of(Contraction):
            if strategy.name == computation.strategy and (objection := strategy.objection(computation)):
                raise Refusal(Code.SETTING, f"{strategy.name} {objection}", "settings", "strategy")


def candidates(computation: Computation, device: DeviceInfo) -> list[Strategy]:
    """Every legal strategy and setting, the most promising first."""
    if PortableTile.is_required(computation):
        return [*PortableTile.candidates(computation, device)]
    check_request(computation)
    asked = computation.strategy if isinstance(computation, Contraction) else None
    serving = strategies_of(type(computation), bool(device.matrix_units))
    able = [each for each in serving if each.runs_on(device) and asked in (None, each.name)]
    if not able:
        raise Unsupported(f"{device.name} cannot run the strategy {asked}")
    found = [settings for strategy in able for settings in strategy.candidates(computation, device)]
    if not found:
        raise Unsupported(f"no strategy serves this group on {device.name}")
    if isinstance(computation, Contraction) and _has_many_short_windows(computation):
        found.sort(key=lambda strategy: isinstance(strategy, RowDots | RowSums))
    if isinstance(computation, Contraction) and _suits_tensor_cores(computation):
        found.sort(key=lambda strategy: not strategy.rounds_operands)
    return found
