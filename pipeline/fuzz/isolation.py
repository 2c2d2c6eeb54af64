"""Runs trials in worker processes, so that one may crash the driver or hang."""

import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from typing import TypeVar, TypeVarTuple

from ..core.device import DeviceInfo
from ..core.errors import DeviceError, NoDeviceError, UsageError
from ..core.results import CaseResult, Status
from ..workers import inside
from ..workers.supervisor import Supervisor, supervised
from .trials import Trial

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


def _run(trial: Trial) -> CaseResult:
    try:
        result = trial.run(inside.device())
    except (NoDeviceError, UsageError):
        raise
    except Exception as error:
        # A fault in aclrun itself is a finding like any other.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        message = f"aclrun raised {type(error).__name__} in {frame.name}, line {frame.lineno}: {error}"
        return CaseResult(id=trial.name, status=Status.ERROR, message=message)
    if result.status is Status.ERROR:
        raise DeviceError(result.message)
    return result


class Isolated:
    """Workers on one device. Raises NoDeviceError."""

    def __init__(self, supervisors: list[Supervisor], threads: ThreadPoolExecutor, timeout: float) -> None:
        self._threads, self._timeout, self._count = threads, timeout, len(supervisors)
        self._idle: SimpleQueue[Supervisor] = SimpleQueue()
        for supervisor in supervisors:
            self._idle.put(supervisor)

    def device_info(self) -> DeviceInfo:
        return self.call(inside.device_info, is_timed=False)

    def call(self, function: Callable[[*Arguments], Result], *arguments: *Arguments, is_timed: bool = True) -> Result:
        """Raises what the function does, or DeviceError if its process crashes or hangs."""
        supervisor = self._idle.get()
        try:
            return supervisor.call(function, *arguments, timeout=self._timeout if is_timed else None)
        finally:
            self._idle.put(supervisor)

    def run(self, trial: Trial) -> CaseResult:
        try:
            return self.call(_run, trial)
        except DeviceError as error:
            return CaseResult(id=trial.name, status=Status.ERROR, message=str(error))

    def results(self, trials: Iterable[Trial]) -> Iterator[tuple[Trial, CaseResult]]:
        """In order. Only a few trials are drawn ahead."""
        running: deque[tuple[Trial, Future[CaseResult]]] = deque()
        for trial in trials:
            running.append((trial, self._threads.submit(self.run, trial)))
            if len(running) > 2 * self._count:
                oldest, future = running.popleft()
                yield oldest, future.result()
        yield from ((trial, future.result()) for trial, future in running)


@contextmanager
def isolated(device: str | None, timeout: float, jobs: int = 1) -> Iterator[Isolated]:
    with ThreadPoolExecutor(jobs) as threads, supervised(device, jobs, take_turns=False) as supervisors:
        yield Isolated(supervisors, threads, timeout)
