"""Gets a result for every job, whatever happens to the process that runs it."""

import threading
import time
from concurrent.futures import CancelledError
from dataclasses import replace

from ..case import Outcome, against_known_failure, refused
from ..core.errors import DeviceError, NoDeviceError
from ..core.results import CaseResult, DeviceSummary, Status
from .baseline import against_baseline
from .collection import Entry, Unreadable
from .job import Job
from .process import Crashed, Process, TimedOut
from .tasks import Setup

_DAMAGED_CACHE = (
    "the cache of built kernels is damaged or cannot be written, so this run uses an empty one; "
    "delete the cache folder, or name another with ACLRUN_CACHE_DIR"
)


class Worker:
    """Runs one job at a time. `stop` is for any thread, and makes `run` raise CancelledError."""

    def __init__(self, setup: Setup, fork: bool = False) -> None:
        """With `fork`, the first process starts at once, from this thread."""
        self._setup = setup
        self._process = Process(setup, fork=True) if fork else None
        self._device: DeviceSummary | None = None
        self._guard = threading.Lock()
        self._stopped = threading.Event()

    def run(self, job: Job) -> Outcome:
        """Raises NoDeviceError."""
        if isinstance(job.entry, Unreadable):
            return Outcome(refused(job.entry.name, job.entry.error, job.entry.expected))
        start = time.perf_counter()
        outcome = against_baseline(job, self._once, self._stopped.wait)
        return replace(outcome, result=replace(outcome.result, duration_ms=(time.perf_counter() - start) * 1e3))

    def stop(self) -> None:
        with self._guard:
            self._stopped.set()
        self._retire()

    def _once(self, job: Job) -> Outcome:
        assert isinstance(job.entry, Entry)
        try:
            return self._despite_the_cache(job)
        except TimedOut:
            message = f"it timed out after {job.timeout:g} s"
        except DeviceError as error:
            message = str(error)
        result = CaseResult(id=job.entry.id, status=Status.ERROR, message=message, device=self._device)
        return Outcome(against_known_failure(job.entry.case(), result, lambda: getattr(self._device, "name", "")))

    def _despite_the_cache(self, job: Job) -> Outcome:
        """A damaged build shows as any crash or driver's error does, so only trying without the cache can tell."""
        try:
            return self._attempt(job, self._setup)
        except (Crashed, NoDeviceError) as error:
            if self._setup.private_builds:
                raise
            first = error
        private = replace(self._setup, private_builds=True)
        try:
            outcome = self._attempt(job, private)
        except (DeviceError, NoDeviceError):
            raise first from None
        try:
            self._attempt(job, self._setup)
        except (Crashed, NoDeviceError):
            self._setup = private
            return replace(outcome, result=replace(outcome.result, warnings=(*outcome.result.warnings, _DAMAGED_CACHE)))
        raise Crashed(f"{first}\nIt did not happen again in two more tries.")

    def _attempt(self, job: Job, setup: Setup) -> Outcome:
        is_sound = False
        try:
            outcome = self._ready(setup).run(job)
            # A wrong kernel may have written anywhere, and after a fault a GPU's context refuses all work.
            is_sound = outcome.result.status not in (Status.FAILED, Status.ERROR, Status.XFAILED)
        finally:
            if not is_sound:
                self._retire()
        if outcome.result.status is Status.ERROR:
            raise Crashed(outcome.result.message)
        return outcome

    def _ready(self, setup: Setup) -> Process:
        process = self._process
        if not (process and process.is_alive and process.setup == setup and not process.has_grown):
            self._retire()
            process = None
        if not (process and process.cases):
            with setup.turns().working():
                process = process or self._start(setup)
                self._device = process.device() or self._device
        return process

    def _start(self, setup: Setup) -> Process:
        with self._guard:
            if self._stopped.is_set():
                raise CancelledError
            self._process = Process(setup)
            return self._process

    def _retire(self) -> None:
        if self._process:
            self._process.stop()
