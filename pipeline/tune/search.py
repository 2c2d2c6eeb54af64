"""Searches each problem's strategies and settings within a time budget, and records the fastest."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..core.device import DeviceInfo
from ..core.errors import DeviceError, Refusal, WorkloadError
from ..generator.problems import problem_name
from ..generator.strategies import Strategy, candidates
from ..planner.fusion import make_plan
from ..planner.graph import build_graph
from ..planner.lowering import lower
from ..runner.records import read_records, recorded, save_record
from ..suite.collection import Entry
from ..workers.supervisor import Supervisor
from .timing import PairedTimes, time_pair

_CANDIDATE_SECONDS = 120
_WORTH_KEEPING = 0.97
"""A candidate must take at most this share of the best's time, twice over, or noise would pick winners."""


@dataclass
class Search:
    """One problem's progress. `entry` is a case that has it."""

    problem: str
    entry: Entry
    best: Strategy
    untried: list[Strategy]
    before_ms: float | None = None
    speedup: float = 1.0
    tried: int = 0
    rejected: list[str] = field(default_factory=list)

    @property
    def left(self) -> int:
        """Candidates yet to try. The first to go is `best` itself."""
        return len(self.untried) + (self.tried == 0)


def searches(entries: Iterable[Entry], device: DeviceInfo, file: Path) -> list[Search]:
    """One per distinct problem that runs on every call. Raises WorkloadError for an invalid case."""
    records = read_records(file)
    found: dict[str, Search] = {}
    for entry in entries:
        case = entry.case()
        if case.expect.error:
            continue
        for group in (group for group in make_plan(build_graph(case)).groups if not group.const):
            computation = lower(group)
            try:
                start = recorded(records, computation, device)
            except Refusal as refusal:
                raise WorkloadError([group.place.refused(refusal)]) from None
            except DeviceError:
                continue
            others = _in_order([each for each in candidates(computation, device) if each != start], start)
            if others:
                name = problem_name(computation)
                found.setdefault(name, Search(name, entry, start, others))
    return list(found.values())


def _in_order(others: list[Strategy], start: Strategy) -> list[Strategy]:
    """Mostly the starting strategy's own settings, with the best of each other one early on."""
    seen: Counter[str] = Counter()

    def turn(strategy: Strategy) -> int:
        seen[strategy.name] += 1
        return seen[strategy.name] * (1 if strategy.name == start.name else 6)

    return sorted(others, key=turn)


class Tuner:
    """Every win is saved at once, so that an interrupted search keeps it."""

    def __init__(self, supervisor: Supervisor, wanted: str | None, device: DeviceInfo, file: Path) -> None:
        self._supervisor, self._wanted, self._device, self._file = supervisor, wanted, device, file

    def run(
        self, pending: list[Search], budget: float, clock: Callable[[], float] = time.monotonic
    ) -> Iterator[Search]:
        """Yields after each candidate. What one problem leaves of its share goes to the rest."""
        end = clock() + budget
        for position, search in enumerate(pending):
            share_ends = clock() + (end - clock()) / (len(pending) - position)
            while search.left and clock() < share_ends:
                self._try_next(search)
                yield search

    def _time_pair(self, search: Search, candidate: Strategy) -> PairedTimes:
        return self._supervisor.call(
            time_pair, search.entry, self._wanted, search.problem, search.best, candidate, timeout=_CANDIDATE_SECONDS
        )

    def _try_next(self, search: Search) -> None:
        is_start = search.before_ms is None
        candidate = search.untried.pop(0) if search.tried else search.best
        if is_start:
            search.best = candidate
        search.tried += 1
        try:
            first = self._time_pair(search, candidate)
            second = self._time_pair(search, candidate) if first.ratio < _WORTH_KEEPING and not is_start else first
        except (DeviceError, WorkloadError) as error:
            search.rejected.append(f"{candidate}: {error}")
            return
        if is_start:
            search.before_ms = first.best_ms
        elif second.ratio < _WORTH_KEEPING:
            search.best, search.speedup = candidate, search.speedup / second.ratio
        else:
            return
        save_record(self._file, self._device, search.problem, search.best, second.candidate_ms)
