"""Chooses a strategy for each fused group, and makes the Program."""

from collections.abc import Callable
from dataclasses import asdict, replace

from ..core.computation import Computation, Contraction
from ..core.device import DeviceInfo
from ..core.errors import Refusal, WorkloadError
from ..planner.fusion import Plan
from ..planner.lowering import lower
from .program import Kernel, Program, assemble
from .strategies import Strategy, candidates

Chooser = Callable[[Computation, DeviceInfo], Strategy]
"""Picks a strategy and its settings."""

_OPS_IN_A_NAME = 4


def default_choice(computation: Computation, device: DeviceInfo) -> Strategy:
    return candidates(computation, device)[0]


def generate(plan: Plan, device: DeviceInfo, choose: Chooser = default_choice) -> Program:
    read = {tensor for group in plan.groups for tensor in group.inputs}
    kept = [*(tensor for tensor in plan.graph.inputs if tensor in read), *plan.graph.outputs.values()]
    kernels = []
    for number, group in enumerate(plan.groups, 1):
        computation = lower(group)
        name = "_".join(group.ops[:_OPS_IN_A_NAME]) + "_etc" * (len(group.ops) > _OPS_IN_A_NAME)
        # The entry has no number, so that equal layers share one build; and a prefix, as `exp` is taken.
        try:
            strategy = choose(computation, device)
            launches = strategy.launches(computation, device, f"run_{name}")
        except Refusal as refusal:
            raise WorkloadError([(group.root or group.nodes[0]).place.refused(refusal)]) from None
        group = replace(group, rounds_operands=strategy.rounds_operands)
        flops = computation.flops if isinstance(computation, Contraction) else 0
        kernels.append(Kernel(f"k{number}_{name}", group, strategy.name, asdict(strategy), tuple(launches), flops))
    return assemble(kernels, kept)
