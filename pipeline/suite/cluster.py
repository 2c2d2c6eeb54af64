"""Runs jobs on a Dask distributed cluster, which has one worker for each device."""

from __future__ import annotations

import importlib.metadata
import logging
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from ..case import Outcome, refused
from ..core.errors import NoDeviceError, UsageError
from ..core.results import CaseResult, Status
from . import remote
from .collection import Unreadable
from .job import Job
from .shipping import pack

_CONNECT_SECONDS = 10
_WAIT_FOR_WORKERS_SECONDS = 60
_POLL_SECONDS = 1
_JOBS_PER_WORKER = 2
"""One runs while the next one's files travel."""


@contextmanager
def running(jobs: Sequence[Job], device: str | int | None, address: str) -> Iterator[Iterator[tuple[int, Outcome]]]:
    """Gives each job's position and outcome as it ends. Leaving cancels the rest."""
    if not address.strip():
        raise UsageError("the cluster's address is empty; it has the form tcp://HOST:8786")
    try:
        from distributed import Client
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise UsageError("a cluster needs aclrun's `cluster` extra: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # Each transport has errors of its own.
        raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    dispatcher = _Dispatcher(client, jobs, device)
    # Dask logs a lost connection as a traceback, and the cases' messages say it already.
    with silence_logging_cmgr(logging.CRITICAL), client:
        try:
            _require_same_version(client)
            yield dispatcher.outcomes()
        finally:
            dispatcher.stop()


def _require_same_version(client: Any) -> None:
    ours = importlib.metadata.version("aclrun")
    for address, theirs in client.run(importlib.metadata.version, "aclrun", on_error="return").items():
        if theirs != ours and not isinstance(theirs, OSError):
            has = f"aclrun {theirs}" if isinstance(theirs, str) else "no aclrun"
            raise UsageError(f"the worker at {address} has {has}; install aclrun {ours} there")


@dataclass(frozen=True)
class _Sent:
    position: int
    allowed: frozenset[str] | None
    """The workers that may run it, if some may not."""


class _Dispatcher:
    """Keeps a few jobs ahead of each worker. Dask itself moves those of a lost worker."""

    def __init__(self, client: Any, jobs: Sequence[Job], device: str | int | None) -> None:
        self._client, self._jobs, self._device = client, jobs, device
        self._id = uuid.uuid4().hex
        self._waiting = deque(range(len(jobs)))
        self._sent: dict[Any, _Sent] = {}
        self._files: dict[str, Any] = {}
        self._unfit: dict[str, str] = {}
        self._has_run = False
        self._any_ended = threading.Event()

    def outcomes(self) -> Iterator[tuple[int, Outcome]]:
        try:
            while self._waiting or self._sent:
                workers = self._fit_workers()
                while self._waiting and len(self._sent) < _JOBS_PER_WORKER * len(workers):
                    position = self._waiting.popleft()
                    if outcome := self._send(position, workers):
                        yield position, outcome
                yield from self._ended(workers)
        except (OSError, CancelledError, RuntimeError, NoDeviceError) as error:
            if isinstance(error, NoDeviceError) and not self._has_run:
                raise
            # What has ended stays in the report.
            for position in sorted([*self._waiting, *(sent.position for sent in self._sent.values())]):
                yield position, self._error(position, f"the cluster was lost: {error}")

    def stop(self) -> None:
        with suppress(OSError, CancelledError, RuntimeError):
            if self._client.status == "running":
                self._client.cancel(list(self._sent))
                self._client.run(remote.end, self._id, on_error="ignore")

    def _fit_workers(self) -> frozenset[str]:
        deadline = time.monotonic() + _WAIT_FOR_WORKERS_SECONDS
        while True:
            if self._client.status != "running":
                raise ConnectionError("its scheduler does not answer")
            present = frozenset(self._client.nthreads())
            if fit := present - self._unfit.keys():
                return fit
            if present and not self._has_run:
                raise NoDeviceError("\n".join(f"on the worker at {at}: {why}" for at, why in self._unfit.items()))
            if time.monotonic() > deadline:
                raise NoDeviceError(f"the cluster had no worker with a device for {_WAIT_FOR_WORKERS_SECONDS} s")
            time.sleep(_POLL_SECONDS)

    def _send(self, position: int, workers: frozenset[str]) -> Outcome | None:
        """Returns the outcome of a job that need not travel, or cannot."""
        job = self._jobs[position]
        if isinstance(job.entry, Unreadable):
            return Outcome(refused(job.entry.name, job.entry.error, job.entry.expected))
        try:
            if isinstance(packed := pack(job, job.entry), Outcome):
                return packed
            parcel, paths = packed
            new = {label: path.read_bytes() for label, path in paths.items() if label not in self._files}
        except OSError as error:
            return self._error(position, f"cannot read {error.filename}: {error.strerror}")
        with warnings.catch_warnings():
            # Dask would rather have large data scattered, but scattered data is lost with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            for label, content in new.items():
                self._files[label] = self._client.submit(bytes, content, key=f"aclrun-file-{self._id}-{label}")
        contents = {label: self._files[label] for label in paths}
        # A sweep's cases come together, so a workload's files travel once.
        self._files = contents or self._files
        allowed = workers if self._unfit else None
        future = self._client.submit(
            remote.run, self._id, self._device, parcel, contents, pure=False, workers=allowed and list(allowed)
        )
        future.add_done_callback(lambda _: self._any_ended.set())
        self._sent[future] = _Sent(position, allowed)
        return None

    def _ended(self, workers: frozenset[str]) -> Iterator[tuple[int, Outcome]]:
        if self._sent:
            self._any_ended.wait(_POLL_SECONDS)
            self._any_ended.clear()
        for future, sent in list(self._sent.items()):
            if future.done():
                answer = self._answer(future, sent.position)
            elif sent.allowed and not sent.allowed & workers:
                answer = None
            else:
                continue
            del self._sent[future]
            if isinstance(answer, Outcome):
                self._has_run = True
                yield sent.position, answer
                continue
            if answer:
                self._unfit[answer.address] = answer.reason
            future.cancel()
            self._waiting.appendleft(sent.position)

    def _answer(self, future: Any, position: int) -> Outcome | remote.Unfit | None:
        """None if it must be sent again."""
        try:
            answer: Outcome | remote.Unfit = future.result(timeout=_WAIT_FOR_WORKERS_SECONDS)
        except TimeoutError:
            return None
        except Exception as error:  # Whatever the task raised, or that it was lost with worker after worker.
            return self._error(position, f"the cluster could not run it: {type(error).__name__}: {error}")
        return answer

    def _error(self, position: int, message: str) -> Outcome:
        return Outcome(CaseResult(id=self._jobs[position].entry.id, status=Status.ERROR, message=message))
