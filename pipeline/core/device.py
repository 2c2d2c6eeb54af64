"""A device as the generator sees it: capabilities, and no driver behind them."""

from dataclasses import dataclass
from enum import StrEnum


class DeviceKind(StrEnum):
    CPU = "cpu"
    GPU = "gpu"


@dataclass(frozen=True)
class DeviceInfo:
    """Generation depends on this alone, so it can be tested for a device that is not attached."""

    name: str
    platform: str
    driver: str
    kind: DeviceKind
    compute_units: int
    max_work_group: int
    local_bytes: int
    memory_bytes: int
    max_buffer_bytes: int
    vector_lanes: int = 4
    """Floats in one of a CPU's vector registers."""
    vector_registers: int = 16
    inline_ptx: bool = False
    is_mobile: bool = False
    """A GPU whose local memory is no faster than its caches."""
    integer_dot: str = "portable"
    """The widest way to multiply narrow integers that passed a trial; see generator/dots.py."""
    matrix_units: tuple[str, ...] = ()
    """The tensor-core strategies that passed a trial."""
    image_limits: tuple[int, int] | None = None
    """The most pixels across and down. None without images."""
    image_pitch: int | None = None
    """An image over a buffer needs rows of a multiple of this many pixels. None if there are no such images."""
    has_int64: bool = True
    """The embedded profile makes `long` optional."""

    @property
    def is_cpu(self) -> bool:
        return self.kind is DeviceKind.CPU
