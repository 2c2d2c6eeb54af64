"""The scheduler for NVIDIA's GPUs: a work-group on each SM, in which teams of warps stand for a body's work-groups."""

import re
from collections.abc import Sequence
from dataclasses import astuple
from functools import partial

from ...core import limits
from ...core.capabilities import HOPPER, HOPPER_SHARED_BYTES, MMA
from ..program import Launch
from ..tiling import ceil_div, round_up
from .scheduler import LINE_BYTES, Body, Rates, Row, Scheduler

_WARP, _WARPGROUP = 32, 128
_NAMED_BARRIERS = 15
_USUAL_GROUP = 256
_MOST_GROUP = 384
"""A thread then has 168 registers, and with any more warps 128."""
_MOST_ROUNDS = 4
_LAUNCH_SECONDS = 3e-6
_LONGEST_STEP_SECONDS, _LONGEST_CROWDED_STEP_SECONDS = 400e-6, 10e-6
_FLOPS_PER_SM, _BYTES_PER_SM = 0.3e12, 20e9
_UNIT_FLOPS_PER_SM = {HOPPER.name: 3e12, MMA.name: 0.5e12}
_DESCRIPTOR_BYTES = 256

_LOCAL_ARRAYS = re.compile(r"^  __local (\w+) (\w+\[.*\])(?: __attribute__\(\(aligned\(\d+\)\)\))?;\n", re.MULTILINE)
_ARRAY = re.compile(r"(\w+)(\[[^]]*\])((?:\[[^]]*\])*)")
_KERNEL = "\nKERNEL {\n"


class NvidiaScheduler(Scheduler):
    template = "persistent/nvidia"
    # The driver allows 4,352 bytes of arguments. Prefetches take the rest of the constant memory.
    most_buffers, most_words = 500, 11_000
    most_steps, fewest_steps = 512, 4
    # Larger GEMMs were measured to be no faster as steps than in launches of their own.
    most_flops = 2e9
    patience = 2**14

    @property
    def requires(self) -> set[str]:
        return {HOPPER.name if self.device.has(HOPPER) else MMA.name}

    @property
    def prefetches(self) -> bool:
        """No description has the L2 cache's size, but Hopper's is known."""
        return self.device.has(HOPPER)

    @property
    def rates(self) -> Rates:
        count = self.device.compute_units
        units = {name: rate * count for name, rate in _UNIT_FLOPS_PER_SM.items()}
        return Rates(_LAUNCH_SECONDS, _FLOPS_PER_SM * count, _BYTES_PER_SM * count, units)

    def can_run(self, launch: Launch) -> bool:
        """setmaxnreg would move registers for the steps that follow too."""
        items = launch.local_size[0]
        fits = (items < _WARP or items % _WARP == 0) and items <= (_MOST_GROUP if launch.ptx_target else _USUAL_GROUP)
        return super().can_run(launch) and fits and "setmaxnreg" not in launch.source

    def longest_step_seconds(self, launch: Launch, tasks: int) -> float:
        """A step runs in rounds what a launch would have on an SM at once, where each hides the others' latency."""
        teams = 1 if HOPPER.name in launch.requires else max(_USUAL_GROUP // round_up(launch.local_size[0], _WARP), 1)
        rounds = ceil_div(tasks, teams * self.device.compute_units)
        if rounds == 1 or (launch.is_grid_stride and HOPPER.name not in launch.requires):
            return _LONGEST_STEP_SECONDS
        return _LONGEST_CROWDED_STEP_SECONDS if rounds <= _MOST_ROUNDS else 0

    def group_size(self, bodies: Sequence[Body]) -> int:
        return round_up(max(_USUAL_GROUP, *(body.items for body in bodies)), _WARPGROUP)

    def counter_bytes(self, most_steps: int) -> int:
        return 2 * LINE_BYTES + _DESCRIPTOR_BYTES * most_steps + 8 * self.most_buffers + 4 * self.most_groups

    def head(self, row: Row) -> list[int]:
        return [len(row.prefetches), *(word for each in row.prefetches for word in astuple(each))]

    def adapted(self, body: Body) -> str:
        """Its local arrays become the fields of `local_t`, for which each team has a part of the work-group's arena."""
        before, kernel = body.source.split(_KERNEL)
        arrays = [(kind, *each) for kind, names in _LOCAL_ARRAYS.findall(kernel) for each in _ARRAY.findall(names)]
        fields = "".join(f"{kind} {name}{first}{rest}; " for kind, name, first, rest in arrays)
        if _is_pipelined(body):
            fields = "uchar stages[SHARED_BYTES]; "
        pointers = "".join(
            f"  __local {kind} (*const {name}){rest} = ((__local local_t *)task.memory)->{name};\n"
            for kind, name, _, rest in arrays
        )
        declared = f"\ntypedef struct {{ {fields or 'uchar unused; '}}} local_t;"
        return before + declared + _KERNEL + pointers + _LOCAL_ARRAYS.sub("", kernel)

    def template_values(self, bodies: Sequence[Body]) -> dict[str, object]:
        is_hopper = self.device.has(HOPPER)
        return {
            "group_size": self.group_size(bodies),
            "descriptor_bytes": _DESCRIPTOR_BYTES,
            "most_buffers": self.most_buffers,
            "is_hopper": is_hopper,
            "local_bytes": HOPPER_SHARED_BYTES if is_hopper else self.device.local_bytes,
            "pipelined": list(filter(_is_pipelined, bodies)),
            "size_count": limits.SIZES,
            "teams": partial(self._most_teams, self.group_size(bodies)),
        }

    def _most_teams(self, group_size: int, body: Body) -> int:
        wanted = 1 if _is_pipelined(body) else ceil_div(int(body.tasks), self.device.compute_units)
        return min(wanted, group_size // round_up(body.items, _WARP), _NAMED_BARRIERS)


def _is_pipelined(body: Body) -> bool:
    """It is fed by TMA: see kernels/include/hopper.cl."""
    return HOPPER.name in body.requires
