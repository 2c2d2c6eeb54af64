"""A Program made ready on a device: built kernels, allocated buffers, and ways to run and time them."""

import copy
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from ..core.device import DeviceInfo
from ..core.errors import Code, Refusal
from ..core.limits import describe_bytes
from ..generator.binding import bound
from ..generator.own_kernel.program import OwnLaunch
from ..generator.program import SIZE_TABLE, Kernel, Launch, Program, assemble, used_by, written_by
from ..ir.dtypes import Array
from ..ir.sizes import Values, is_fixed, sizes_in
from ..ir.tensor import Image, Tensor
from ..planner.binding import Binding
from ..planner.groups import Group
from ..workload.own_kernel import Literal
from . import building, own_kernel
from .context import driver_errors
from .device import Device
from .eventless import Schedule
from .ranking import is_simulator

GUARD_BYTES = 2**14
"""Spare memory on each side of a buffer. It is a multiple of any alignment that a device or a kernel needs."""


_SAMPLING_SECONDS = 0.015
_MOST_SAMPLES = 50
_LARGE_GRID = 2**16 - 1
"""From this global size on, PoCL makes a kernel's machine code a second time."""


@dataclass(frozen=True)
class Timing:
    """Medians in milliseconds, by the device's own clock if its driver has one. The whole is as it is served."""

    whole: float
    launches: Mapping[Launch, float]
    fastest: float = 0.0
    """The least time of a whole run, which a busy host moves far less than it does the median."""


@dataclass(frozen=True)
class _Memory:
    whole: cl.Buffer
    inner: cl.Buffer
    """What lies between the guards."""
    start: int
    """Where that begins."""


