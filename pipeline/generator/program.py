"""A Program is plain data: buffers, launches made once, and launches made on every run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ..core.tensor import Image, Tensor
from ..planner.fusion import Group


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

    @property
    def once(self) -> bool:
        return all(tensor.const for tensor in self.writes)


@dataclass(frozen=True, eq=False)
class Kernel:
    """A fused group, and the launches that compute it."""

    name: str
    group: Group
    strategy: str
    settings: Mapping[str, object]
    launches: tuple[Launch, ...]
    flops: int
    why: str = ""
    """Why it has this strategy."""


@dataclass(frozen=True)
class Program:
    kernels: tuple[Kernel, ...]
    buffer_bytes: tuple[int, ...]
    buffer_of: Mapping[Tensor, int]
    """Tensors that are never alive together may share a buffer."""
    images: tuple[Image, ...]

    @property
    def launches(self) -> list[Launch]:
        return [launch for kernel in self.kernels for launch in kernel.launches]


def assemble(kernels: Sequence[Kernel], kept: Iterable[Tensor]) -> Program:
    """Gives each tensor a buffer. Constants and the `kept` tensors have theirs to themselves."""
    arguments = [tensor for kernel in kernels for launch in kernel.launches for tensor in launch.arguments]
    images = [tensor for tensor in dict.fromkeys(arguments) if isinstance(tensor, Image)]
    kept = [*kept, *(image.over for image in images if image.over)]
    buffer_of = {tensor: buffer for buffer, tensor in enumerate(dict.fromkeys(kept))}
    sizes = [tensor.nbytes for tensor in buffer_of]
    for image in images:
        if image.over:
            sizes[buffer_of[image.over]] = max(sizes[buffer_of[image.over]], image.nbytes)
    last_use = {
        tensor: kernel
        for kernel in kernels
        for launch in kernel.launches
        for tensor in launch.arguments
        if tensor not in buffer_of and not (tensor.const or isinstance(tensor, Image))
    }
    dying = defaultdict(list)
    for tensor, kernel in last_use.items():
        dying[kernel].append(tensor)
    free: list[int] = []
    for kernel in kernels:
        for tensor in (tensor for launch in kernel.launches for tensor in launch.arguments):
            if tensor in buffer_of or isinstance(tensor, Image):
                continue
            if free and not tensor.const:
                buffer = min(free, key=lambda candidate: abs(sizes[candidate] - tensor.nbytes))
                free.remove(buffer)
            else:
                buffer = len(sizes)
                sizes.append(0)
            buffer_of[tensor], sizes[buffer] = buffer, max(sizes[buffer], tensor.nbytes)
        free += [buffer_of[tensor] for tensor in dying[kernel]]
    return Program(tuple(kernels), tuple(sizes), buffer_of, tuple(images))
