"""Where the released samples are."""

import json
from pathlib import Path

V1 = Path(__file__).parent / "v1"


def stored(name):
    return json.loads((V1 / name).read_text())


def lost(released, today, path=""):
    """The entries of nested mappings that are gone or changed. New ones are welcome."""
    if not (isinstance(released, dict) and isinstance(today, dict)):
        return [] if released == today else [f"{path}: {released!r} is now {today!r}"]
    return [each for key, value in released.items() for each in lost(value, today.get(key), f"{path}/{key}")]
