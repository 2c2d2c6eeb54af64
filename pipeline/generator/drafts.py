"""A kernel whose strategy is settled. Its staging may yet change, for the sake of other kernels."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace

from ..core.capabilities import MATRIX_UNITS
from ..core.device import DeviceInfo
from ..core.errors import Refusal, WorkloadError
from ..ir.computation import Computation, Contraction, Map
from ..ir.tensor import Tensor
from ..planner.groups import Group
from .program import Kernel
from .staging.sharing import Copy
from .staging.stage import Stage
from .strategies import Strategy, asked_for, candidates
from .strategies.map.elementwise import map_launch

_OPS_IN_A_NAME = 4


@contextmanager
def located(group: Group) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise WorkloadError([group.place.refused(refusal)]) from None


@dataclass(frozen=True)
class Setting:
    """What all the kernels of a Program are staged under. The fields are those of a `Stage`."""

    device: DeviceInfo
    has_sizes: bool
    unpacked: Container[Tensor] = ()
    homes: Mapping[Tensor, Copy] = field(default_factory=dict)


@dataclass(frozen=True)
class Draft:
    kernel: Kernel
    computation: Computation
    strategy: Strategy
    copies: Sequence[Copy] = ()

    @classmethod
    def of(cls, number: int, group: Group, computation: Computation, strategy: Strategy, setting: Setting) -> Draft:
        chain, why = strategy.longest_chain(computation), _why(strategy, computation, setting.device)
        group = replace(
            group,
            rounds_operands=strategy.rounds_operands,
            rounds_weights=strategy.rounds_weights,
            rounds_lhs_to_s8=strategy.rounds_lhs_to_s8,
            precision=strategy.precision,
            longest_chain=chain,
        )
        facts = strategy.name, asdict(strategy), (), computation.flops, why
        kernel = Kernel(f"k{number}_{_name(group)}", group, *facts, computation=computation)
        return cls(kernel, computation, strategy).staged(setting)

    def staged(self, setting: Setting) -> Draft:
        # The entry has no number, so that equal layers share one build; and a prefix, as `exp` is taken.
        entry = f"run_{_name(self.kernel.group)}"
        stage = Stage(setting.device, entry, map_launch, setting.unpacked, setting.homes, setting.has_sizes)
        with located(self.kernel.group):
            own = self.strategy.launches(self.computation, stage)
        kernel = replace(self.kernel, launches=(*stage.launches, *own), operands=stage.ways)
        return replace(self, kernel=kernel, copies=stage.copies)


def _name(group: Group) -> str:
    return "_".join(group.ops[:_OPS_IN_A_NAME]) + "_etc" * (len(group.ops) > _OPS_IN_A_NAME)


def _why(strategy: Strategy, computation: Computation, device: DeviceInfo) -> str:
    if asked_for(computation):
        return "the workload's settings or its image ask for it"
    legal = candidates(computation, device)
    if not isinstance(computation, Contraction):
        usual = "it needs no main loop" if isinstance(computation, Map) else "it suits these sizes on this device"
        return usual if strategy == legal[0] else "a tuning record"
    reasons = ["the cost model expects it to be fastest" if strategy == legal[0] else "a tuning record"]
    if others := list(dict.fromkeys(each.name for each in legal if each.name != strategy.name)):
        reasons.append(f"also legal: {', '.join(others)}")
    plausible = (each for each in MATRIX_UNITS if device.capabilities.issuperset(each.implies))
    missing = [each.name for each in plausible if not device.has(each)]
    if missing and (computation.narrow or computation.quantized):
        reasons.append(f"not on this card, or failed its trial: {', '.join(missing)}")
    return "; ".join(reasons)
