"""Workloads written as text, taken as far as they go without a device."""

from pathlib import Path

import pytest

from aclrun import WorkloadError
from aclrun.planner.graph import build_graph
from aclrun.suite.collection import every_entry
from aclrun.suite.session import Options, Session
from aclrun.workload.cases import Overrides

ROOT = Path(__file__).parents[2]
TENSORS = "tensors:\n  x: {shape: [4]}\n"
OPS = "ops:\n  - {op: relu, in: x}\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Applies to the modules that import it."""
    monkeypatch.chdir(tmp_path)


def write(text, name="w.yaml"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def cases(text, **overrides):
    return [entry.case() for entry in every_entry(write(text), Overrides(**overrides))]


def problems(text, **overrides):
    with pytest.raises(WorkloadError) as caught:
        build_graph(cases(text, **overrides)[0])
    return caught.value.problems


def checked(entries):
    with Session(entries, Options(check_only=True)).running() as results:
        return list(results)
