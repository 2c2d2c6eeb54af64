"""The shipped workloads pass, but for those that need a download or a long time."""

from pathlib import Path

import pytest
import yaml

import aclrun

FOLDER = Path(__file__).parent.parent / "workloads"


def is_quick(path):
    return {"hub", "large"}.isdisjoint(yaml.safe_load(path.read_bytes()).get("tags", ()))


@pytest.mark.parametrize(
    "path", [path for path in sorted(FOLDER.rglob("*.y*ml")) if is_quick(path)], ids=lambda path: path.stem
)
def test_workload_passes(path):
    report = aclrun.run(path, repeat=1)
    assert report.passed, "\n".join(f"{case.id}: {case.message}" for case in report.cases if case.status != "passed")
