"""Numbers a Program's memory, sources and launches for the C library, and lists its commands."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...core import capabilities
from ...core.errors import UsageError, printable
from ...generator.emit import dots, raising
from ...generator.own_kernel.program import OwnLaunch
from ...generator.program import SIZE_TABLE, Joined, Kernel, Launch, Program, written_by
from ...generator.ranges import Range
from ...ir.channels import ORDERS
from ...ir.sizes import Size, Values, is_fixed
from ...ir.tensor import Image, Shape, Tensor
from ...model.arguments import RowChecks
from ...planner.graph import Graph
from ...runner.executable import large_grids
from ...workload.own_kernel import Literal

_MOST_NAME_BYTES = 1000
_EXTENSIONS = {
    capabilities.IMAGE_OVER_BUFFER: "cl_khr_image2d_from_buffer",
    capabilities.F16: "cl_khr_fp16",
    capabilities.SUB_GROUPS: "cl_khr_subgroups",
}

Command = tuple[str, int]


@dataclass(frozen=True)
class Memory:
    bytes: int
    image: Image | None = None
    over: int = -1

    @property
    def channel_order(self) -> str:
        assert self.image
        return ORDERS[self.image.shape[2]]


@dataclass(frozen=True)
class Source:
    text: str
    ptx_target: str | None
    needs_latest_c: bool
    options: str
    """Those of a workload's own kernel."""


@dataclass(frozen=True)
class Argument:
    kind: str
    value: int
    bits: bytes = b""


@dataclass(frozen=True)
class Port:
    """A tensor that the library's caller sees. Its memory is -1 if nothing reads it."""

    name: str
    tensor: Tensor
    memory: int
    when: Range | None = None
    """That of the kernel that stores it."""

    @property
    def shape(self) -> Shape:
        """As it lies in memory."""
        tensor = self.tensor
        return tensor.stored_shape if tensor.packing else tuple(tensor.shape[axis] for axis in tensor.axes)


@dataclass(frozen=True)
class Call:
    launch: Launch
    source: int
    kernel: int
    """Its place among the kernels of a run, or -1 for work on constants and for a persistent launch."""
    arguments: list[Argument]


@dataclass(frozen=True)
class Update:
    """One whose position is an input, so that the library can refuse rows outside the state."""

    input: int
    state: int
    rows: int
    length: int


@dataclass(frozen=True)
class Needs:
    """What the launches ask of a device. Generations are NVIDIA's, and 0 is no limit."""

    ptx: bool
    least_generation: int
    most_generation: int
    least_driver: int
    """The major number of NVIDIA's driver."""
    dot: dots.Dot | None
    extensions: list[str]
    sub_group_items: int
    """The largest work-group that must be one sub-group, or 0."""

    @property
    def driver_text(self) -> str:
        return f"compute capability {self.least_generation}, and NVIDIA's driver {self.least_driver} or later"

    @property
    def dot_needs_latest_c(self) -> bool:
        return bool(self.dot and capabilities.BY_NAME[self.dot.name].is_past_c12)

    @property
    def dot_probe(self) -> str:
        return dots.probe_source(self.dot) if self.dot else ""


def needs_of(program: Program) -> Needs:
    required = [capabilities.BY_NAME[name] for launch in program.launches for name in launch.requires]
    least, most = (max((each.compute_capability[end] for each in required), default=0) for end in range(2))
    dot = next((dot for dot in dots.INSTRUCTIONS if capabilities.BY_NAME[dot.name] in required), None)
    driver = max((each.driver for each in required), default=0)
    extensions = [name for capability, name in _EXTENSIONS.items() if capability in required]
    extensions += [dot.extension] if dot and dot.extension else []
    own = (launch.given for launch in program.launches if isinstance(launch, OwnLaunch))
    extensions += dict.fromkeys(name for kernel in own for name in kernel.extensions)
    in_sub_groups = (launch for launch in program.launches if capabilities.SUB_GROUPS.name in launch.requires)
    items = max((math.prod(launch.local_size) for launch in in_sub_groups), default=0)
    return Needs(capabilities.PTX in required, least, most, driver, dot, extensions, items)


def _check_name(name: str) -> None:
    if "\0" in name or len(name.encode(errors="replace")) > _MOST_NAME_BYTES:
        fault = f"has a zero byte or over {_MOST_NAME_BYTES} bytes"
        raise UsageError(f"the name '{name[:50]}' {fault}, so C cannot take it")


