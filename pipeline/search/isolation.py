"""Runs trials in other processes, so that one may crash the driver or hang."""

import multiprocessing
import os
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from types import TracebackType
from typing import Self, TypeVar, TypeVarTuple

from pebble import ProcessExpired, ProcessPool

from ..core.device import DeviceInfo
from ..core.errors import DeviceError, NoDeviceError
from ..core.results import CaseResult, Status
from ..suite.process import crashed
from .trials import Trial

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


def _describe(wanted: str | None) -> DeviceInfo:
    from ..runner.discovery import select

    return select(wanted).info


def _run(trial: Trial, wanted: str | None) -> CaseResult:
    from ..runner.discovery import select

    try:
        return trial.run(select(wanted))
    except NoDeviceError:
        raise
    except Exception as error:
        # A fault in aclrun itself is a finding like any other.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        message = f"aclrun raised {type(error).__name__} in {frame.name}, line {frame.lineno}: {error}"
        return CaseResult(id=trial.name, status=Status.ERROR, message=message)


def _unpin() -> None:
    # PoCL would pin every worker's threads to the same cores.
    os.environ.setdefault("POCL_AFFINITY", "0")


class Isolated:
    """Workers on one device. Raises NoDeviceError."""

    def __init__(self, device: str | None, timeout: float, jobs: int = 1) -> None:
        self._device, self._timeout, self._jobs = device, timeout, jobs
        self._pool = self._start()

    def _start(self) -> ProcessPool:
        return ProcessPool(
            self._jobs, initializer=_unpin if self._jobs > 1 else None, context=multiprocessing.get_context("spawn")
        )

    def _stop(self) -> None:
        self._pool.stop()
        self._pool.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._stop()

    def device_info(self) -> DeviceInfo:
        return self._awaited(self._pool.schedule(_describe, [self._device]))

    def call(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Raises what the function does, or DeviceError if its process crashes or hangs."""
        return self._awaited(self._pool.schedule(function, arguments, timeout=self._timeout))

    def _awaited(self, future: Future[Result]) -> Result:
        try:
            return future.result()
        except ProcessExpired as error:
            raise crashed(error) from None
        except TimeoutError:
            raise DeviceError(f"timed out after {self._timeout:g} s") from None
        except DeviceError:
            self._restart()
            raise

    def _restart(self) -> None:
        """After a fault, a GPU's context refuses all work."""
        self._stop()
        self._pool = self._start()

    def run(self, trial: Trial) -> CaseResult:
        return next(self.results([trial]))[1]

    def results(self, trials: Iterable[Trial]) -> Iterator[tuple[Trial, CaseResult]]:
        """In order. Only a few trials are drawn ahead."""
        running: deque[tuple[Trial, Future[CaseResult]]] = deque()
        for trial in trials:
            running.append((trial, self._schedule(trial)))
            if len(running) > 2 * self._jobs:
                yield self._oldest(running)
        while running:
            yield self._oldest(running)

    def _schedule(self, trial: Trial) -> Future[CaseResult]:
        return self._pool.schedule(_run, [trial, self._device], timeout=self._timeout)

    def _oldest(self, running: deque[tuple[Trial, Future[CaseResult]]]) -> tuple[Trial, CaseResult]:
        trial, future = running.popleft()
        try:
            result = self._awaited(future)
        except DeviceError as error:
            result = CaseResult(id=trial.name, status=Status.ERROR, message=str(error))
        if result.status is Status.ERROR:
            self._restart()
            for _ in range(len(running)):
                waiting, _ = running.popleft()
                running.append((waiting, self._schedule(waiting)))
        return trial, result
