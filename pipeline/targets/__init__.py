"""Devices that need not be attached: the built-in descriptions, and those in users' files."""

import json
import os
from functools import cache
from importlib import resources
from pathlib import Path

from ..core.device import DeviceInfo
from ..core.errors import UsageError, suggestion
from .descriptions import from_data, read_description


@cache
def built_in() -> dict[str, DeviceInfo]:
    """By the name of each file here. The tests hold them against the schema."""
    files = sorted((file for file in resources.files(__package__).iterdir() if file.name.endswith(".json")), key=str)
    return {file.name.removesuffix(".json"): from_data(json.loads(file.read_bytes())) for file in files}


def find_target(wanted: str) -> DeviceInfo:
    """A file, or else a built-in name. Raises UsageError."""
    if os.path.isfile(wanted) or (os.path.lexists(wanted) and wanted.lower() not in built_in()):  # noqa: PTH113
        return read_description(Path(wanted))
    if wanted.lower() not in built_in():
        raise UsageError(
            f"no file or built-in target is called '{wanted}'{suggestion(wanted, built_in())} "
            "(for another device, give the file that an export's `self_test --describe` prints there)"
        )
    return built_in()[wanted.lower()]
