"""The pass itself: it chooses a scheduler and the ranges of sizes, and makes a persistent launch of each stretch."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from ...core.capabilities import HOPPER, MMA, ORDERED_ATOMICS, with_implied
from ...core.device import DeviceInfo
from ...core.launching import Launching
from ...ir.dtypes import DType
from ...ir.tensor import Workspace
from ...planner.graph import Graph
from ...workload.own_kernel import Literal
from ..program import SIZE_TABLE, Joined, Kernel, Launch, PersistentLaunch, Program
from ..ranges import Range
from .costs import Costs
from .cpu import CpuScheduler
from .nvidia import NvidiaScheduler
from .prefetching import add_prefetches
from .scheduler import ENTRY, Scheduler
from .stretches import Cutter, Stretch


def scheduler_for(device: DeviceInfo) -> Scheduler | None:
    """None for a device that runs no persistent kernels."""
    if device.is_cpu:
        return CpuScheduler(device) if device.has(ORDERED_ATOMICS) else None
    return NvidiaScheduler(device) if device.has(MMA) else None


def with_persistent_kernels(program: Program, graph: Graph, device: DeviceInfo, launching: Launching) -> Program:
    """The separate launches stay, for verifying and timing each kernel."""
    if launching is Launching.SEPARATE or not (scheduler := scheduler_for(device)):
        return program
    costs, is_forced = Costs(program, scheduler), launching is Launching.PERSISTENT
    if not (is_forced or costs.pays):
        return program
    when = None if is_forced else costs.widest_range()
    cutter = Cutter(program, graph, scheduler, 2 if is_forced else scheduler.fewest_steps)
    stretches: list[Stretch] = []
    for part in _parts(program, when):
        values = costs.costliest(part.high if part else math.prod(size.high for size in program.sizes))
        kernels = [kernel for kernel in program.kernels if _may_serve(kernel, part)]
        stretches += cutter.stretches(kernels, part, lambda kernel: is_forced or costs.is_short(kernel, values))  # noqa: B023
    if not (long := [stretch for stretch in stretches if stretch.is_joined]):
        return program
    if scheduler.prefetches:
        add_prefetches(long, program.sizes)
    shared = _shared_launch(scheduler, long, SIZE_TABLE in cutter.first)
    buffer_of = {tensor: buffer for buffer, tensor in cutter.stand_ins.items()}
    saving = f"{costs.gain:.0%} of {'the shortest' if program.sizes else 'a'} run's time"
    why = "it was asked for" if is_forced else f"the cost model expects it to save {saving}"
    return replace(
        program,
        buffer_bytes=(*program.buffer_bytes, shared.counters.nbytes),
        buffer_of={**program.buffer_of, **buffer_of, shared.counters: len(program.buffer_bytes)},
        joined=Joined(when, list(_launches(stretches, shared)), why),
    )


def _parts(program: Program, when: Range | None) -> list[Range | None]:
    """Where all the kernels' ranges are of the same sizes, each gets tables of its own, with no steps to skip."""
    whole = when or Range(program.sizes, 1, math.prod(size.high for size in program.sizes))
    ranges = {kernel.when for kernel in program.kernels if kernel.when}
    edges = sorted({0, whole.high, *(each.high for each in ranges if each.high < whole.high)})
    if len(edges) == 2 or any({*each.sizes} != {*whole.sizes} for each in ranges):
        return [when]
    return [Range(whole.sizes, low + 1, high) for low, high in pairwise(edges)]


def _may_serve(kernel: Kernel, part: Range | None) -> bool:
    if not (part and kernel.when):
        return True
    is_below = {*kernel.when.sizes} == {*part.sizes} and kernel.when.high < part.low
    return not (is_below or kernel.when.low > part.high)


def _shared_launch(scheduler: Scheduler, stretches: Sequence[Stretch], has_sizes: bool) -> PersistentLaunch:
    """What the launches of all stretches have in common. The counters fill the arguments that one has no use for."""
    tables, width = [stretch.rows for stretch in stretches], max(len(stretch.buffers) for stretch in stretches)
    bodies = [row.body for table in tables for row in table]
    counters = Workspace("counters", (scheduler.counter_bytes(max(map(len, tables))),), DType.U8)
    requires = with_implied(scheduler.requires.union(*(body.requires for body in bodies)))
    items = scheduler.group_size(bodies)
    return PersistentLaunch(
        ENTRY,
        scheduler.source(tables, width, has_sizes),
        (counters,) * (1 + width),
        (counters,),
        (scheduler.device.compute_units * items,),
        (items,),
        "sm_90a" if HOPPER.name in requires else None,
        requires,
        literals=(),
        kernels=(),
    )


def _launches(stretches: Sequence[Stretch], shared: PersistentLaunch) -> Iterator[tuple[Launch, Range | None]]:
    start = 0
    for stretch in stretches:
        if not stretch.is_joined:
            ((kernel, launch),) = stretch.steps
            yield launch, stretch.condition(kernel) or stretch.when
            continue
        joined = replace(
            shared,
            arguments=(shared.counters, *stretch.buffers, *shared.arguments[1 + len(stretch.buffers) :]),
            literals=(Literal("s32", start), Literal("s32", len(stretch.steps))),
            kernels=tuple(dict.fromkeys(kernel.name for kernel, _ in stretch.steps)),
        )
        yield joined, stretch.when
        start += len(stretch.steps)
