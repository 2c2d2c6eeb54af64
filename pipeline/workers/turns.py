"""Lets the workers of a run work side by side, and gives each the device to itself while it times.

These are file locks, since the system frees those of a worker that crashes.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


def rest_idle_threads() -> None:
    """numpy's BLAS threads would spin on after a product, into another worker's turn. Call it before numpy loads."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


class Turns:
    """One for each process or thread. Without a folder there are no others to wait for."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._work = ExitStack()

    @contextmanager
    def working(self) -> Iterator[None]:
        """For all that loads the machine: starting, compiling, untimed runs and verifying."""
        with self._work:
            self._join()
            yield

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Inside `working`."""
        try:
            with self._lock("queue", shared=True):
                self._work.close()
                with self._lock("device", shared=False):
                    yield
        finally:
            self._join()

    def _join(self) -> None:
        # No work starts while anyone queues to time, or steady work would keep them waiting for ever.
        with self._lock("queue", shared=False):
            self._work.enter_context(self._lock("device", shared=True))

    @contextmanager
    def _lock(self, name: str, shared: bool) -> Iterator[None]:
        if self._folder is None:
            yield
            return
        import portalocker

        with (self._folder / f"{name}.lock").open("a+") as file:
            portalocker.lock(file, portalocker.LockFlags.SHARED if shared else portalocker.LockFlags.EXCLUSIVE)
            yield
