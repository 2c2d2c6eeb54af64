"""Lists the OpenCL devices, and picks the best one that works."""

import os
from dataclasses import dataclass
from functools import cache, cached_property

import pyopencl as cl

from ..core.errors import DeviceError, NoDeviceError
from .device import Device, is_cpu, is_simulator

_ADVICE = """\
Install an OpenCL driver: the GPU's own, or PoCL for the CPU.
  Debian, Ubuntu:  sudo apt-get install pocl-opencl-icd
  Fedora:          sudo dnf install pocl
  conda:           conda install -c conda-forge pocl"""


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
        return "cpu" if is_cpu(self.handle) else "gpu"

    @cached_property
    def opened(self) -> Device | DeviceError:
        try:
            return Device(self.handle)
        except DeviceError as error:
            return error

    @property
    def fault(self) -> str | None:
        """The line of the driver's message that says why it does not work."""
        if isinstance(self.opened, Device):
            return None
        lines = str(self.opened).splitlines()
        return next((line.strip() for line in lines if "error:" in line), lines[0])

    def matches(self, wanted: str) -> bool:
        if wanted.isdecimal() and int(wanted[:9]) < len(listed()):
            return int(wanted) == self.index
        if wanted in ("cpu", "gpu"):
            return wanted == self.kind
        # A longer number is a model's, as in 4090.
        is_index = wanted.isdecimal() and len(wanted) < 3
        return not is_index and (wanted in self.name.lower() or wanted in self.platform.lower())

    def __str__(self) -> str:
        return f"{self.index}: {self.name} ({self.platform})"


@cache
def listed() -> tuple[Listed, ...]:
    handles: list[cl.Device] = []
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


def select(wanted: str | int | None = None) -> Device:
    """`wanted` is an index, cpu, gpu or part of a name; by default ACLRUN_DEVICE, or else any."""
    text = (os.environ.get("ACLRUN_DEVICE", "") if wanted is None else str(wanted)).strip()
    matching = [entry for entry in listed() if entry.matches(text.lower())]
    for entry in sorted(matching, key=_rank):
        if isinstance(entry.opened, Device):
            return entry.opened
    if listed() and not matching:
        known = "".join(f"\n  {entry}" for entry in listed())
        raise NoDeviceError(f"no OpenCL device matches '{text}'. The devices are:{known}")
    faults = "".join(f"  {entry} does not work: {entry.fault}\n" for entry in matching)
    hidden = "\nOCL_ICD_VENDORS is set, which hides the embedded PoCL." * ("OCL_ICD_VENDORS" in os.environ)
    raise NoDeviceError(f"no usable OpenCL device.\n{faults}{_ADVICE}{hidden}")


def _rank(entry: Listed) -> tuple[bool, bool, int]:
    return is_simulator(entry.handle), entry.kind == "cpu", -entry.handle.max_compute_units
