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

    @property
    def is_cpu(self) -> bool:
        return self.kind is DeviceKind.CPU
