"""A Program is plain data: buffers, launches made once, and launches made on every run."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from ..core import limits
from ..ir.computation import Computation
from ..ir.dtypes import DType
from ..ir.sizes import Size, Values, value_of
from ..ir.tensor import Image, Tensor, Workspace
from ..planner.groups import Group
from ..workload.own_kernel import Literal
from .ranges import Range


class _SizeTable(Tensor):
    def __reduce__(self) -> str:
        # Tensors compare by identity, and a launch that reaches a worker must still be known to take this one.
        return "SIZE_TABLE"


SIZE_TABLE: Tensor = _SizeTable("run-time sizes", (limits.SIZES,), DType.S32)
"""Where kernels read each size, at its number."""


class Way(StrEnum):
    """How an operand reaches a main loop."""

    IN_PLACE = "in place"
    HOOKED = "hooked"
    STORED = "stored"


@dataclass(frozen=True, eq=False)
class Launch:
    """One OpenCL kernel. Its source builds on its own, and it takes one buffer per argument."""

    entry: str
    source: str
    arguments: tuple[Tensor, ...]
    writes: tuple[Tensor, ...]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    ptx_target: str | None = None
    """If set, the PTX of a first build is built again for this target, with its hidden lines uncovered."""
    requires: frozenset[str] = frozenset()
    """The names of the capabilities that it uses."""
    is_grid_stride: bool = False
    """Its work-groups loop over the work, so that fewer of them give the same bits."""

    @property
    def once(self) -> bool:
        return all(tensor.const for tensor in self.writes)

    @property
    def signature(self) -> Sequence[Tensor | Literal]:
        """Every argument; `arguments` has only the tensors."""
        return self.arguments

    def grid(self, values: Values) -> tuple[int, ...]:
        """The global size, which may depend on run-time sizes."""
        return tuple(value_of(size, values) for size in self.global_size)


@dataclass(frozen=True, eq=False)
class Kernel:
    """A fused group, and the launches that compute it. It may share those on constants with other kernels."""

    name: str
    group: Group
    strategy: str
    settings: Mapping[str, object]
    launches: tuple[Launch, ...]
    flops: int
    why: str = ""
    """Why it has this strategy."""
    operands: Mapping[str, Way] = field(default_factory=dict)
    computation: Computation | None = None
    """What its strategy was chosen for. A workload's own kernel has none."""
    when: Range | None = None
    """The run-time sizes that it serves. At others, another kernel computes its group."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PersistentLaunch(Launch):
    """It does the work of many launches."""

    literals: tuple[Literal, ...]
    kernels: tuple[str, ...]
    """The names of those that it runs, wholly or in part."""

    @property
    def signature(self) -> Sequence[Tensor | Literal]:
        return *self.literals, *self.arguments

    @property
    def counters(self) -> Tensor:
        return self.arguments[0]


@dataclass(frozen=True)
class Joined:
    """A run with persistent launches in place of most of the kernels' own."""

    when: Range | None
    """At other run-time sizes, the launches stay separate."""
    launches: Sequence[tuple[Launch, Range | None]]
    """Each with the sizes at which it is made. One that stays alone may stand once for each range."""
    why: str = ""

    def holds(self, values: Values) -> bool:
        return not self.when or self.when.holds(values)

    def launches_at(self, values: Values) -> list[Launch]:
        return [launch for launch, when in self.launches if not when or when.holds(values)]

    @property
    def persistent(self) -> list[PersistentLaunch]:
        return [launch for launch, _ in self.launches if isinstance(launch, PersistentLaunch)]


@dataclass(frozen=True)
class Step:
    """One kernel's work on constants."""

    kernel: Kernel
    launches: tuple[Launch, ...]
    uploads: tuple[Tensor, ...]
    """The given constants that it is the first to read."""
    releases: tuple[Tensor, ...]
    """The transient tensors that it is the last to use."""