class Tables:
    def __init__(self, program: Program, graph: Graph, sizes: Sequence[Size], is_cpu: bool) -> None:
        for size in sizes:
            _check_name(size.name)
        self._memory_of = dict(program.buffer_of)
        self.memories = [Memory(size) for size in program.buffer_bytes]
        self.sources: dict[Source, int] = {}
        self.calls: list[Call] = []
        self.kernels: dict[Kernel, int] = {}
        self.uploads: list[Port] = []
        self.stored: list[Port] = []
        self.ranges: dict[Range | None, int] = {None: 0}
        self.presets: list[Values] = []
        self.size_table = self._memory_of.get(SIZE_TABLE, -1)
        self.inputs = [self._public(t.name, t) for t in graph.inputs if not (t.const or t.is_state)]
        self.states = [self._public(tensor.name, tensor) for tensor in graph.states]
        self.outputs = [self._public(name, tensor) for name, tensor in graph.outputs.items()]
        self.setup = list(self._setup(program))
        self.run = list(self._run(program))
        self.warm_up = list(self._warm_up(program, is_cpu))
        self.persistent_source, self.joined_range = -1, 0
        self.joined: list[Command] = []
        if program.joined:
            self._add_joined(program.joined)
        inputs, states = [port.tensor for port in self.inputs], list(graph.states)
        self.updates = [
            Update(inputs.index(at), states.index(state), rows, length)
            for (at, rows, length), state in RowChecks(graph).updates.items()
            if at in inputs
        ]
        numbers = (
            *(size for port in (*self.inputs, *self.outputs, *self.stored) for size in port.shape),
            *(size for call in self.calls for size in call.launch.global_size),
            *(update.rows for update in self.updates),
        )
        varying = dict.fromkeys(number for number in numbers if not is_fixed(number))
        self.formulas = {number: at for at, number in enumerate(varying, 1)}
        """The numbers that depend on run-time sizes. They count from 1, and 0 stands for a fixed one."""

    def _public(self, name: str, tensor: Tensor) -> Port:
        _check_name(name)
        return Port(name, tensor, self._memory_of.get(tensor, -1))

    def _memory(self, tensor: Tensor) -> int:
        """Images and staged tensors come after the Program's buffers."""
        if tensor not in self._memory_of:
            image = tensor if isinstance(tensor, Image) else None
            self._memory_of[tensor] = len(self.memories)
            self.memories.append(
                Memory(tensor.nbytes, image, self._memory_of[image.over] if image and image.over else -1)
            )
        return self._memory_of[tensor]

    def _setup(self, program: Program) -> Iterator[Command]:
        yield from (("ZERO", buffer) for buffer in program.workspaces)
        present = set(written_by(program.launches))
        for step in program.setup:
            present.update(step.uploads)
            yield from self._each("UPLOAD", self.uploads, step.uploads)
            yield from self._work(step.kernel, step.launches)
            yield from (("RELEASE", self._memory(tensor)) for tensor in step.releases)
        yield from self._each("UPLOAD", self.uploads, [t for t in program.buffer_of if t.const and t not in present])

    def _run(self, program: Program) -> Iterator[Command]:
        when = None
        for kernel in program.kernels:
            if kernel.when != when:
                yield "WHEN", self._range(when := kernel.when)
            yield from self._work(kernel, [each for each in kernel.launches if not each.once])

    def _range(self, when: Range | None) -> int:
        return self.ranges.setdefault(when, len(self.ranges))

    def _add_joined(self, joined: Joined) -> None:
        number = {call.launch: at for at, call in enumerate(self.calls)}
        number |= {launch: self._call(launch, -1) for launch in joined.persistent}
        self.persistent_source, self.joined_range = self.calls[-1].source, self._range(joined.when)
        for launch, when in joined.launches:
            self.joined += ("WHEN", self._range(when)), ("LAUNCH", number[launch])

    def _warm_up(self, program: Program, is_cpu: bool) -> Iterator[Command]:
        """As `Executable.warm_up`. A workload's own kernel is left out, since it may not be safe on any data."""
        number = {call.launch: at for at, call in enumerate(self.calls)}
        yield self._preset({})
        yield from (("LAUNCH", number[each]) for each in program.launches_per_run if not isinstance(each, OwnLaunch))
        for launch, values in large_grids(program) if is_cpu else ():
            yield self._preset(values)
            yield "LAUNCH", number[launch]

    def _preset(self, values: Values) -> Command:
        if values not in self.presets:
            self.presets.append(values)
        return "RESIZE", self.presets.index(values)

    def _work(self, kernel: Kernel, launches: Sequence[Launch]) -> Iterator[Command]:
        for launch in launches:
            number = -1 if launch.once else self.kernels.setdefault(kernel, len(self.kernels))
            yield "LAUNCH", self._call(launch, number)
        written = written_by(launches)
        yield from self._each("INSPECT", self.stored, [t for t in kernel.group.stored if t in written], kernel.when)

    def _call(self, launch: Launch, kernel: int) -> int:
        options = " ".join(launch.given.options.flags) if isinstance(launch, OwnLaunch) else ""
        latest_c = capabilities.needs_latest_c(launch.requires)
        key = Source(raising.for_any_compiler(launch), launch.ptx_target, latest_c, options)
        source = self.sources.setdefault(key, len(self.sources))
        self.calls.append(Call(launch, source, kernel, list(map(self._argument, launch.signature))))
        return len(self.calls) - 1

    def _each(
        self, action: str, table: list[Port], tensors: Iterable[Tensor], when: Range | None = None
    ) -> Iterator[Command]:
        for tensor in tensors:
            yield action, len(table)
            table.append(Port(printable(tensor.name)[:200], tensor, self._memory(tensor), when))

    def _argument(self, given: Tensor | Literal) -> Argument:
        if isinstance(given, Tensor):
            return Argument("MEMORY", self._memory(given))
        if given.kind == "local":
            return Argument("LOCAL", given.local_bytes)
        return Argument("BITS", given.array.nbytes, given.array.astype(given.array.dtype.newbyteorder("<")).tobytes())