class Executable:
    """`generate` makes the Program for a description, and is asked again if a work-group is too large.

    Memory is allocated at its first use. Only verification needs it `guarded`. One that `only_serves` cannot launch on
    their own the kernels that a persistent one runs.
    """

    def __init__(
        self, device: Device, generate: Callable[[DeviceInfo], Program], guarded: bool = True, only_serves: bool = False
    ) -> None:
        self.device, self.is_guarded = device, guarded
        # A simulator reports every stray access, reads too, unless it lands in a guard.
        self._guard_bytes = GUARD_BYTES if guarded and not is_simulator(device.handle) else 0
        self.compile_seconds = 0.0

        def fitting(info: DeviceInfo) -> Program:
            begun = time.perf_counter()
            program = generate(info)
            self.compile_seconds -= time.perf_counter() - begun
            return program

        start = time.perf_counter()
        self.program, self.kernels = building.build(device, fitting, only_serves)
        self.compile_seconds += time.perf_counter() - start
        self.served = self.program.served
        """The launches of a run as a model makes it."""
        self.per_run = self.served if only_serves else self.program.launches_per_run
        """Each kernel's own, for verifying and timing it."""
        self._unlaunched = set(self.kernels)
        # A kernel keeps no reference to its arguments, so the buffers must live here.
        self._memory: dict[int | Tensor, _Memory] = {}
        self._images: dict[Image, cl.Image] = {}
        self._workspaces = frozenset(self.program.workspaces)
        self._states: dict[Tensor, Array] = {}
        self._values: Values = {}

    @property
    def repeated(self) -> list[Launch]:
        """All that it can launch after its work on constants."""
        return list(dict.fromkeys([*self.per_run, *self.served]))

    @staticmethod
    def try_out(device: Device, launch: Launch, arrays: Mapping[Tensor, Array] | None) -> None:
        """Builds and makes one launch on its own, since PoCL generates machine code only then.

        A generated kernel is safe on any data, with its sizes at 1. A user's own is launched only with `arrays`.
        """
        launches = (*launch.earlier, launch) if isinstance(launch, OwnLaunch) and arrays is not None else (launch,)
        program = assemble([Kernel("", Group((), ()), "", {}, launches, 0)], used_by(launches))
        executable = Executable(device, lambda _: program)
        if arrays is not None or not isinstance(launch, OwnLaunch):
            executable.write_resident(arrays or {})
            executable.set_sizes({})
            executable._bind(launches)
            executable.run(launches)

    def prepare(self, inputs: Mapping[Tensor, Array]) -> None:
        """Does the work on constants, and puts the inputs that runs read on the device."""
        for kernel in self.program.kernels:
            for launch in kernel.launches:
                if self.device.rehearse and isinstance(launch, OwnLaunch):
                    # Only the arrays can be sent to a worker, and not what makes them.
                    self.device.rehearse(kernel.name, launch, dict(inputs))
        self.set_up(inputs)
        self.write_resident(inputs)
        self._states |= {tensor: inputs[tensor] for tensor in inputs if tensor.is_state}
        self.set_sizes(self.program.values)
        self._bind(self.repeated)

    def set_up(self, inputs: Mapping[Tensor, Array]) -> None:
        """Does the work on constants."""
        for step in self.program.setup:
            for tensor in step.uploads:
                self.write(tensor, inputs[tensor])
            self._bind(step.launches)
            self.run(step.launches)
            self._release(step.releases)

    def warm_up(self) -> None:
        """Makes every launch once, since a driver may finish a build only then."""
        self.set_sizes({})
        self.run(self.repeated)
        for launch, values in large_grids(self.program) if self.device.attached.is_cpu else ():
            if launch in self.kernels:
                self.set_sizes(values)
                self.run([launch])
        self.reset()
        self.device.queue.finish()

    def at(self, binding: Binding) -> "Executable":
        """A prepared one for all run-time sizes, at some. It takes over the same kernels and memory."""
        twin = copy.copy(self)
        twin.program = bound(self.program, binding)
        twin.kernels = {
            fixed: self.kernels[launch]
            for kernel, whole in zip(twin.program.kernels, self.program.kernels_at(binding.values), strict=True)
            for fixed, launch in zip(kernel.launches, whole.launches, strict=True)
        }
        twin.per_run, twin.served = twin.program.launches_per_run, twin.program.served
        pairs = zip(twin.served, self.program.served_at(binding.values), strict=True)
        twin.kernels |= {fixed: self.kernels[launch] for fixed, launch in pairs}
        twin.set_sizes(binding.values)
        twin._bind(twin.repeated)
        return twin

    def argument_slots(self) -> dict[Tensor, list[tuple[cl.Kernel, int]]]:
        """Where each tensor is an argument of a run's launches."""
        slots = defaultdict(list)
        for launch in self.repeated:
            for position, given in enumerate(launch.signature):
                if isinstance(given, Tensor):
                    slots[given].append((self.kernels[launch], position))
        return slots

    def set_sizes(self, values: Values) -> None:
        """For the launches that follow. A size that is left out is 1."""
        sizes = sizes_in(*(size for launch in self.per_run for size in launch.global_size)).union(self.program.sizes)
        self._values = {size.name: values.get(size.name, 1) for size in sizes}
        if SIZE_TABLE in self.program.buffer_of:
            self.write(SIZE_TABLE, self.size_table(self._values))

    def size_table(self, values: Values) -> Array:
        table = np.ones(SIZE_TABLE.shape, np.int32)
        for size in self.program.sizes:
            table[size.number] = values[size.name]
        return table

    def reset(self) -> None:
        """Each state goes back to what it was prepared with."""
        self.write_resident(self._states)

    @contextmanager
    def with_transients(self, kernel: Kernel, arrays: Mapping[Tensor, Array]) -> Iterator[None]:
        """Lets all of one kernel's launches run. `arrays` has the transient tensors that it reads."""
        transient = self.program.transient.intersection(used_by(kernel.launches))
        try:
            for tensor in transient.difference(written_by(kernel.launches)):
                self.write(tensor, arrays[tensor])
            self._bind(kernel.launches)
            yield
        finally:
            self._release(transient)

    def _bind(self, launches: Iterable[Launch]) -> None:
        with driver_errors():
            for launch in launches:
                for position, given in enumerate(launch.signature):
                    self.kernels[launch].set_arg(position, self._argument(given))

    def _argument(self, given: Tensor | Literal) -> Any:
        if isinstance(given, Literal):
            return own_kernel.argument(given)
        return self._image(given) if isinstance(given, Image) else self.buffer(given)

    def _image(self, image: Image) -> cl.Image:
        if image not in self._images:
            self._images[image] = self.device.image(image, self.buffer(image.over) if image.over else None)
        return self._images[image]

    def _memory_of(self, tensor: Tensor) -> _Memory:
        key = tensor if tensor in self.program.transient else self.program.buffer_of[tensor]
        if key not in self._memory:
            size, guard = self.program.bytes_for(tensor), self._guard_bytes
            # PoCL lays no image over a sub-buffer, so a buffer under a 1D image has no guard before it.
            under = {self.program.buffer_of[each.over] for each in self.program.images if each.over and each.is_1d}
            start = 0 if key in under else guard
            with driver_errors():
                whole = self.device.allocate(start + size + guard)
                self._memory[key] = _Memory(whole, whole.get_sub_region(start, size) if start else whole, start)
            if key in self._workspaces:
                self.fill(tensor, 0)
                self.device.queue.finish()
        return self._memory[key]

    def _release(self, transient: Iterable[Tensor]) -> None:
        with driver_errors():
            self.device.queue.finish()
        for tensor in transient:
            self._memory.pop(tensor, None)

    def buffer(self, tensor: Tensor) -> cl.Buffer:
        return self._memory_of(tensor).inner

    def write_resident(self, arrays: Mapping[Tensor, Array]) -> None:
        """Passes over the transient tensors, and those that no launch reads."""
        for tensor in arrays:
            if tensor in self.program.buffer_of:
                self.write(tensor, arrays[tensor])

    def write(self, tensor: Tensor, array: Array) -> None:
        with driver_errors():
            cl.enqueue_copy(self.device.queue, self.buffer(tensor), as_bytes(tensor.to_memory(array)))

    def read(self, tensor: Tensor) -> Array:
        """A quantized tensor comes as the device's bytes."""
        is_compact = tensor.dtype.is_compact
        flat = np.empty(tensor.nbytes, np.uint8) if is_compact else np.empty(tensor.size, tensor.dtype.numpy)
        with driver_errors():
            cl.enqueue_copy(self.device.queue, as_bytes(flat), self.buffer(tensor))
        return flat if is_compact else tensor.from_memory(flat)

    def fill(self, tensor: Tensor, byte: int) -> None:
        if isinstance(tensor, Image):
            color = np.full(4 * 4, byte, np.uint8).view(np.float32)
            with driver_errors():
                cl.enqueue_fill_image(self.device.queue, self._image(tensor), color, (0, 0), tensor.shape[1::-1])
            return
        pattern = np.full(math.gcd(tensor.nbytes, 16), byte, np.uint8)
        with driver_errors():
            cl.enqueue_fill_buffer(self.device.queue, self.buffer(tensor), pattern, 0, tensor.nbytes)

    def _guards(self, tensor: Tensor) -> tuple[cl.Buffer, list[tuple[int, int]]]:
        """Their offsets and bytes. The second follows the tensor itself, which may not fill the buffer it shares."""
        memory = self._memory_of(tensor)
        return memory.whole, [(0, memory.start), (memory.start + tensor.nbytes, self._guard_bytes)]

    def fill_guards(self, tensor: Tensor, byte: int) -> None:
        whole, spans = self._guards(tensor)
        with driver_errors():
            for offset, size in spans:
                if size:
                    cl.enqueue_copy(self.device.queue, whole, np.full(size, byte, np.uint8), dst_offset=offset)

    def read_guards(self, tensor: Tensor) -> list[Array]:
        """The bytes before the tensor, and those after it."""
        whole, spans = self._guards(tensor)
        guards = [np.empty(size, np.uint8) for _, size in spans]
        with driver_errors():
            for guard, (offset, size) in zip(guards, spans, strict=True):
                if size:
                    cl.enqueue_copy(self.device.queue, guard, whole, src_offset=offset)
        return guards

    def schedule(self, launches: Iterable[Launch], values: Values | None = None) -> Schedule:
        """The cheapest way to make them again and again: on `fast_queue`, with no events.

        Its grids are those of `values`, or else of the sizes that are set now. It does not set the table of sizes.
        """
        values, kernels = self._values if values is None else values, self.kernels
        ranges = ((kernels[launch], launch.grid(values), launch.local_size or None) for launch in launches)
        return Schedule(self.device.fast_queue, ranges)

    def enqueue(self, launches: Iterable[Launch], queue: cl.CommandQueue | None = None) -> list[cl.Event]:
        """With an event for each, which only timing needs."""
        queue, kernels = queue or self.device.queue, self.kernels
        return [
            cl.enqueue_nd_range_kernel(queue, kernels[launch], launch.grid(self._values), launch.local_size or None)
            for launch in launches
        ]

    def run(self, launches: Sequence[Launch]) -> None:
        """Waits for the end."""
        is_first = not self._unlaunched.isdisjoint(launches)
        self._unlaunched.difference_update(launches)
        with driver_errors():
            self.device.queue.finish()
            if not is_first:
                self.schedule(launches).enqueue()
                self.device.fast_queue.finish()
                return
            start = time.perf_counter()
            events = self.enqueue(launches)
            self.device.queue.finish()
            # PoCL generates machine code at the first launch.
            running = sum(event.profile.end - event.profile.start for event in events) * 1e-9
            self.compile_seconds += max(time.perf_counter() - start - running, 0)

    def time_queued(self, launches: Sequence[Launch], runs: int) -> float:
        """Milliseconds per run, when runs follow each other without a wait."""
        schedule = self.schedule(launches)
        with driver_errors():
            return self.device.span_ms(lambda _: schedule.enqueue(runs)) / runs

    def time(self, repeat: int) -> Timing:
        """Makes `repeat` runs for the medians, and more of short ones for the fastest."""
        if not self.per_run:
            return Timing(0.0, {})
        with self.device.alone(), driver_errors():
            apart = [self._timed_run(self.per_run) for _ in range(repeat)] if self.program.joined else []
            runs: list[tuple[float, list[float]]] = []
            end = time.perf_counter() + _SAMPLING_SECONDS
            while len(runs) < repeat or (len(runs) < _MOST_SAMPLES and time.perf_counter() < end):
                runs.append(self._timed_run(self.served))
        wholes, parts = [whole for whole, _ in runs], [each for _, each in apart or runs[:repeat]]
        medians = map(statistics.median, zip(*parts, strict=True))
        return Timing(statistics.median(wholes[:repeat]), dict(zip(self.per_run, medians, strict=True)), min(wholes))

    def _timed_run(self, launches: Sequence[Launch]) -> tuple[float, list[float]]:
        """Milliseconds for the whole, and for each launch."""
        self.reset()
        events = self.enqueue(launches)
        self.device.queue.finish()
        if (whole := events[-1].profile.end - events[0].profile.start) > 0:
            return whole * 1e-6, [(event.profile.end - event.profile.start) * 1e-6 for event in events]
        # This driver keeps no time.
        self.reset()
        each = [self.time_queued([launch], 1) for launch in launches]
        self.reset()
        return self.time_queued(launches, 1), each


def large_grids(program: Program) -> Iterator[tuple[Launch, Values]]:
    """The launches that PoCL builds again as run-time sizes grow, with sizes that make it do so."""
    for kernel in program.kernels:
        for launch in kernel.launches:
            if kernel.computation and any(not is_fixed(n) and n >= _LARGE_GRID for n in launch.global_size):
                yield launch, {size.name: kernel.computation.typically(size.extent) for size in program.sizes}


def as_bytes(array: Array) -> Array:
    """Python's buffers have no format for the dtypes that numpy lacks."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def check_memory(program: Program, device: DeviceInfo) -> None:
    largest = max([*program.buffer_of, *program.transient], key=lambda tensor: tensor.nbytes)
    if largest.nbytes + 2 * GUARD_BYTES > device.max_buffer_bytes:
        most = f"a buffer on {device.name} holds at most {describe_bytes(device.max_buffer_bytes)}"
        raise Refusal(Code.LIMIT, f"{largest} takes {describe_bytes(largest.nbytes)}, and {most}")
    if (needed := program.peak_bytes) > device.memory_bytes:
        has = f"{device.name} has {describe_bytes(device.memory_bytes)}"
        raise Refusal(Code.LIMIT, f"the tensors take {describe_bytes(needed)}, and {has}")
