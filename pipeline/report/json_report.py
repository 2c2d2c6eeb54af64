"""The JSON report."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..core.files import replacing
from ..core.results import Report


def _without_infinities(value: Any) -> Any:
    """JSON has no spelling for them."""
    if isinstance(value, dict):
        return {key: _without_infinities(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_infinities(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(report: Report, path: Path) -> None:
    with replacing(path) as file:
        file.write(json.dumps(_without_infinities(asdict(report)), indent=1).encode() + b"\n")
