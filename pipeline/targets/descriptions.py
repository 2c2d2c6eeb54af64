"""A saved device description, which stands in for a device that is not attached."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..core.device import DeviceInfo, DeviceKind, completed
from ..core.errors import UsageError
from ..core.files import replacing
from ..core.formats import check_format

VERSION = 1
_MOST_BYTES = 2**16


def save_description(device: DeviceInfo, path: Path) -> None:
    with replacing(path) as file:
        file.write(json.dumps({"version": VERSION, **asdict(device)}, indent=1).encode() + b"\n")


def read_description(path: Path) -> DeviceInfo:
    try:
        with path.open("rb") as file:
            return _parsed(file.read(_MOST_BYTES + 1))
    except (OSError, ValueError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read the device description in {path}: {cause}") from None


def _parsed(content: bytes) -> DeviceInfo:
    if len(content) > _MOST_BYTES:
        raise ValueError(f"it has more than {_MOST_BYTES} bytes")
    # The schema would take 8.0 for an integer, and the generator would not.
    data = json.loads(content, parse_float=str)
    check_format(data, "device")
    return from_data(data)


def from_data(data: dict[str, Any]) -> DeviceInfo:
    facts = {key: tuple(value) if isinstance(value, list) else value for key, value in data.items() if key != "version"}
    return completed(facts | {"kind": DeviceKind(data["kind"])})
