"""Pairs the tensors of two files, runs both, and measures."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import UsageError
from ...ir.tensor import Tensor
from ...suite.collection import Entry, Unreadable, collect
from ...workers.supervisor import supervised
from ...workload.cases import Case, Overrides
from . import inputs
from .distance import distance
from .findings import Findings, Row, layers
from .workloads import WorkloadSide

if TYPE_CHECKING:
    from .onnx_models import OnnxSide

_MOST_ELEMENTS_AT_ONCE = 2**26
"""Of the tensors that one run stores for the comparison. A large model is run once for each such share."""


@dataclass(frozen=True)
class Request:
    workloads: tuple[Path, ...]
    """Two, or one beside a model."""
    model: Path | None
    device: str | None = None
    overrides: Overrides = field(default_factory=Overrides)
    settled_within: float | None = None
    """If every output is this near, the tensors before them are not looked at."""


def compare_in_a_worker(request: Request, timeout: float | None, fork: bool = False) -> Findings:
    """A driver, a kernel or ONNX Runtime may crash or hang, which is then a DeviceError."""
    with supervised(request.device, fork=fork) as (supervisor,):
        findings = supervisor.call(compare, request, timeout=timeout)
    return replace(findings, notes=(*findings.notes, *supervisor.warnings))


def compare(request: Request) -> Findings:
    """The reference is the ONNX model, or else the first workload. Raises UsageError, WorkloadError and DeviceError."""
    workload, *others = (WorkloadSide(case, request.device) for case in _cases(request.workloads, request.overrides))
    other: WorkloadSide | OnnxSide
    if model := request.model and _model(request.model):
        other, given = model, inputs.for_model(workload, model)
    else:
        other, given = others[0], inputs.for_workloads(workload, others[0])
    shared = {name: tensor for name, tensor in workload.tensors.items() if name in other.tensors}
    outputs = [name for name in shared if name in workload.outputs or name in other.outputs]
    if not outputs:
        has = "; ".join(f"{side.name} has {', '.join(side.outputs)}" for side in (workload, other))
        raise UsageError(f"the two have no output's name in common: {has}")
    rows: dict[str, Row] = {}

    def measure(names: Sequence[str]) -> None:
        # The model goes first: it may be refused, and needs nothing built.
        theirs, ours = other.values(given, names), workload.values(given, names)
        for name in names:
            pair = (theirs[name], ours[name]) if model else (ours[name], theirs[name])
            tensor = model.tensors[name] if model else ""
            node = model.nodes.get(tensor, "") if model else ""
            rows[name] = Row(name, distance(*pair), name in outputs, node, tensor)

    measure(outputs)
    if request.settled_within is None or any(row.distance.ratio > request.settled_within for row in rows.values()):
        for names in _shares({name: tensor for name, tensor in shared.items() if name not in rows}):
            measure(names)
    order = {node.result.name: node.position for node in workload.graph.nodes}
    ordered = tuple(sorted(rows.values(), key=lambda row: order.get(row.name, -1)))
    return Findings(ordered, layers(workload.graph, rows), tuple(_notes((workload, other), given.keys(), rows.keys())))


def _cases(paths: Sequence[Path], overrides: Overrides) -> list[Case]:
    """A parameter or an input need be in only one. Generated weights are drawn from one seed, the first's."""
    entries: list[Entry] = []
    for entry in collect(paths, overrides):
        if isinstance(entry, Unreadable):
            raise entry.error
        if entries and entry.name == entries[-1].name:
            raise UsageError(f"{entry.name} has several cases; pin {', '.join(entry.swept)} with --set")
        entries.append(entry)
    if len({os.path.relpath(path) for path in paths}) > len(entries):
        raise UsageError("a workload's sweep leaves no case to compare")
    seed = int(entries[0].workload.data.get("seed", 0)) if overrides.seed is None else overrides.seed
    # A file that is named twice is collected once.
    both = [entries[0], entries[-1]][: len(paths)]
    return [replace(entry, overrides=replace(overrides, seed=seed)).case() for entry in both]


def _model(path: Path) -> OnnxSide:
    if missing := [name for name in ("onnx", "onnxruntime") if not find_spec(name)]:
        raise UsageError(f"running {path} needs aclrun's `onnx` extra: pip install {' '.join(missing)}")
    from .onnx_models import OnnxSide

    return OnnxSide(path)


def _shares(tensors: Mapping[str, Tensor]) -> Iterator[list[str]]:
    names: list[str] = []
    elements = 0
    for name, tensor in tensors.items():
        if names and elements + tensor.size > _MOST_ELEMENTS_AT_ONCE:
            yield names
            names, elements = [], 0
        names.append(name)
        elements += tensor.size
    if names:
        yield names


def _notes(
    sides: Sequence[WorkloadSide | OnnxSide], given: Collection[str], compared: Collection[str]
) -> Iterator[str]:
    for side in sides:
        for name in side.outputs:
            if name not in compared:
                yield f"only {side.name} has the output '{name}', so it is not compared"
        if isinstance(side, WorkloadSide):
            yield from dict.fromkeys(side.warnings)
            for name, declared in side.inputs.items():
                if name not in given and not declared.tensor.const:
                    yield f"only {side.name} has the input '{name}', so it keeps its own data"
