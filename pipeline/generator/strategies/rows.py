"""Softmax, the norms and reductions. Which way a vector's lanes go depends on how the rows lie in memory."""

from dataclasses import dataclass, replace
from typing import Self

from ...core.computation import Computation, Rows
from ...core.device import DeviceInfo
from ...core.index import Var
from . import operands
from .base import ceil_div, power_of_two_above, power_of_two_below
from .passes import WARP, Passes, regular_run

_CPU_KEPT_ELEMENTS = 2**17
_CPU_ITEM_ELEMENTS = (2**14, 2**17)
_CPU_PART_ELEMENTS = 2**17
_GPU_ACCESS_BYTES = 16
_GPU_ITEMS_PER_UNIT = 1024
"""Enough loads in flight to cover the memory's latency."""


def _run(problem: Rows, var: Var) -> int:
    """How many values of `var` lie together."""
    return regular_run(problem, var) if operands.runs_along(problem.element, var) else 1


def _goes_across(problem: Rows, device: DeviceInfo) -> bool:
    shortest, enough_rows = (device.vector_lanes, device.vector_lanes) if device.is_cpu else (4, WARP)
    along = _run(problem, problem.column)
    return _run(problem, problem.row) > along or (along < shortest and problem.row.size >= enough_rows)


def _lanes(problem: Rows, var: Var, device: DeviceInfo) -> int:
    if device.is_cpu:
        return min(device.vector_lanes, power_of_two_above(regular_run(problem, var)))
    # A GPU splits a vector that is not aligned, and single elements are better shared among neighbouring items.
    offset = operands.largest_load(problem.element).offset
    lanes = min(_GPU_ACCESS_BYTES // operands.item_bytes(problem.element), power_of_two_below(_run(problem, var)))
    while not offset.substitute({var: Var("vector", ceil_div(var.size, lanes)).index * lanes}).is_multiple_of(lanes):
        lanes //= 2
    return lanes


def _group_size(device: DeviceInfo, lanes: int, most: int = 256) -> int:
    """Each item may put `lanes` values in local memory."""
    return power_of_two_below(min(most, device.max_work_group, device.local_bytes // (4 * lanes)))


def _most_in_registers(device: DeviceInfo) -> int:
    return 128 if device.inline_ptx else 32


def _cpu_parts(problem: Rows, items: int, device: DeviceInfo) -> int:
    """Parts cost launches, so they are for a few long rows that would leave cores idle."""
    launches = 1 if problem.collapses else 2 * len(problem.passes)
    elements = problem.row.size * problem.column.size
    if items >= (device.compute_units if problem.collapses else device.compute_units // 2 + 1):
        return 1
    if elements < 2 * launches * _CPU_PART_ELEMENTS:
        return 1
    return max(min(ceil_div(4 * device.compute_units, items), problem.column.size // 64), 1)


@dataclass(frozen=True)
class _Chosen(Passes):
    def _on_gpu(self, problem: Rows, rows: int, columns: int, device: DeviceInfo) -> list[Self]:
        """Completes the settings, given the numbers of vectors down and along the rows."""
        steps = ceil_div(columns, self.team)
        keeps = not problem.collapses and steps * self.lanes <= _most_in_registers(device)
        whole = replace(self, keeps=keeps)
        items = ceil_div(rows, self.teams) * self.teams * self.team
        parts = min(_GPU_ITEMS_PER_UNIT * device.compute_units // items, steps // self.unroll)
        if parts < 2 or keeps:
            return [whole]
        split = replace(self, parts=ceil_div(steps, ceil_div(steps, parts)))
        return [split, whole] if parts >= (4 if problem.collapses else 8) else [whole, split]


@dataclass(frozen=True)
class AlongRows(_Chosen):
    """For rows whose elements lie together."""

    name = "along_rows"
    across = False

    @classmethod
    def candidates(cls, computation: Computation, device: DeviceInfo) -> list[Self]:
        if not isinstance(computation, Rows) or _goes_across(computation, device):
            return []
        rows, length = computation.row.size, computation.column.size
        lanes = _lanes(computation, computation.column, device)
        vectors = ceil_div(length, lanes)
        found = []
        if device.is_cpu:
            parts = _cpu_parts(computation, rows, device)
            keeps = not computation.collapses and parts == 1 and length <= _CPU_KEPT_ELEMENTS
            for elements in _CPU_ITEM_ELEMENTS:
                repeats = min(ceil_div(elements, length), ceil_div(rows, device.compute_units))
                found += [cls(lanes, unroll, repeats=repeats, keeps=keeps, parts=parts) for unroll in (4, 8)]
            return list(dict.fromkeys(found))
        most = _group_size(device, 1)
        filling = power_of_two_above(ceil_div(_GPU_ITEMS_PER_UNIT * device.compute_units, rows))
        for steps in (4, 2, 8):
            team = min(
                max(power_of_two_above(ceil_div(vectors, steps)), min(filling, power_of_two_above(vectors))), most
            )
            teams = min(max(min(128, most) // team, 1), max(power_of_two_above(rows), WARP // team))
            found += cls(lanes, 4, team, teams)._on_gpu(computation, rows, vectors, device)
        return list(dict.fromkeys(found))


@dataclass(frozen=True)
class AcrossRows(_Chosen):
    """For rows along a leading or middle axis, and for very short ones."""

    name = "across_rows"
    across = True

    @classmethod
    def candidates(cls, computation: Computation, device: DeviceInfo) -> list[Self]:
        if not isinstance(computation, Rows) or not _goes_across(computation, device):
            return []
        length, run = computation.column.size, regular_run(computation, computation.row)
        lanes = _lanes(computation, computation.row, device)
        vectors = computation.row.size // run * ceil_div(run, lanes)
        found = []
        if device.is_cpu:
            for widest in (1024, 128):
                # Long runs suit the prefetcher, so the sums live in the L1 cache.
                widest = max(widest // lanes, 1) if length > 8 else 1
                fitting = _CPU_KEPT_ELEMENTS // (length * lanes)
                keeps = not computation.collapses and fitting >= min(2, vectors)
                span = min(widest, ceil_div(run, lanes), fitting if keeps else widest)
                parts = 1 if keeps else _cpu_parts(computation, ceil_div(vectors, span), device)
                if parts == 1:
                    span = min(span, ceil_div(vectors, device.compute_units))
                repeats = min(
                    ceil_div(_CPU_ITEM_ELEMENTS[0], span * lanes * length),
                    ceil_div(vectors, span * device.compute_units),
                )
                found += [cls(lanes, u, span=span, repeats=repeats, keeps=keeps, parts=parts) for u in (4, 8)]
            return list(dict.fromkeys(found))
        most = _group_size(device, lanes)
        filling = power_of_two_above(ceil_div(_GPU_ITEMS_PER_UNIT * device.compute_units, vectors))
        fitting = 1 if computation.collapses else power_of_two_above(ceil_div(length * lanes, 32))
        for narrowest in (8, 32, 4):
            narrowest = min(narrowest * max(4 // lanes, 1), WARP, power_of_two_above(vectors), most)
            team = min(max(filling, fitting), power_of_two_below(length // 2), most // narrowest)
            teams = min(most // team, power_of_two_above(vectors))
            found += cls(lanes, 4, team, teams)._on_gpu(computation, vectors, length, device)
        return list(dict.fromkeys(found))
