"""What runs on a cluster's worker. Cases go to a process of their own, so a crash leaves the worker standing."""

import threading
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from ..case import Outcome
from ..core.errors import NoDeviceError
from ..workers.supervisor import supervised
from .shipping import Parcel
from .worker import run_job


@dataclass(frozen=True)
class Unfit:
    """The answer of a worker that lacks the device."""

    address: str
    reason: str


class _Guest:
    """What one client's run keeps here."""

    def __init__(self, device: str | int | None) -> None:
        self.visit = ExitStack()
        (self.supervisor,) = self.visit.enter_context(supervised(device))


_guests: dict[str, _Guest] = {}
# A worker stands for one device, however many threads it was started with.
_device_is_free = threading.Lock()


def run(run_id: str, device: str | int | None, parcel: Parcel, contents: Mapping[str, bytes]) -> Outcome | Unfit:
    from distributed import get_worker

    with _device_is_free:
        if (guest := _guests.get(run_id)) is None:
            # A client that was killed never said goodbye.
            for other in list(_guests):
                end(other)
            guest = _guests[run_id] = _Guest(device)
        try:
            return run_job(guest.supervisor, parcel.unpacked(guest.supervisor.setup.scratch, contents))
        except NoDeviceError as error:
            return Unfit(get_worker().address, str(error))


def end(run_id: str) -> None:
    if guest := _guests.pop(run_id, None):
        guest.visit.close()