@dataclass(frozen=True)
class Program:
    kernels: tuple[Kernel, ...]
    buffer_bytes: tuple[int, ...]
    buffer_of: Mapping[Tensor, int]
    """Tensors that are never alive together may share a buffer."""
    images: tuple[Image, ...]
    transient: frozenset[Tensor]
    """Constants that no run needs, such as weights before their packing. Each has a buffer only during its steps."""
    setup: tuple[Step, ...]
    sizes: tuple[Size, ...] = ()
    values: Values = field(default_factory=dict)
    """Those of its run-time sizes, once it is bound to some."""
    joined: Joined | None = None

    def kernels_at(self, values: Values) -> list[Kernel]:
        return [kernel for kernel in self.kernels if not kernel.when or kernel.when.holds(values)]

    def launches_at(self, values: Values) -> list[Launch]:
        """Those of one run, kernel by kernel."""
        return [launch for kernel in self.kernels_at(values) for launch in kernel.launches if not launch.once]

    def served_at(self, values: Values) -> list[Launch]:
        """Those of one run as a model makes it: persistent ones, where there are any."""
        joined = self.joined
        return joined.launches_at(values) if joined and joined.holds(values) else self.launches_at(values)

    @property
    def served(self) -> list[Launch]:
        """All that a model may make, at any sizes."""
        if not (joined := self.joined):
            return self.launches_per_run
        beyond = (kernel for kernel in self.kernels if joined.when and not joined.when.covers(kernel.when))
        separate = (launch for kernel in beyond for launch in kernel.launches if not launch.once)
        return list(dict.fromkeys([*(launch for launch, _ in joined.launches), *separate]))

    @property
    def launches(self) -> list[Launch]:
        return list(dict.fromkeys(launch for kernel in self.kernels for launch in kernel.launches))

    @property
    def launches_per_run(self) -> list[Launch]:
        """For every range of run-time sizes."""
        return [launch for launch in self.launches if not launch.once]

    @property
    def workspaces(self) -> list[int]:
        """The buffers that must start as zeros."""
        return [buffer for tensor, buffer in self.buffer_of.items() if isinstance(tensor, Workspace)]

    @property
    def resident_bytes(self) -> int:
        return sum(self.buffer_bytes) + sum(image.nbytes for image in self.images if not image.over)

    @property
    def peak_bytes(self) -> int:
        """The most that is held at once, where each buffer is made at its first use."""
        made: set[Tensor] = set()
        held = most = 0
        for step in self.setup:
            for tensor in used_by(step.launches):
                held += 0 if tensor in made else self.bytes_for(tensor)
                made.add(tensor)
            most = max(most, held)
            held -= sum(tensor.nbytes for tensor in step.releases)
        return max(most, self.resident_bytes)

    def bytes_for(self, tensor: Tensor) -> int:
        """The size of its buffer."""
        return self.buffer_bytes[self.buffer_of[tensor]] if tensor in self.buffer_of else tensor.nbytes


def used_by(launches: Iterable[Launch]) -> list[Tensor]:
    """Their arguments, with the tensor under an image in the image's place."""
    arguments = (tensor for launch in launches for tensor in launch.arguments)
    return list(dict.fromkeys(t.over or t if isinstance(t, Image) else t for t in arguments))


def written_by(launches: Iterable[Launch]) -> dict[Tensor, None]:
    return dict.fromkeys(tensor for launch in launches for tensor in launch.writes)


