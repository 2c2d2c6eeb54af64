"""The public functions."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .case import DEFAULT_REPEAT
from .core.results import Report
from .model import Loaded, Model
from .planner.fusion import make_plan
from .planner.graph import build_graph
from .runner.discovery import select
from .suite.collection import Given, collect, single_case
from .suite.session import Session
from .workload.cases import Overrides


def _plain(value: Any) -> Any:
    """Python's spellings of a workload's values, as YAML would give them."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def compile(
    workload: Given,
    *,
    params: Mapping[str, Any] | None = None,
    device: str | int | None = None,
    seed: int | None = None,
    fuse: bool = True,
) -> Model:
    """Builds one case of a workload, given as a path or a dict. `params` must pin any sweep.

    Raises WorkloadError, UsageError, NoDeviceError or DeviceError.
    """
    case = single_case(_plain(workload), Overrides(_plain(params or {}), seed=seed))
    return Model(Loaded(case, make_plan(build_graph(case), fuse), select(device)))


def run(
    workloads: Given | Iterable[Given],
    *,
    params: Mapping[str, Any] | None = None,
    inputs: Mapping[str, str | os.PathLike[str]] | None = None,
    device: str | int | None = None,
    seed: int | None = None,
    fuse: bool = True,
    repeat: int = DEFAULT_REPEAT,
) -> Report:
    """Runs and verifies files, directories and dicts, as the command does, and prints nothing.

    An invalid or a wrong case is part of the report. Raises UsageError or NoDeviceError.
    """
    given = [workloads] if isinstance(workloads, str | os.PathLike | Mapping) else list(workloads)
    files = {name: Path(path) for name, path in (inputs or {}).items()}
    session = Session(device, fuse, repeat)
    for _ in session.run(collect(_plain(given), Overrides(_plain(params or {}), files, seed))):
        pass
    return session.report()
