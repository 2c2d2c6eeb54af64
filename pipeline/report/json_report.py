"""The JSON report."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..core.files import replacing
from ..core.results import Report


def _without_infinities(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    # JSON has no spelling for them.
    return {key: None if isinstance(value, float) and not math.isfinite(value) else value for key, value in fields}


def write_json(report: Report, path: Path) -> None:
    with replacing(path) as file:
        file.write(json.dumps(asdict(report, dict_factory=_without_infinities), indent=1).encode() + b"\n")
