"""A released report still serves as a baseline, and whatever read it can read today's."""

import json
from pathlib import Path

from jsonschema import Draft7Validator

import aclrun
from aclrun.suite.baseline import read_baseline
from tests.released.samples import V1, lost, stored
from tests.support.exports import index_of
from tests.support.front_end import ROOT

REPORT = stored("report.json")
TIMED = {case["id"]: case for case in REPORT["cases"] if case["time_ms"] is not None}


def keys_of(value):
    """A list stands for its first item."""
    if isinstance(value, list) and value:
        return keys_of(value[0])
    return {key: keys_of(each) for key, each in value.items()} if isinstance(value, dict) else "a value"


def test_it_fits_todays_schema():
    Draft7Validator(json.loads((ROOT / "schemas/report.schema.json").read_text())).validate(REPORT)


def test_its_times_are_read():
    read = {name: times[REPORT["device"]["name"]] for name, times in read_baseline(V1 / "report.json").items()}
    assert set(read) == {"suite/passed.yaml", "suite/failed.yaml", "suite/xfailed.yaml"}
    for name, earlier in read.items():
        assert (earlier.time_ms, earlier.fastest_ms) == (TIMED[name]["time_ms"], TIMED[name]["fastest_ms"])


def test_a_run_against_it_reports_all_that_it_did(device, tmp_path, monkeypatch):
    # Times count only for the device that they were taken on.
    renamed = json.dumps(REPORT).replace(json.dumps(REPORT["device"]["name"]), json.dumps(device.info.name))
    baseline, written = tmp_path / "baseline.json", tmp_path / "today.json"
    baseline.write_text(renamed)
    monkeypatch.chdir(V1)
    aclrun.run(Path("suite"), device=index_of(device), baseline=baseline, max_slowdown=1e9, json=written)
    today = json.loads(written.read_text())
    assert set(REPORT) <= set(today)
    for then, now in zip(REPORT["cases"], today["cases"], strict=True):
        assert [now[key] for key in ("id", "status", "code")] == [then[key] for key in ("id", "status", "code")]
        assert now["baseline_ms"] == then["time_ms"]
        assert not lost(keys_of(then), keys_of(now))
