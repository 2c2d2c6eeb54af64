"""What kind of device each is, and which is likely to be the fastest."""

import pyopencl as cl

from ..core.vendors import vendor_of

_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swiftshader", "microsoft basic render")


def is_cpu(handle: cl.Device) -> bool:
    # A simulator claims every type, and the GPU strategies are the ones worth simulating.
    return bool(handle.type & cl.device_type.CPU) and not handle.type & cl.device_type.GPU


def is_simulator(handle: cl.Device) -> bool:
    return bool(handle.type & cl.device_type.CPU) and not is_cpu(handle)


def kind_of(handle: cl.Device) -> str:
    """An accelerator may be anything, such as Intel's FPGA emulator."""
    return "cpu" if is_cpu(handle) else "gpu" if handle.type & cl.device_type.GPU else "accelerator"


def shares_host_memory(handle: cl.Device) -> bool:
    try:
        return bool(handle.type & cl.device_type.CPU or handle.host_unified_memory)
    except cl.Error:
        # OpenCL 2.0 deprecated the query. Counting the memory twice is the safer mistake.
        return True


def rank(handle: cl.Device) -> tuple[int, float]:
    """Lower is better: discrete GPUs, integrated ones, CPUs, software renderers, accelerators, simulators."""
    if is_simulator(handle):
        return 5, 0
    if any(name in handle.name.lower() for name in _SOFTWARE_RENDERERS):
        return 3, 0
    if kind_of(handle) != "gpu":
        # Every CPU driver has the same cores, however it counts them.
        return (2 if is_cpu(handle) else 4), 0
    lanes = vendor_of(handle.vendor, handle.name).lanes_per_unit
    return int(shares_host_memory(handle)), -lanes * handle.max_compute_units * max(handle.max_clock_frequency, 1)
