"""Shows how a case is fused, and the source of its kernels."""

from collections.abc import Iterable

from ..generator.program import Program
from ..ir.tensor import Tensor
from .terminal import say


def _tensors(tensors: Iterable[Tensor]) -> str:
    return ", ".join(f"{tensor.name} {tensor.dtype}{list(tensor.shape)}" for tensor in tensors)


def print_plan(identifier: str, program: Program) -> None:
    count = sum(not kernel.group.const for kernel in program.kernels)
    say((identifier, "bold"), f": {count} kernel{'s' * (count != 1)}")
    for kernel in program.kernels:
        group = kernel.group
        settings = " ".join(f"{name}={value}" for name, value in kernel.settings.items())
        say("  ", (kernel.name, "bold"), " (on constants, so run once)" * group.const)
        say("    operators  ", " ".join(group.ops))
        if group.label:
            say("    results    ", ", ".join(node.result.name for node in group.nodes))
        say("    reads      ", _tensors(group.inputs))
        say("    stores     ", _tensors(group.stored))
        say("    strategy   ", f"{kernel.strategy} ({settings})")
        say("    because    ", kernel.why)
        if len(kernel.launches) > 1:
            say("    launches   ", ", ".join(each.entry + " (once)" * each.once for each in kernel.launches))
        for cut in group.cuts:
            say("    not fused  ", cut)


def sources(program: Program) -> str:
    """Every launch's source under a heading. Each builds on its own."""
    return "\n".join(
        f"/* ---- {kernel.name}: {launch.entry}{', run once' * launch.once}; "
        f"global size {list(launch.global_size)}, local size {list(launch.local_size)} ---- */\n{launch.source}"
        for kernel in program.kernels
        for launch in kernel.launches
    )
