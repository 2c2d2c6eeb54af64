"""What a worker is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass

from .collection import Entry, Unreadable


@dataclass(frozen=True)
class Job:
    entry: Entry | Unreadable
    fuse: bool
    repeat: int
    timeout: float | None
    keep_outputs: bool
    baseline_ms: Mapping[str, float] | None
    """This case's earlier times, by device name. None without a baseline."""
    max_slowdown: float
