"""A device as the generator sees it: capabilities, and no driver behind them."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from . import capabilities
from .capabilities import Capability
from .vendors import vendor_of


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
    """The widest way to multiply narrow integers that passed a trial; see generator/emit/dots.py."""
    matrix_units: tuple[str, ...] = ()
    """The tensor-core strategies that passed a trial."""
    image_limits: tuple[int, int] | None = None
    """The most pixels across and down. None without images."""
    image_pitch: int | None = None
    """An image over a buffer needs rows of a multiple of this many pixels. None if there are no such images."""
    has_int64: bool = True
    """The embedded profile makes `long` optional."""
    has_f16: bool = False
    """It lists cl_khr_fp16."""
    sub_group_size: int = 1
    """The work items that run in step: a warp or a wave. 1 if that is not known."""
    item_registers: int = 128
    """The 32-bit registers that a GPU's work item may use before it spills."""

    @cached_property
    def capabilities(self) -> frozenset[str]:
        flags = {
            capabilities.CPU: self.is_cpu,
            capabilities.INT64: self.has_int64,
            capabilities.F16: self.has_f16,
            capabilities.IMAGES: self.image_limits,
            capabilities.IMAGE_OVER_BUFFER: self.image_pitch,
            capabilities.PTX: self.inline_ptx,
        }
        flagged = (capability.name for capability, is_set in flags.items() if is_set)
        return capabilities.with_implied({*flagged, *self.matrix_units, self.integer_dot})

    def has(self, capability: Capability) -> bool:
        return capability.name in self.capabilities

    @property
    def is_cpu(self) -> bool:
        return self.kind is DeviceKind.CPU


def completed(facts: dict[str, Any], vendor: str = "") -> DeviceInfo:
    """With what its maker tells about a GPU, wherever `facts` are silent."""
    is_mobile = facts["kind"] == DeviceKind.GPU and vendor_of(vendor, facts["name"], facts["platform"]).is_mobile
    usual: dict[str, Any] = {"is_mobile": is_mobile}
    if facts.get("inline_ptx"):
        usual |= {"sub_group_size": 32, "item_registers": 255}
    elif facts.get("is_mobile", is_mobile):
        usual |= {"item_registers": 64}
    return DeviceInfo(**usual | facts)
