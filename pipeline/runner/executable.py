"""A Program made ready on a device: built kernels, allocated buffers, and ways to run and time them."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pyopencl as cl

from ..core.device import DeviceInfo
from ..core.dtypes import Array
from ..core.errors import Code, DeviceError, Refusal
from ..core.limits import describe_bytes
from ..core.tensor import Image, Tensor
from ..generator.own_kernel import OwnLaunch
from ..generator.program import Launch, Program
from ..workload.own_kernel import Literal
from . import own_kernel
from .device import Device, driver_errors, is_simulator

GUARD_BYTES = 2**14
"""Spare memory on each side of a buffer. It is a multiple of any alignment that a device or a kernel needs."""


_SAMPLING_SECONDS = 0.015
_MOST_SAMPLES = 50


@dataclass(frozen=True)
class Timing:
    """Medians in milliseconds, by the device's own clock."""

    whole: float
    launches: Mapping[Launch, float]
    fastest: float = 0.0
    """The least time of a whole run, which a busy host moves far less than it does the median."""


class Executable:
    """`generate` makes the Program for a description, and is asked again if a work-group is too large."""

    def __init__(self, device: Device, generate: Callable[[DeviceInfo], Program]) -> None:
        self.device = device
        self.compile_seconds = 0.0
        # A simulator reports every stray access, reads too, unless it lands in a guard.
        self._guard_bytes = 0 if is_simulator(device.handle) else GUARD_BYTES
        info = device.info
        while True:
            self.program = generate(info)
            _check_memory(self.program, info)
            self._kernels = {launch: self._build(launch) for launch in self.program.launches}
            limit = self._group_limit()
            if limit is None:
                break
            if limit >= info.max_work_group:
                raise DeviceError(f"the driver allows this kernel only {limit} work items in a group")
            info = replace(info, max_work_group=limit)
        self.per_run = [launch for launch in self.program.launches if not launch.once]
        self._unlaunched = set(self._kernels)
        # A kernel keeps no reference to its arguments, so the buffers must live here.
        self._allocations: list[cl.Buffer] = []
        self._buffers: list[cl.Buffer] = []
        self._images: dict[Image, cl.Image] = {}

    def allocate(self) -> None:
        with driver_errors():
            guard = self._guard_bytes
            self._allocations = [self.device.allocate(size + 2 * guard) for size in self.program.buffer_bytes]
            self._buffers = [whole.get_sub_region(guard, whole.size - 2 * guard) for whole in self._allocations]
            self._images = {
                image: self.device.image(image, self.buffer(image.over) if image.over else None)
                for image in self.program.images
            }
            for launch, kernel in self._kernels.items():
                for position, given in enumerate(
                    launch.signature if isinstance(launch, OwnLaunch) else launch.arguments
                ):
                    kernel.set_arg(position, self._argument(given))

    def _argument(self, given: Tensor | Literal) -> Any:
        if isinstance(given, Literal):
            return own_kernel.argument(given)
        return self._images[given] if isinstance(given, Image) else self.buffer(given)

    def _build(self, launch: Launch) -> cl.Kernel:
        start = time.perf_counter()
        with driver_errors():
            kernel = (
                own_kernel.build(self.device, launch) if isinstance(launch, OwnLaunch) else self.device.kernel(launch)
            )
        self.compile_seconds += time.perf_counter() - start
        return kernel

    def _group_limit(self) -> int | None:
        """The lowest limit that a launch exceeds. It depends on the registers that a built kernel uses."""
        query = cl.kernel_work_group_info.WORK_GROUP_SIZE
        limits = {
            launch: cast(int, kernel.get_work_group_info(query, self.device.handle))
            for launch, kernel in self._kernels.items()
            # NVIDIA's driver reports 256 for any kernel, and these were built for their exact size.
            if not launch.ptx_target
        }
        return min((most for launch, most in limits.items() if math.prod(launch.local_size) > most), default=None)

    def buffer(self, tensor: Tensor) -> cl.Buffer:
        return self._buffers[self.program.buffer_of[tensor]]

    def write(self, tensor: Tensor, array: Array) -> None:
        with driver_errors():
            cl.enqueue_copy(self.device.queue, self.buffer(tensor), array.reshape(-1))

    def read(self, tensor: Tensor) -> Array:
        flat = np.empty(tensor.size, tensor.dtype.numpy)
        with driver_errors():
            cl.enqueue_copy(self.device.queue, flat, self.buffer(tensor))
        return flat.reshape(tensor.stored_shape)

    def fill(self, tensor: Tensor, byte: int) -> None:
        if isinstance(tensor, Image):
            color = np.full(4 * 4, byte, np.uint8).view(np.float32)
            with driver_errors():
                cl.enqueue_fill_image(self.device.queue, self._images[tensor], color, (0, 0), tensor.shape[1::-1])
            return
        pattern = np.full(math.gcd(tensor.nbytes, 16), byte, np.uint8)
        with driver_errors():
            cl.enqueue_fill_buffer(self.device.queue, self.buffer(tensor), pattern, 0, tensor.nbytes)

    def _guards(self, tensor: Tensor) -> tuple[cl.Buffer, tuple[int, ...]]:
        """The second follows the tensor itself, which may be smaller than the buffer that it shares."""
        offsets = (0, GUARD_BYTES + tensor.nbytes) if self._guard_bytes else ()
        return self._allocations[self.program.buffer_of[tensor]], offsets

    def fill_guards(self, tensor: Tensor, byte: int) -> None:
        whole, offsets = self._guards(tensor)
        with driver_errors():
            for offset in offsets:
                cl.enqueue_copy(self.device.queue, whole, np.full(GUARD_BYTES, byte, np.uint8), dst_offset=offset)

    def read_guards(self, tensor: Tensor) -> Array:
        """Two rows: the bytes before the tensor, and those after it."""
        whole, offsets = self._guards(tensor)
        guards = np.empty((2, self._guard_bytes), np.uint8)
        with driver_errors():
            for guard, offset in zip(guards, offsets, strict=False):
                cl.enqueue_copy(self.device.queue, guard, whole, src_offset=offset)
        return guards

    def enqueue(self, launches: Iterable[Launch], queue: cl.CommandQueue | None = None) -> list[cl.Event]:
        queue, kernels = queue or self.device.queue, self._kernels
        return [
            cl.enqueue_nd_range_kernel(queue, kernels[launch], launch.global_size, launch.local_size or None)
            for launch in launches
        ]

    def run(self, launches: Sequence[Launch]) -> None:
        """Waits for the end."""
        is_first = not self._unlaunched.isdisjoint(launches)
        self._unlaunched.difference_update(launches)
        with driver_errors():
            self.device.queue.finish()
            start = time.perf_counter()
            queue = self.device.queue if is_first else self.device.fast_queue
            events = self.enqueue(launches, queue)
            queue.finish()
            if is_first:
                # PoCL generates machine code at the first launch.
                running = sum(event.profile.end - event.profile.start for event in events) * 1e-9
                self.compile_seconds += max(time.perf_counter() - start - running, 0)

    def time_queued(self, launches: Sequence[Launch], runs: int) -> float:
        """Milliseconds per run, when runs follow each other without a wait."""
        with driver_errors():
            return self.device.span_ms(lambda queue: self.enqueue([*launches] * runs, queue)) / runs

    def time(self, repeat: int) -> Timing:
        """Runs the per-run launches `repeat` times for the medians, and short ones more often for the fastest."""
        if not self.per_run:
            return Timing(0.0, {})
        wholes: list[int] = []
        parts = []
        with self.device.alone(), driver_errors():
            end = time.perf_counter() + _SAMPLING_SECONDS
            while len(wholes) < repeat or (len(wholes) < _MOST_SAMPLES and time.perf_counter() < end):
                events = self.enqueue(self.per_run)
                self.device.queue.finish()
                wholes.append(events[-1].profile.end - events[0].profile.start)
                parts.append([event.profile.end - event.profile.start for event in events])
        medians = [statistics.median(times) * 1e-6 for times in zip(*parts[:repeat], strict=True)]
        launches = dict(zip(self.per_run, medians, strict=True))
        return Timing(statistics.median(wholes[:repeat]) * 1e-6, launches, min(wholes) * 1e-6)


def _check_memory(program: Program, device: DeviceInfo) -> None:
    largest = max(program.buffer_of, key=lambda tensor: tensor.nbytes)
    if largest.nbytes + 2 * GUARD_BYTES > device.max_buffer_bytes:
        most = f"a buffer on {device.name} holds at most {describe_bytes(device.max_buffer_bytes)}"
        raise Refusal(Code.LIMIT, f"{largest} takes {describe_bytes(largest.nbytes)}, and {most}")
    if (
        needed := sum(program.buffer_bytes) + sum(image.nbytes for image in program.images if not image.over)
    ) > device.memory_bytes:
        has = f"{device.name} has {describe_bytes(device.memory_bytes)}"
        raise Refusal(Code.LIMIT, f"the tensors take {describe_bytes(needed)}, and {has}")
