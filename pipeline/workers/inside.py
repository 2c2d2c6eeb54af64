"""What every worker process does: its start, its device and its time limit."""

import gc
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ..core.device import DeviceInfo
from ..core.errors import NoDeviceError
from .turns import Turns

if TYPE_CHECKING:
    from ..runner.device import Device

Result = TypeVar("Result")

TIMED_OUT = -14
"""The exit code of a process that SIGALRM ended."""


@dataclass(frozen=True)
class Setup:
    device: str | int | None
    scratch: Path
    """A folder that lasts as long as the run."""
    has_neighbours: bool = False
    """Other workers time kernels on the same device."""
    is_pinned: bool = True
    private_builds: bool = False
    crashing: Mapping[int, str] = field(default_factory=dict)
    """The devices whose trial ends its process, by index, and how."""

    def turns(self) -> Turns:
        return Turns(self.scratch if self.has_neighbours else None)


_setups: list[Setup] = []


def setup() -> Setup:
    return _setups[-1]


def start(given: Setup, parent: int) -> None:
    _setups.append(given)
    # A collection would write to every object of a forked parent, and so copy the whole suite's workloads.
    gc.freeze()
    # Python's own handlers cannot run while a driver holds the thread.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    # The process is killed in the end, and cleans nothing up.
    tempfile.tempdir = str(given.scratch)
    if not given.is_pinned:
        os.environ["POCL_AFFINITY"] = "0"
    if given.private_builds:
        from ..runner.environment import keep_builds_in

        keep_builds_in(given.scratch / "builds")
    if given.crashing:
        from ..runner.discovery import rule_out

        rule_out(given.crashing)


def device() -> "Device":
    from ..runner.discovery import select

    return select(setup().device)


def device_info() -> DeviceInfo:
    return device().info


def device_info_if_any() -> DeviceInfo | None:
    """Having no device is an error only once a task needs one."""
    try:
        return device_info()
    except NoDeviceError:
        return None


def device_count() -> int:
    from ..runner.discovery import listed

    return len(listed())


def device_fault(index: int) -> str | None:
    from ..runner.discovery import listed

    return listed()[index].fault


def perform(task: Callable[..., Result], arguments: tuple[Any, ...], seconds: float | None) -> tuple[Result, int]:
    """The task's result, and the bytes that the process holds after it."""
    import psutil

    with time_limit(seconds):
        return task(*arguments), psutil.Process().memory_info().rss


def _end_with(parent: int) -> None:
    """A run that is killed outright must not leave a hung kernel behind."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _set_alarm(seconds: float) -> float:
    """Returns what was left of the last one. Windows has no alarms, and so no limit."""
    if not hasattr(signal, "setitimer"):
        return 0
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    return signal.setitimer(signal.ITIMER_REAL, seconds)[0]


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """The system ends the process. It replaces any outer limit meanwhile, so None leaves a wait uncounted."""
    outer = _set_alarm(seconds or 0)
    try:
        yield
    finally:
        _set_alarm(outer)
