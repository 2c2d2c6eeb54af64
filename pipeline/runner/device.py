"""One OpenCL device that has passed a trial: its description, its queue and its built kernels."""

import mmap
import re
import shutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyopencl as cl

from ..core.device import DeviceInfo, DeviceKind
from ..core.dtypes import DType
from ..core.errors import DeviceError
from ..core.tensor import Image
from ..generator import dots, templates
from ..generator.dots import Dot
from ..generator.program import Launch
from .environment import build_folder

_BUILDS_KEPT = 16
"""Enough for the layers that a model repeats. Each takes over 1 MB, and the others come back from the disk."""
_HUGE_PAGE = 2**21
_IMAGE_PITCH = 256
"""pyopencl cannot ask for a device's alignment. That is a small power of two, and any multiple of it serves."""

_MOBILE_VENDORS = ("arm", "qualcomm", "imagination", "broadcom", "vivante")
_CHANNELS = {DType.F32: cl.channel_type.FLOAT, DType.F16: cl.channel_type.HALF_FLOAT}


@contextmanager
def driver_errors() -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        raise DeviceError(str(error).strip()) from error


def is_cpu(handle: cl.Device) -> bool:
    # A simulator claims every type, and the GPU strategies are the ones worth simulating.
    return bool(handle.type & cl.device_type.CPU) and not handle.type & cl.device_type.GPU


def is_simulator(handle: cl.Device) -> bool:
    return bool(handle.type & cl.device_type.CPU) and not is_cpu(handle)


class Device:
    """Raises DeviceError if the device cannot build and run a kernel."""

    def __init__(self, handle: cl.Device) -> None:
        self.handle = handle
        templates.keep_compiled_in(build_folder() / "templates")
        self.alone: Callable[[], AbstractContextManager[object]] = nullcontext
        """Entered around timed runs. Whoever shares the device among processes keeps the others out with it."""
        if "PoCL 3.0" in handle.platform.version and not shutil.which("ld"):
            raise DeviceError("this PoCL needs the system's linker, ld (install binutils)")
        with driver_errors():
            self.context = cl.Context([handle])
            self.queue = cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
            self.fast_queue = cl.CommandQueue(self.context)
            self.build = lru_cache(_BUILDS_KEPT)(self._build)
            self.info = self._describe(*self._trial(dots.worth_trying(handle.extensions.split())))
            if self.info.inline_ptx:
                from .matrix_trial import working_matrix_units

                self.info = replace(self.info, matrix_units=working_matrix_units(self))

    def _build(self, source: str) -> cl.Program:
        with driver_errors(), warnings.catch_warnings():
            # NVIDIA's log is never empty.
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program = cl.Program(self.context, source)
            program.build(["-w"], cache_dir=str(build_folder()))
            return program

    def kernel(self, launch: Launch) -> cl.Kernel:
        program = self.build(launch.source)
        with driver_errors(), warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            if launch.ptx_target:
                # NVIDIA's binary is PTX text. Its OpenCL compiler has no option for an architecture's own target.
                ptx = program.binaries[0].decode().rstrip("\0").replace("//@", "")
                retargeted = re.sub(r"\.target sm_\d+\w*", f".target {launch.ptx_target}", ptx)
                program = cl.Program(self.context, [self.handle], [retargeted.encode()])
                program.build()
            return cl.Kernel(program, launch.entry)

    def span_ms(self, enqueue: Callable[[cl.CommandQueue], object]) -> float:
        """Times work on the queue without profiling, where NVIDIA's launches cost half as much.

        The clock starts before the first launch is issued, and stops after the last has ended.
        """
        start = cl.enqueue_marker(self.queue)
        self.queue.finish()
        enqueue(self.fast_queue)
        self.fast_queue.finish()
        end = cl.enqueue_marker(self.queue)
        self.queue.finish()
        return (end.profile.end - start.profile.end) * 1e-6

    def allocate(self, size: int) -> cl.Buffer:
        if not (is_cpu(self.handle) and size >= _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE")):
            return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)
        # A driver's own memory has small pages, whose translation slows strided and streaming access.
        memory = mmap.mmap(-1, size + 2 * _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
        pages = np.frombuffer(memory, np.uint8)
        start = -pages.ctypes.data % _HUGE_PAGE
        with suppress(OSError):
            # Not for the last part, which would take a whole huge page.
            memory.madvise(mmap.MADV_HUGEPAGE, start, size - size % _HUGE_PAGE)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
        return cl.Buffer(self.context, flags, hostbuf=pages[start : start + size])

    def image(self, image: Image, over: cl.Buffer | None) -> cl.Image:
        form = cl.ImageFormat(cl.channel_order.RGBA, _CHANNELS[image.dtype])
        height, width, _ = image.shape
        # pyopencl's create_image refuses a buffer under a 2D image.
        described = cl.ImageDescriptor()
        described.image_type, described.shape = cl.mem_object_type.IMAGE2D, (width, height, 1)
        described.pitches, described.num_mip_levels, described.num_samples = (0, 0), 0, 0
        described.buffer = over
        return cl.Image(self.context, cl.mem_flags.READ_WRITE, form, desc=described)

    def _trial(self, candidates: Sequence[Dot]) -> tuple[int, int, str]:
        """A device can be listed and still fail every build. Returns its lanes, registers and integer dot."""
        try:
            kernel = cl.Kernel(self.build(dots.trial_source(candidates)), "trial")
        except (DeviceError, cl.Error):
            if not candidates:
                raise
            return self._trial(())
        facts = np.array([*dots.TRIAL_WORDS, 0, 0], np.uint32)
        buffer = cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=facts)
        kernel.set_arg(0, buffer)
        cl.enqueue_nd_range_kernel(self.queue, kernel, (1,), (1,))
        cl.enqueue_copy(self.queue, facts, buffer)
        result, number, lanes, registers = facts.tolist()
        if registers not in (16, 32):
            raise DeviceError("a trial kernel built, but gave a wrong result")
        works = number and result == dots.trial_result(candidates[number - 1])
        return lanes, registers, candidates[number - 1].name if works else "portable"

    def _describe(self, lanes: int, registers: int, integer_dot: str) -> DeviceInfo:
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
            is_mobile=not is_cpu(handle) and handle.vendor.lower().startswith(_MOBILE_VENDORS),
            integer_dot=integer_dot,
            image_limits=(handle.image2d_max_width, handle.image2d_max_height) if handle.image_support else None,
            image_pitch=_IMAGE_PITCH if "cl_khr_image2d_from_buffer" in handle.extensions.split() else None,
        )
