"""Lists the OpenCL devices, and picks the best one that works."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import pyopencl as cl

from ..core.errors import DeviceError, NoDeviceError
from . import environment, ranking
from .device import Device

_ADVICE = """\
Install an OpenCL driver: the GPU's own, or PoCL for the CPU.
  Debian, Ubuntu:  sudo apt-get install pocl-opencl-icd
  Fedora:          sudo dnf install pocl
  conda:           conda install -c conda-forge pocl"""

_ruled_out: dict[int, str] = {}
_selecting = threading.Lock()


@dataclass(frozen=True)
class Listed:
    """A device as its driver lists it, whether or not it works."""

    index: int
    handle: cl.Device

    @property
    def name(self) -> str:
        return self.handle.name.strip()

    @property
    def platform(self) -> str:
        return self.handle.platform.name.strip()

    @property
    def kind(self) -> str:
        return ranking.kind_of(self.handle)

    @cached_property
    def opened(self) -> Device | DeviceError:
        if self.index in _ruled_out:
            return DeviceError(_ruled_out[self.index])
        try:
            return Device(self.handle)
        except DeviceError as error:
            return error

    @property
    def fault(self) -> str | None:
        return None if isinstance(self.opened, Device) else self.opened.reason

    def matches(self, wanted: str) -> bool:
        if wanted.isdecimal() and int(wanted[:9]) < len(listed()):
            return int(wanted) == self.index
        if wanted in ("cpu", "gpu", "accelerator"):
            return wanted == self.kind
        # A longer number is a model's, as in 4090.
        is_index = wanted.isdecimal() and len(wanted) < 3
        return not is_index and (wanted in self.name.lower() or wanted in self.platform.lower())

    def __str__(self) -> str:
        return f"{self.index}: {self.name} ({self.platform})"


@cache
def listed() -> tuple[Listed, ...]:
    handles: list[cl.Device] = []
    environment.note_driver_loaded()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return ()
    for platform in platforms:
        try:
            handles += platform.get_devices()
        except cl.Error:
            continue
    return tuple(Listed(index, handle) for index, handle in enumerate(handles))


def rule_out(faults: Mapping[int, str]) -> None:
    """By index: devices that another process found it fatal to try."""
    _ruled_out.update(faults)


def select(wanted: str | int | None = None) -> Device:
    """`wanted` is an index, cpu, gpu or part of a name; by default ACLRUN_DEVICE, or else any."""
    environment.refuse_after_fork()
    text = environment.wanted_device(wanted)
    with _selecting:
        matching = [entry for entry in listed() if entry.matches(text.lower())]
        for entry in sorted(matching, key=lambda entry: ranking.rank(entry.handle)):
            if isinstance(entry.opened, Device):
                return entry.opened
    if listed() and not matching:
        known = "".join(f"\n  {entry}" for entry in listed())
        raise NoDeviceError(f"no OpenCL device matches '{text}'. The devices are:{known}")
    faults = "".join(f"  {entry} does not work: {entry.fault}\n" for entry in matching)
    hidden = "\nOCL_ICD_VENDORS is set, which hides the embedded PoCL." * ("OCL_ICD_VENDORS" in os.environ)
    raise NoDeviceError(f"no usable OpenCL device.\n{faults}{_ADVICE}{hidden}")
