"""One long-lived worker process."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TypeVar

import pebble

from ..core.errors import AclrunError, DeviceError
from . import inside
from .turns import rest_idle_threads

Result = TypeVar("Result")

# How often a pool looks for a crash or for the order to stop. The default would add 0.1 s to every command.
pebble.CONSTS.sleep_unit = 0.02

_TASKS_TO_SETTLE = 10
_MOST_GROWTH = 48 * 2**20
"""With many distinct kernels a process grows by about 0.4 MB a case, which only a new process gives back."""


class Crashed(DeviceError):
    """Its text is the cause alone, such as "Segmentation fault"."""

    def __str__(self) -> str:
        return f"the worker process crashed: {self.args[0]}"


class TimedOut(DeviceError):
    pass


def _context(fork: bool) -> Any:
    if fork:
        return multiprocessing.get_context("fork")
    # Unlike multiprocessing's spawn, loky's does not run the caller's script again.
    from loky.backend import get_context, resource_tracker

    # Starting either unblocks SIGINT, so it must not be left to the worker's start.
    resource_tracker.ensure_running()
    if os.name == "posix":
        import_module("multiprocessing.resource_tracker").ensure_running()
    return get_context("loky")


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """A process started meanwhile stays so. Ctrl-C reaches the whole group, and would break off its imports."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Process:
    """A pool of one, so that its owner knows which process ran a task, and can retire it.

    A fork saves the imports, and is only safe from a process that has loaded no driver. `stop` is for any thread.
    """

    def __init__(self, setup: inside.Setup, fork: bool = False) -> None:
        self.setup = setup
        self.has_grown = False
        self._tasks = 0
        self._settled_bytes: int | None = None
        # Python forbids children to a daemon, such as a worker of Dask or of a Pool. Ours end with their parent.
        multiprocessing.current_process().daemon = False
        self._pool = pebble.ProcessPool(1, initializer=rest_idle_threads, context=_context(fork))
        self._guard = threading.Lock()
        self._is_stopped = False
        self._pending: list[Future[Any]] = []
        with _deaf_to_interrupts():
            self.begin(inside.start, setup, os.getpid())

    @property
    def is_alive(self) -> bool:
        return self._pool.active

    def begin(self, task: Callable[..., Result], *arguments: Any, timeout: float | None = None) -> Callable[[], Result]:
        """Returns the wait for the result.

        That raises the task's own AclrunError, Crashed or TimedOut, or CancelledError once stopped.
        """
        with self._guard:
            if self._is_stopped:
                raise CancelledError
            future = self._pool.schedule(inside.perform, (task, arguments, timeout))
            self._pending = [*(each for each in self._pending if not each.done()), future]

        def wait() -> Result:
            result, resident = _result(future, timeout)
            self._weigh(resident)
            return result  # type: ignore[no-any-return]

        return wait

    def stop(self) -> None:
        with self._guard:
            if not self._is_stopped:
                self._is_stopped = True
                self._pool.stop()
                for future in self._pending:
                    future.cancel()
                self._pool.join()

    def _weigh(self, resident: int) -> None:
        self._tasks += 1
        if self._tasks >= _TASKS_TO_SETTLE:
            self._settled_bytes = self._settled_bytes or resident
            self.has_grown = resident > self._settled_bytes + _MOST_GROWTH


def _result(future: Future[Result], timeout: float | None) -> Result:
    try:
        return future.result()
    except pebble.ProcessExpired as error:
        code = error.exitcode
        if code == inside.TIMED_OUT:
            raise TimedOut("it timed out" + (f" after {timeout:g} s" if timeout else "")) from None
        raise Crashed(signal.strsignal(-code) if code < 0 else f"exit status {code}") from None
    except BrokenProcessPool:
        raise Crashed("it ended before it began the work") from None
    except (AclrunError, CancelledError):
        raise
    except Exception as error:  # Whatever a driver, a cache or aclrun itself raises costs one task.
        raise Crashed(f"it raised {type(error).__name__}: {error}") from None
