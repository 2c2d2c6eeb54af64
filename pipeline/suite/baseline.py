"""Compares times with those of an earlier report."""

import json
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..case import Outcome
from ..core.errors import UsageError
from ..core.results import Report, Status
from .job import Job

Baseline = dict[str, dict[str, float]]
"""Milliseconds, by case id and then by device name."""

_PAUSES = (0, 0.1, 0.2, 0.3, 0.5, 0.5, 0.5, 1, 1, 1, 1, 1, 1, 1, 1)
"""Seconds before each new measurement. A busy host stays slow for seconds, so these are spread out."""
_PAUSES_FOR_A_CLEAR_CASE = 7
_CLEAR = 2
"""So many times past the limit is beyond the drift of a host."""
_NOISE_MS = 0.002
"""A difference that the clocks and the launches cannot resolve."""


def read_baseline(path: str | os.PathLike[str]) -> Baseline:
    try:
        return _times(json.loads(Path(path).read_bytes()))
    except OSError as error:
        raise UsageError(f"cannot read the baseline {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the baseline {path} is not a report written by --json: {error}") from None


def _times(report: Any) -> Baseline:
    match report:
        case {"version": int(version)} if version > Report.version:
            raise ValueError(f"it has version {version}, and this aclrun reads up to {Report.version}")
        case {"version": 1, "cases": list(cases)}:
            pass
        case _:
            raise ValueError("it needs a version and a list of cases")
    times: Baseline = {}
    for number, case in enumerate(cases, 1):
        fields = case if isinstance(case, dict) else {}
        match fields.get("id"), fields.get("time_ms"), fields.get("device") or report.get("device"):
            case str(), None, _:
                pass
            case str(name), int(ms) | float(ms), {"name": str(device)} if 0 <= ms < 1e12:
                times.setdefault(name, {})[device] = float(ms)
            case _:
                raise ValueError(f"case {number} has no sound id, time_ms and device")
    return times


def against_baseline(job: Job, run: Callable[[Job], Outcome], pause: Callable[[float], object]) -> Outcome:
    """Noise only ever adds time, so a case is slower only if none of many measurements is within the limit.

    Each is a whole new run, measured as the baseline was: where its buffers happen to lie also moves a kernel's time.
    """
    outcome = run(job)
    result = outcome.result
    if job.baseline_ms is None or result.time_ms is None or not result.device:
        return outcome
    before = job.baseline_ms.get(result.device.name)
    if before is None:
        warning = f"the baseline has no time for this case on {result.device.name}"
        return replace(outcome, result=replace(result, warnings=(*result.warnings, warning)))
    limit = max(before * job.max_slowdown, before + _NOISE_MS)
    best, tries = result.time_ms, 1
    for seconds in _PAUSES:
        is_clear = tries > _PAUSES_FOR_A_CLEAR_CASE and best > _CLEAR * limit
        if result.status is not Status.PASSED or best <= limit or is_clear:
            break
        pause(seconds)
        again, tries = run(job), tries + 1
        if again.result.status is not Status.PASSED or again.result.time_ms is None:
            return again
        if again.result.time_ms < best:
            best, result = (
                again.result.time_ms,
                replace(result, time_ms=again.result.time_ms, kernels=again.result.kernels),
            )
    if result.status is Status.PASSED and best > limit:
        times = f"{best:.3g} ms at best in {tries} measurements, against {before:.3g} ms"
        ratio = f", which is {best / before:.2f} times as long" if before else ""
        message = f"slower than the baseline: {times}{ratio}; the limit is {job.max_slowdown:g} times"
        result = replace(result, status=Status.FAILED, message=message)
    return replace(outcome, result=replace(result, baseline_ms=before))
