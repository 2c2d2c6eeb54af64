"""Comparing with an earlier report. The times here are scripted; `python -m benchmarks baseline` uses real ones."""

import itertools
import json
from pathlib import Path

import pytest

import aclrun
from aclrun.case import Outcome
from aclrun.core.results import CaseResult, DeviceSummary, Status
from aclrun.suite.baseline import against_baseline, read_baseline
from aclrun.suite.job import Earlier, Job
from tests.support.front_end import in_empty_folder, write  # noqa: F401
from tests.support.suites import PASSING, command, read_cases

DEVICE = DeviceSummary(name="abacus", platform="wood", driver="1")


def judged(times, earlier, max_slowdown=1.2):
    """`times` are those of the fastest runs, and the last repeats. None stands for a crash."""
    script, taken = itertools.chain(times, itertools.repeat(times[-1])), []

    def run(_):
        taken.append(next(script))
        status = Status.ERROR if taken[-1] is None else Status.PASSED
        median = taken[-1] and 3 * taken[-1]
        return Outcome(CaseResult(id="w", status=status, time_ms=median, fastest_ms=taken[-1], device=DEVICE))

    baseline = {name: ms if isinstance(ms, Earlier) else Earlier(2 * ms, ms) for name, ms in earlier.items()}
    job = Job(None, True, 5, None, False, baseline, max_slowdown)
    return against_baseline(job, run, lambda seconds: None).result, len(taken)


@pytest.mark.parametrize(
    ("times", "status", "slowdown", "runs"),
    [
        ([1.19], "passed", 1.19, 1),
        ([0.1], "passed", 0.1, 1),
        ([3, 1.4, 1.4, 1.4, 1.4, 1.4, 1.4, 1.4, 1.4, 1.1], "passed", 1.1, 10),
        ([1.5, 1.3, 1.6], "failed", 1.3, 16),
        ([9], "failed", 9, 8),
        ([2, None], "error", None, 2),
    ],
)
def test_a_suspected_slowdown_is_measured_again(times, status, slowdown, runs):
    result, taken = judged(times, {"abacus": 1.0})
    assert (result.status, result.slowdown, taken) == (status, slowdown, runs)


def test_the_limit_can_be_moved_and_has_a_floor():
    assert judged([1.9], {"abacus": 1.0}, max_slowdown=2)[0].status == "passed"
    assert judged([0.0019], {"abacus": 0.0005})[0].status == "passed"
    assert judged([0.0019], {"abacus": 0.0001})[0].status == "failed"
    assert judged([1.0], {"abacus": 0.0})[0].status == "failed"


def test_medians_are_compared_if_the_baseline_has_nothing_else():
    result, _ = judged([1.0], {"abacus": Earlier(2.0)})
    assert (result.status, result.baseline_ms, result.slowdown) == ("failed", 2, 1.5)


def test_another_devices_time_is_no_match():
    result, _ = judged([5.0], {"slide rule": 1.0})
    assert (result.status, result.baseline_ms) == ("passed", None)
    assert result.warnings == ("the baseline has no time for this case on abacus",)


def test_a_case_has_its_own_device_or_else_the_reports():
    cases = [
        {"id": "a", "time_ms": 1, "fastest_ms": 2},
        {"id": "a", "time_ms": 2.5, "fastest_ms": 2, "device": {"name": "B"}},
        {"id": "invalid"},
    ]
    path = write(json.dumps({"version": 1, "device": {"name": "A"}, "cases": cases, "unknown": 0}), "b.json")
    assert read_baseline(path) == {"a": {"A": Earlier(1), "B": Earlier(2.5, 2)}}


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\xfe\x00",
        b"[" * 100_000,
        b"[]",
        b'{"version": 2, "cases": []}',
        b'{"version": 1, "cases": {}}',
        b'{"version": 1, "cases": [3]}',
        b'{"version": 1, "cases": [{"id": "a", "time_ms": 1}]}',
        b'{"version": 1, "device": {"name": "A"}, "cases": [{"id": "a", "time_ms": "1"}]}',
        b'{"version": 1, "device": {"name": "A"}, "cases": [{"id": "a", "time_ms": NaN}]}',
    ],
    ids=lambda content: ascii(content[-30:]),
)
def test_a_damaged_or_foreign_baseline_is_refused(content):
    with pytest.raises(aclrun.UsageError, match=r"the baseline b\.json is not a report"):
        aclrun.run(write(PASSING), baseline=write(content, "b.json"))


@pytest.mark.device
def test_the_command_against_its_own_report():
    write("sweep: {CASE: [slower, faster, new]}\n" + PASSING.replace("[4]", "[2000000]"))
    assert command("w.yaml", "--json", "b.json")[0] == 0
    report = json.loads(Path("b.json").read_text())
    slower, faster, _ = report["cases"]
    report["cases"] = [slower | {"time_ms": 1e-6}, faster | {"time_ms": 1e6, "fastest_ms": 1e6}]
    write(json.dumps(report), "b.json")
    assert command("w.yaml", "--baseline", "b.json", "--json", "r.json")[0] == 1
    slower, faster, new = read_cases().values()
    assert (slower["status"], slower["repro"]) == ("failed", "aclrun w.yaml --set CASE=slower --baseline b.json")
    assert slower["message"].startswith("slower than the baseline")
    assert (faster["status"], faster["baseline_ms"]) == ("passed", 1e6)
    assert (new["status"], len(new["warnings"])) == ("passed", 1)
