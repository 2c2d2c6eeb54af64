"""Chooses a strategy for each fused group, and makes the Program."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace

from ..core.capabilities import MATRIX_UNITS
from ..core.device import DeviceInfo
from ..core.errors import Refusal, WorkloadError
from ..ir.computation import Computation, Contraction, Map
from ..planner.groups import Group, Plan
from ..planner.lowering import lower
from .program import Kernel, Program, assemble
from .strategies import Strategy, candidates, check_request
from .strategies.gemm.portable_tile import PortableTile

Chooser = Callable[[Computation, DeviceInfo], Strategy]
"""Picks a strategy and its settings."""

_OPS_IN_A_NAME = 4


def default_choice(computation: Computation, device: DeviceInfo) -> Strategy:
    return candidates(computation, device)[0]


@contextmanager
def _located(group: Group) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise WorkloadError([(group.root or group.nodes[0]).place.refused(refusal)]) from None


def check_settings(group: Group) -> None:
    """Refuses what `generate` would refuse for every device."""
    with _located(group):
        check_request(lower(group))


def generate(plan: Plan, device: DeviceInfo, choose: Chooser = default_choice) -> Program:
    kernels = []
    for number, group in enumerate(plan.groups, 1):
        computation = lower(group)
        name = "_".join(group.ops[:_OPS_IN_A_NAME]) + "_etc" * (len(group.ops) > _OPS_IN_A_NAME)
        # The entry has no number, so that equal layers share one build; and a prefix, as `exp` is taken.
        with _located(group):
            strategy = choose(computation, device)
            launches = strategy.launches(computation, device, f"run_{name}")
        group = replace(
            group, rounds_operands=strategy.rounds_operands, longest_chain=strategy.longest_chain(computation)
        )
        kernels.append(
            Kernel(
                f"k{number}_{name}",
                group,
                strategy.name,
                asdict(strategy),
                tuple(launches),
                computation.flops,
                _why(strategy, computation, device),
            )
        )
    return assemble(kernels, plan.graph.outputs.values())


def _why(strategy: Strategy, computation: Computation, device: DeviceInfo) -> str:
    if not isinstance(computation, Contraction):
        usual = "it needs no main loop" if isinstance(computation, Map) else "it suits these sizes on this device"
        return usual if strategy == default_choice(computation, device) else "a tuning record"
    if computation.strategy or PortableTile.is_required(computation):
        return "the workload's settings or its image ask for it"
    legal = candidates(computation, device)
    reasons = ["the device's model expects it to be fastest" if strategy == legal[0] else "a tuning record"]
    if others := list(dict.fromkeys(each.name for each in legal if each.name != strategy.name)):
        reasons.append(f"also legal: {', '.join(others)}")
    missing = [
        each.name for each in MATRIX_UNITS if device.capabilities.issuperset(each.implies) and not device.has(each)
    ]
    if missing and (computation.narrow or computation.quantized):
        reasons.append(f"not on this card, or failed its trial: {', '.join(missing)}")
    return "; ".join(reasons)
