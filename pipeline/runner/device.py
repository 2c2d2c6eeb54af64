"""One OpenCL device that has passed a trial: its description, its queue and its built kernels."""

import mmap
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

import numpy as np
import pyopencl as cl

from ..core.device import DeviceInfo, DeviceKind
from ..core.errors import DeviceError
from .environment import cache_folder

_BUILDS_KEPT = 256
_HUGE_PAGE = 2**21

# A device can be listed and still fail every build. The compiler also knows the CPU's real vectors.
_TRIAL = """
__kernel void trial(__global int *facts) {
#if defined(__AVX512F__)
  facts[0] = 16, facts[1] = 32;
#elif defined(__AVX__)
  facts[0] = 8, facts[1] = 16;
#elif defined(__aarch64__)
  facts[0] = 4, facts[1] = 32;
#else
  facts[0] = 0, facts[1] = 16;
#endif
}
"""


@contextmanager
def driver_errors() -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        raise DeviceError(str(error).strip()) from error


def is_cpu(handle: cl.Device) -> bool:
    # A simulator claims every type, and the GPU strategies are the ones worth simulating.
    return bool(handle.type & cl.device_type.CPU) and not handle.type & cl.device_type.GPU


class Device:
    """Raises DeviceError if the device cannot build and run a kernel."""

    def __init__(self, handle: cl.Device) -> None:
        self.handle = handle
        if "PoCL 3.0" in handle.platform.version and not shutil.which("ld"):
            raise DeviceError("this PoCL needs the system's linker, ld (install binutils)")
        with driver_errors():
            self.context = cl.Context([handle])
            self.queue = cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
            self.build = lru_cache(_BUILDS_KEPT)(self._build)
            self.info = self._describe(*self._trial())

    def _build(self, source: str) -> cl.Program:
        with driver_errors(), warnings.catch_warnings():
            # NVIDIA's log is never empty.
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program = cl.Program(self.context, source)
            program.build(["-w"], cache_dir=str(cache_folder() / "builds"))
            return program

    def allocate(self, size: int) -> cl.Buffer:
        if not (is_cpu(self.handle) and size >= _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE")):
            return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)
        # A driver's own memory has small pages, whose translation slows strided and streaming access.
        memory = mmap.mmap(-1, size + 2 * _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
        with suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        pages = np.frombuffer(memory, np.uint8)
        start = -pages.ctypes.data % _HUGE_PAGE
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
        return cl.Buffer(self.context, flags, hostbuf=pages[start : start + size])

    def _trial(self) -> tuple[int, int]:
        facts = np.zeros(2, np.int32)
        buffer = cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=facts)
        kernel = cl.Kernel(self.build(_TRIAL), "trial")
        kernel.set_arg(0, buffer)
        cl.enqueue_nd_range_kernel(self.queue, kernel, (1,), (1,))
        cl.enqueue_copy(self.queue, facts, buffer)
        if facts[1] not in (16, 32):
            raise DeviceError("a trial kernel built, but gave a wrong result")
        return int(facts[0]), int(facts[1])

    def _describe(self, lanes: int, registers: int) -> DeviceInfo:
        handle = self.handle
        reported = handle.native_vector_width_float
        lanes = lanes or (reported if reported in (8, 16) else 4)
        return DeviceInfo(
            name=handle.name.strip(),
            platform=handle.platform.name.strip(),
            driver=handle.driver_version.strip(),
            kind=DeviceKind.CPU if is_cpu(handle) else DeviceKind.GPU,
            compute_units=handle.max_compute_units,
            max_work_group=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
            local_bytes=handle.local_mem_size,
            memory_bytes=handle.global_mem_size,
            max_buffer_bytes=handle.max_mem_alloc_size,
            vector_lanes=lanes,
            vector_registers=32 if lanes == 16 else registers,
            inline_ptx=handle.platform.name == "NVIDIA CUDA",
        )
