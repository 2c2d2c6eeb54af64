"""Chooses a strategy for each fused group, and makes the Program."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

from ..core.capabilities import MATRIX_UNITS
from ..core.device import DeviceInfo
from ..core.errors import Refusal, WorkloadError
from ..ir.computation import Computation, Contraction, Map
from ..ir.tensor import Tensor
from ..planner.groups import Group, Plan
from ..planner.lowering import lower
from .program import Kernel, Program, assemble
from .staging.sharing import Copy, held_twice, share
from .staging.stage import Stage
from .strategies import Strategy, asked_for, candidates, check_request
from .strategies.map.elementwise import map_launch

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
        raise WorkloadError([group.place.refused(refusal)]) from None


def check_settings(group: Group) -> None:
    """Refuses what `generate` would refuse for every device."""
    with _located(group):
        check_request(lower(group))


@dataclass(frozen=True)
class _Draft:
    """A kernel whose strategy is settled. Its staging may yet change, for the sake of other kernels."""

    kernel: Kernel
    computation: Computation
    strategy: Strategy
    copies: Sequence[Copy] = ()

    def staged(self, device: DeviceInfo, unpacked: Container[Tensor], homes: Mapping[Tensor, Copy]) -> "_Draft":
        # The entry has no number, so that equal layers share one build; and a prefix, as `exp` is taken.
        stage = Stage(device, f"run_{_name(self.kernel.group)}", map_launch, unpacked, homes)
        with _located(self.kernel.group):
            own = self.strategy.launches(self.computation, stage)
        kernel = replace(self.kernel, launches=(*stage.launches, *own), operands=stage.ways)
        return replace(self, kernel=kernel, copies=stage.copies)


def generate(plan: Plan, device: DeviceInfo, choose: Chooser = default_choice) -> Program:
    drafts = [_chosen(n, group, device, choose).staged(device, (), {}) for n, group in enumerate(plan.groups, 1)]
    results = list(plan.graph.outputs.values())

    def doubled() -> set[Tensor]:
        return held_twice([each.kernel for each in drafts], (copy for each in drafts for copy in each.copies), results)

    def restage(changed: set[Tensor], unpacked: Container[Tensor], homes: Mapping[Tensor, Copy]) -> None:
        drafts[:] = (
            each if changed.isdisjoint(each.kernel.group.inputs) else each.staged(device, unpacked, homes)
            for each in drafts
        )

    if twice := doubled():
        # First gathers move to a packed copy, as for a tied embedding. What is then still held twice stays unpacked.
        homes = {c.source: c for each in drafts for c in each.copies if c.source in twice and c.can_stand_in}
        restage(set(homes), (), homes)
        twice = doubled()
        restage(twice, twice, {source: copy for source, copy in homes.items() if source not in twice})
    return assemble(share([each.kernel for each in drafts])[0], results)


def _name(group: Group) -> str:
    return "_".join(group.ops[:_OPS_IN_A_NAME]) + "_etc" * (len(group.ops) > _OPS_IN_A_NAME)


def _chosen(number: int, group: Group, device: DeviceInfo, choose: Chooser) -> _Draft:
    with _located(group):
        computation = lower(group)
        strategy = choose(computation, device)
    group = replace(group, rounds_operands=strategy.rounds_operands, longest_chain=strategy.longest_chain(computation))
    why = _why(strategy, computation, device)
    kernel = Kernel(f"k{number}_{_name(group)}", group, strategy.name, asdict(strategy), (), computation.flops, why)
    return _Draft(kernel, computation, strategy)


def _why(strategy: Strategy, computation: Computation, device: DeviceInfo) -> str:
    if asked_for(computation):
        return "the workload's settings or its image ask for it"
    if not isinstance(computation, Contraction):
        usual = "it needs no main loop" if isinstance(computation, Map) else "it suits these sizes on this device"
        return usual if strategy == default_choice(computation, device) else "a tuning record"
    legal = candidates(computation, device)
    reasons = ["the device's model expects it to be fastest" if strategy == legal[0] else "a tuning record"]
    if others := list(dict.fromkeys(each.name for each in legal if each.name != strategy.name)):
        reasons.append(f"also legal: {', '.join(others)}")
    plausible = (each for each in MATRIX_UNITS if device.capabilities.issuperset(each.implies))
    missing = [each.name for each in plausible if not device.has(each)]
    if missing and (computation.narrow or computation.quantized):
        reasons.append(f"not on this card, or failed its trial: {', '.join(missing)}")
    return "; ".join(reasons)
