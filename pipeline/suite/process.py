"""One long-lived process with a device open, which may crash or hang at no cost to its parent."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

import pebble

from ..case import Outcome
from ..core.errors import DeviceError, NoDeviceError
from ..core.results import DeviceSummary
from . import tasks
from .job import Job
from .turns import rest_idle_threads

Result = TypeVar("Result")

# How often a pool looks for a crash or for the order to stop. The default would add 0.1 s to every command.
pebble.CONSTS.sleep_unit = 0.02


_CASES_TO_SETTLE = 10
_MOST_GROWTH = 48 * 2**20
"""With many distinct kernels a process grows by about 0.4 MB a case, which only a new process gives back."""


def _run_and_weigh(setup: tasks.Setup, job: Job) -> tuple[Outcome, int]:
    import psutil

    return tasks.run(setup, job), psutil.Process().memory_info().rss


class Crashed(DeviceError):
    pass


class TimedOut(DeviceError):
    pass


def crashed(error: pebble.ProcessExpired) -> Crashed:
    cause = signal.strsignal(-error.exitcode) if error.exitcode < 0 else f"exit status {error.exitcode}"
    return Crashed(f"the worker process crashed: {cause}")


def _context(fork: bool) -> Any:
    if fork:
        return multiprocessing.get_context("fork")
    # Unlike multiprocessing's spawn, loky's does not run the caller's script again.
    from loky.backend import get_context

    return get_context("loky")


class Process:
    """A pool of one, so that its owner knows which process ran a case, and can retire it.

    A fork saves the imports, and is only safe from a process that has loaded no driver. `stop` is for any thread.
    """

    def __init__(self, setup: tasks.Setup, fork: bool = False) -> None:
        self.setup = setup
        self.cases = 0
        self.has_grown = False
        self._settled_bytes: int | None = None
        self._pool = pebble.ProcessPool(1, initializer=rest_idle_threads, context=_context(fork))
        self._guard = threading.Lock()
        self._is_stopped = False
        self._started = self._schedule(tasks.start, setup, os.getpid())

    @property
    def is_alive(self) -> bool:
        return self._pool.active

    def device(self) -> DeviceSummary | None:
        """Waits for the process to be ready."""
        try:
            return _result(self._started)
        except DeviceError as error:
            raise NoDeviceError(f"no usable OpenCL device: while one was being opened, {error}") from None

    def run(self, job: Job) -> Outcome:
        """Raises Crashed, TimedOut and NoDeviceError, or CancelledError once stopped."""
        self.cases += 1
        outcome, resident = _result(self._schedule(_run_and_weigh, self.setup, job))
        if self.cases >= _CASES_TO_SETTLE:
            self._settled_bytes = self._settled_bytes or resident
            self.has_grown = resident > self._settled_bytes + _MOST_GROWTH
        return outcome

    def stop(self) -> None:
        with self._guard:
            if not self._is_stopped:
                self._is_stopped = True
                self._pool.stop()
                self._latest.cancel()
                self._pool.join()

    def _schedule(self, task: Callable[..., Result], *arguments: Any) -> Future[Result]:
        with self._guard:
            if self._is_stopped:
                raise CancelledError
            self._latest: Future[Any] = self._pool.schedule(task, arguments)
            return self._latest


def _result(future: Future[Result]) -> Result:
    try:
        return future.result()
    except pebble.ProcessExpired as error:
        if error.exitcode == tasks.TIMED_OUT:
            raise TimedOut("it timed out") from None
        raise crashed(error) from None
    except BrokenProcessPool:
        raise Crashed("the worker process ended before it began the work") from None
    except (NoDeviceError, CancelledError):
        raise
    except Exception as error:  # Whatever a driver, a cache or aclrun itself raises costs one case.
        raise Crashed(f"the worker process raised {type(error).__name__}: {error}") from None
