"""Compares times with those of an earlier report."""

import json
import math
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..case import Outcome
from ..core.errors import UsageError
from ..core.results import CaseResult, Report, Status
from .job import Earlier, Job

Baseline = dict[str, dict[str, Earlier]]
"""By case id and then by device name."""

_PAUSES = (0, 0.1, 0.2, 0.3, 0.5, 0.5, 0.5, 1, 1, 1, 1, 1, 1, 1, 1)
"""Seconds before each new measurement. A busy host stays slow for seconds, so these are spread out."""
_PAUSES_FOR_A_CLEAR_CASE = 7
_CLEAR = 2
"""So many times past the limit is beyond the drift of a host."""
_NOISE_MS = 0.002
_MOST_NOISE = 10
"""Launches vary by this much time, so such a difference counts only at this ratio."""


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
                fastest = fields.get("fastest_ms")
                # Someone may have lowered `time_ms` by hand, to set a goal.
                agrees = isinstance(fastest, int | float) and 0 <= fastest <= ms
                times.setdefault(name, {})[device] = Earlier(float(ms), fastest if agrees else None)
            case _:
                raise ValueError(f"case {number} has no sound id, time_ms and device")
    return times


def against_baseline(job: Job, run: Callable[[Job], Outcome], pause: Callable[[float], object]) -> Outcome:
    """Noise only ever adds time, so the fastest runs are compared, and a case is slower only if it stays so.

    Each new measurement is a whole new run: where its buffers happen to lie also moves a kernel's time.
    """
    outcome = run(job)
    result = outcome.result
    if job.baseline is None or result.time_ms is None or not result.device:
        return outcome
    if (earlier := job.baseline.get(result.device.name)) is None:
        warning = f"the baseline has no time for this case on {result.device.name}"
        return replace(outcome, result=replace(result, warnings=(*result.warnings, warning)))

    def measured(times: CaseResult | Earlier) -> float:
        return (times.time_ms if earlier.fastest_ms is None else times.fastest_ms) or 0.0

    before, tries = measured(earlier), 1
    limit = max(before * job.max_slowdown, min(before + _NOISE_MS, before * _MOST_NOISE))
    for seconds in _PAUSES if result.status is Status.PASSED else ():
        if measured(result) <= limit or (tries > _PAUSES_FOR_A_CLEAR_CASE and measured(result) > _CLEAR * limit):
            break
        pause(seconds)
        again, tries = run(job), tries + 1
        if again.result.status is not Status.PASSED:
            return again
        result = min(result, again.result, key=measured)
    slowdown = measured(result) / before if before else math.inf if measured(result) else 1.0
    if result.status is Status.PASSED and measured(result) > limit:
        message = (
            f"slower than the baseline: {slowdown:.3g} times as long, and {job.max_slowdown:g} is allowed\n"
            f"the best of {tries} measurements took {measured(result):.3g} ms, against {before:.3g} ms"
        )
        result = replace(result, status=Status.FAILED, message=message)
    return replace(outcome, result=replace(result, baseline_ms=earlier.time_ms, slowdown=slowdown))
