"""The public functions."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from .case import DEFAULT_REPEAT
from .core.errors import UsageError
from .core.results import Report
from .model import Loaded, Model
from .planner.fusion import make_plan
from .planner.graph import build_graph
from .runner.discovery import select
from .suite.collection import Given, collect, single_case
from .suite.session import Session
from .workload.cases import Overrides
from .workload.objects import read_object


def _overrides(params: Mapping[str, Any] | None, inputs: Mapping[str, Any] | None, seed: int | None) -> Overrides:
    if seed is not None and (not isinstance(seed, Integral) or seed < 0):
        raise UsageError(f"seed must be a whole number from 0, not {seed!r}")
    for name, path in (inputs or {}).items():
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"the input '{name}' must be a file; arrays go to the model that aclrun.compile returns")
    files = {name: os.fspath(path) for name, path in (inputs or {}).items()}
    return Overrides(read_object(dict(params or {}), "params").data, files, seed)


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
    case = single_case(workload, _overrides(params, None, seed))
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
    given = [workloads] if isinstance(workloads, str | Mapping) or not isinstance(workloads, Iterable) else workloads
    session = Session(device, fuse, repeat)
    for _ in session.run(collect(given, _overrides(params, inputs, seed))):
        pass
    return session.report()
