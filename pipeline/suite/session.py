"""Runs or checks a collection of cases."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING

from ..case import DEFAULT_REPEAT, Outcome, check_case, refused, run_case
from ..core.errors import UsageError
from ..core.results import CaseResult, DeviceSummary, Report
from .collection import DICT_NAME, Entry, Unreadable

if TYPE_CHECKING:
    from ..runner.device import Device


@dataclass
class Session:
    """The options of one run, and the results so far."""

    wanted_device: str | int | None = None
    fuse: bool = True
    repeat: int = DEFAULT_REPEAT
    check_only: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.repeat, Integral) or self.repeat < 1:
            raise UsageError(f"repeat must be a whole number from 1, not {self.repeat!r}")
        self.device: Device | None = None
        self._results: list[CaseResult] = []

    def run(self, entries: Iterable[Entry | Unreadable]) -> Iterator[Outcome]:
        for entry in entries:
            outcome = self._outcome(entry)
            outcome = replace(outcome, result=replace(outcome.result, repro=self._repro(entry)))
            self._results.append(outcome.result)
            yield outcome

    def report(self) -> Report:
        summary = None
        if self.device:
            info = self.device.info
            summary = DeviceSummary(name=info.name, platform=info.platform, driver=info.driver)
        return Report(device=summary, cases=tuple(self._results))

    def _outcome(self, entry: Entry | Unreadable) -> Outcome:
        if isinstance(entry, Unreadable):
            return Outcome(refused(entry.name, entry.error, entry.expected))
        if self.check_only:
            return check_case(entry.case(), self.fuse)
        return run_case(entry.case(), self._select_device, self.fuse, self.repeat)

    def _select_device(self) -> Device:
        from ..runner.discovery import select

        self.device = self.device or select(self.wanted_device)
        return self.device

    def _repro(self, entry: Entry | Unreadable) -> str:
        name = entry.name if isinstance(entry, Unreadable) else entry.workload.place.source.name
        if name == DICT_NAME:
            return ""
        words = entry.options() if isinstance(entry, Entry) else []
        words += [] if self.wanted_device is None else ["--device", str(self.wanted_device)]
        return run_command(name, *words, *["--no-fuse"] * (not self.fuse))


def run_command(file: str, *options: str) -> str:
    """The shell command that runs a file, whose name could be read as an option or as a command."""
    is_plain = ("." in file or "/" in file) and not file.startswith("-")
    return shlex.join(["aclrun", file if is_plain else f"./{file}", *options])
