"""Times one problem: ours and each peer, with every result checked."""

import math
import multiprocessing
import statistics
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from aclrun.case import measure
from aclrun.core.dtypes import Array
from aclrun.model import Loaded
from aclrun.planner.fusion import make_plan
from aclrun.planner.graph import build_graph
from aclrun.runner.device import Device
from aclrun.runner.discovery import select

from .clocks import SHORT_SECONDS, opencl_clock, wall_clock
from .peers import Inputs, Peer
from .problems import Problem

_BEYOND_L2_BYTES = 128 * 2**20
_MOST_COPIES = 32


@dataclass(frozen=True)
class Times:
    """Seconds per run. A peer's is scaled to the problem's whole work."""

    strategy: str
    ours: float
    peers: dict[Peer, float]


def contest(problem: Problem, peers: Sequence[Peer], wanted: str, rounds: int) -> Times:
    device, case = select(wanted), problem.case()
    load = partial(Loaded, case, make_plan(build_graph(case)), device)
    first = load()
    outcome = measure(case, first, {}, 3)
    if outcome.result.status != "passed":
        raise SystemExit(f"{problem.label}: {outcome.result.message}")
    (result,) = outcome.outputs.values()
    inputs = {tensor.name: array for tensor, array in first.inputs.items()}
    copies = 1
    if not device.info.is_cpu and (outcome.result.time_ms or 0) * 1e-3 < SHORT_SECONDS:
        copies = min(math.ceil(_BEYOND_L2_BYTES / sum(array.nbytes for array in inputs.values())), _MOST_COPIES)
    runs = [partial(_run, loaded, device) for loaded in (first, *(load() for _ in range(copies - 1)))]
    clock = wall_clock if device.info.is_cpu else opencl_clock(device.queue)
    ours: list[float] = []
    theirs: dict[Peer, list[float]] = {peer: [] for peer in peers}
    for _ in range(rounds):
        ours.append(clock(runs))
        for peer, times in theirs.items():
            task = partial(_time_peer, peer, inputs, peer.expected(inputs, result), wanted, copies)
            if device.info.is_cpu:
                # A process of its own, since idle BLAS threads spin and would slow the next contender.
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    times.append(process.submit(task).result())
            else:
                times.append(task())
    medians = {peer: statistics.median(times) / peer.work_share for peer, times in theirs.items()}
    return Times(outcome.result.kernels[0].strategy, statistics.median(ours), medians)


def _run(loaded: Loaded, device: Device) -> None:
    loaded.executable.enqueue(loaded.executable.per_run)
    if device.info.is_cpu:
        device.queue.finish()


def _time_peer(peer: Peer, inputs: Inputs, expected: Array, wanted: str, copies: int) -> float:
    times: list[float] = []
    for variants in zip(*(peer.variants(inputs, partial(select, wanted)) for _ in range(copies)), strict=True):
        variant, want = variants[0], expected[:4096].astype(np.float64)
        got = variant.read(variant.run())[: len(want)]
        if not np.linalg.norm(got - want) <= peer.most_error * np.linalg.norm(want):
            raise SystemExit(f"{peer.name} gave another result")
        times.append(variant.clock([each.run for each in variants]))
    return min(times, default=math.nan)
