"""Runs jobs in worker processes on this machine."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from queue import SimpleQueue

from ..case import Outcome
from .job import Job
from .tasks import Setup
from .worker import Worker


@contextmanager
def running(
    jobs: Sequence[Job], device: str | int | None, count: int, fork: bool
) -> Iterator[Iterator[tuple[int, Outcome]]]:
    """Gives each job's position and outcome as it ends. Leaving stops the workers."""
    waiting = iter(list(enumerate(jobs)))
    ended: SimpleQueue[tuple[int, Outcome] | Exception] = SimpleQueue()

    def serve(worker: Worker) -> None:
        try:
            for position, job in waiting:
                ended.put((position, worker.run(job)))
        except Exception as error:
            ended.put(error)

    def outcomes() -> Iterator[tuple[int, Outcome]]:
        for _ in jobs:
            if isinstance(item := ended.get(), Exception):
                raise item
            yield item

    with tempfile.TemporaryDirectory(prefix="aclrun-", ignore_cleanup_errors=True) as scratch, ExitStack() as stops:
        workers = []
        for _ in range(count):
            workers.append(Worker(Setup(device, Path(scratch), has_neighbours=count > 1), fork))
            stops.callback(workers[-1].stop)
        # Only after the forks, which would copy any lock that these threads hold.
        for worker in workers:
            threading.Thread(target=serve, args=[worker], daemon=True).start()
        yield outcomes()
