"""Chooses among cases by tag, by name and by shard."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from ..core.errors import UsageError
from .collection import Entry, Unreadable


def select(
    entries: Iterable[Entry | Unreadable],
    tags: Sequence[str] = (),
    excluded_tags: Sequence[str] = (),
    keyword: str | None = None,
    shard: str | None = None,
) -> list[Entry | Unreadable]:
    index, count = _read_shard(shard) if shard is not None else (1, 1)
    return [
        entry
        for entry in entries
        # A file whose tags cannot be read might have been wanted, so its mistake is not hidden.
        if entry.tags is None or ((not tags or {*tags} & {*entry.tags}) and not {*excluded_tags} & {*entry.tags})
        if (keyword or "").lower() in entry.id.lower()
        if _digest(entry.id) % count == index - 1
    ]


def _read_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", str(text))
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"a shard is I/N with I from 1 to N, such as 1/4, not '{text}'")
    return int(found[1]), int(found[2])


def _digest(identifier: str) -> int:
    """Depends on the id alone, so a case keeps its shard on every machine, whatever other cases come and go."""
    return int.from_bytes(hashlib.sha256(identifier.encode(errors="backslashreplace")).digest()[:8])