def assemble(kernels: Sequence[Kernel], results: Iterable[Tensor]) -> Program:
    """Gives each tensor its memory. The `results` can be read after a run, and inputs persist from run to run."""
    launches = [launch for kernel in kernels for launch in kernel.launches]
    images = tuple(dict.fromkeys(t for launch in launches for t in launch.arguments if isinstance(t, Image)))
    under = [image.over for image in images if image.over]
    results = list(results)
    workspaces = (tensor for tensor in used_by(launches) if isinstance(tensor, Workspace))
    used = [*results, *used_by(launch for launch in launches if not launch.once), *under, *images, *workspaces]
    resident = dict.fromkeys(tensor.home or tensor for tensor in used)
    transient = frozenset(used_by(launches)).difference(resident, used)
    passing = {tensor for tensor in written_by(launches) if not (tensor.const or tensor.home)}.difference(under, images)
    buffers = [[tensor] for tensor in resident if tensor not in passing and not isinstance(tensor, Image)]
    buffers += _shared(_lives(kernels, passing, results))
    buffer_of = {tensor: buffer for buffer, tensors in enumerate(buffers) for tensor in tensors}
    buffer_of |= {tensor: buffer_of[tensor.home] for tensor in used if tensor.home}
    sizes = [max(tensor.nbytes for tensor in tensors) for tensors in buffers]
    for image in images:
        if image.over:
            sizes[buffer_of[image.over]] = max(sizes[buffer_of[image.over]], image.nbytes)
    return Program(tuple(kernels), tuple(sizes), buffer_of, images, transient, setup_steps(kernels, transient))


def _lives(kernels: Sequence[Kernel], tensors: Container[Tensor], results: Sequence[Tensor]) -> dict[Tensor, int]:
    """A bit for each kernel during which a tensor is alive. Verification needs all of one kernel's side by side."""
    spans: dict[Tensor, list[int]] = {}
    for time, used in enumerate([*(used_by(kernel.launches) for kernel in kernels), results]):
        for tensor in used:
            if tensor in tensors:
                spans.setdefault(tensor, [time, time])[1] = time
    return {tensor: (2 << last) - (1 << first) for tensor, (first, last) in spans.items()}


def _shared(lives: Mapping[Tensor, int]) -> list[list[Tensor]]:
    """The largest tensors go first, so no buffer grows; each takes the smallest one that is free all its life."""
    buffers: list[list[Tensor]] = []
    busy: list[int] = []
    for tensor in sorted(lives, key=lambda tensor: -tensor.nbytes):
        buffer = next((at for at in reversed(range(len(busy))) if not busy[at] & lives[tensor]), len(busy))
        if buffer == len(busy):
            buffers.append([])
            busy.append(0)
        buffers[buffer].append(tensor)
        busy[buffer] |= lives[tensor]
    return buffers


def setup_steps(kernels: Sequence[Kernel], transient: frozenset[Tensor]) -> tuple[Step, ...]:
    owner = {launch: kernel for kernel in reversed(kernels) for launch in kernel.launches if launch.once}
    owned = {kernel: tuple(each for each in kernel.launches if owner.get(each) is kernel) for kernel in kernels}
    work = {kernel: launches for kernel, launches in owned.items() if launches}
    used = {kernel: used_by(launches) for kernel, launches in work.items()}
    maker = {tensor: kernel for kernel, launches in work.items() for tensor in written_by(launches)}
    order = _setup_order(used, maker, transient)
    first = {tensor: kernel for kernel in reversed(order) for tensor in used[kernel]}
    last = {tensor: kernel for kernel in order for tensor in used[kernel]}
    return tuple(
        Step(
            kernel,
            work[kernel],
            tuple(t for t in used[kernel] if first[t] is kernel and not (t in maker or isinstance(t, Workspace))),
            tuple(tensor for tensor in used[kernel] if tensor in transient and last[tensor] is kernel),
        )
        for kernel in order
    )


def _setup_order(
    used: Mapping[Kernel, Sequence[Tensor]], maker: Mapping[Tensor, Kernel], transient: Container[Tensor]
) -> list[Kernel]:
    """The largest weights go first, while there is room beside them, and nothing is made before it is needed."""
    needs = {kernel: [maker[t] for t in used[kernel] if maker.get(t, kernel) is not kernel] for kernel in used}
    needed = {other for others in needs.values() for other in others}
    ends = (kernel for kernel in reversed(list(used)) if kernel not in needed)
    pending = sorted(ends, key=lambda kernel: sum(tensor.nbytes for tensor in used[kernel] if tensor in transient))
    order: dict[Kernel, None] = {}
    while pending:
        if missing := [other for other in needs[pending[-1]] if other not in order]:
            pending += missing
        else:
            order[pending.pop()] = None
    return list(order)
