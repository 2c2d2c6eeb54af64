"""What runs inside a worker process."""

import gc
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..case import Outcome, run_case
from ..core.errors import NoDeviceError
from ..core.results import DeviceSummary
from .collection import Entry
from .job import Job
from .turns import Turns

if TYPE_CHECKING:
    from ..runner.device import Device

TIMED_OUT = -signal.SIGALRM
"""The exit code of a process that passed its time limit."""
OPENING_SECONDS = 120


@dataclass(frozen=True)
class Setup:
    device: str | int | None
    scratch: Path
    """A folder that lasts as long as the run."""
    has_neighbours: bool
    private_builds: bool = False

    def turns(self) -> Turns:
        return Turns(self.scratch if self.has_neighbours else None)


def start(setup: Setup, parent: int) -> DeviceSummary | None:
    """The first task. Having no device is an error only once a valid case needs one."""
    # A collection would write to every object of a forked parent, and so copy the whole suite's workloads.
    gc.freeze()
    # Python's own handlers cannot run while a driver holds the thread.
    for number in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    # The process is killed in the end, and cleans nothing up.
    tempfile.tempdir = str(setup.scratch)
    if setup.private_builds:
        from ..runner.environment import keep_builds_in

        keep_builds_in(setup.scratch / "builds")
    try:
        with _time_limit(OPENING_SECONDS):
            return _summary(_device(setup))
    except NoDeviceError:
        return None


def run(setup: Setup, job: Job) -> Outcome:
    assert isinstance(job.entry, Entry)
    turns = setup.turns()
    used: list[Device] = []

    @contextmanager
    def alone() -> Iterator[None]:
        with ExitStack() as turn:
            with _time_limit_paused():
                turn.enter_context(turns.alone())
            try:
                yield
            finally:
                with _time_limit_paused():
                    turn.close()

    def device() -> "Device":
        used.append(_device(setup))
        used[0].alone = alone
        return used[0]

    with turns.working(), _time_limit(job.timeout):
        outcome = run_case(job.entry.case(), device, job.fuse, job.repeat)
    result = replace(outcome.result, device=_summary(used[0]) if used else None)
    return Outcome(result, outcome.outputs if job.keep_outputs else {})


def _device(setup: Setup) -> "Device":
    from ..runner.discovery import select

    return select(setup.device)


def _summary(device: "Device") -> DeviceSummary:
    return DeviceSummary(name=device.info.name, platform=device.info.platform, driver=device.info.driver)


def _end_with(parent: int) -> None:
    """A run that is killed outright must not leave a hung kernel behind."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


@contextmanager
def _time_limit(seconds: float | None) -> Iterator[None]:
    """The system ends the process. Unlike the pool's own limit, this one can leave out the wait for other workers."""
    signal.setitimer(signal.ITIMER_REAL, seconds or 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@contextmanager
def _time_limit_paused() -> Iterator[None]:
    remaining, _ = signal.setitimer(signal.ITIMER_REAL, 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, remaining)
