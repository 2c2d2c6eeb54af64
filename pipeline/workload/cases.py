"""Turns a workload into its cases: one per combination of the swept parameters."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core import limits
from ..core.errors import Code, Problem, Refusal, WorkloadError
from ..ops import OPERATORS
from ..ops.base import Attribute, Operator
from . import parameters, schema
from .archives import Archives
from .inputs import Input, declare
from .own_kernel import OwnKernel, read_kernel
from .source import Place, Source
from .validation import fold_case, validate

PREVIOUS = "_"

_operator_schema = functools.cache(lambda name: schema.operator_schema(OPERATORS[name]))


@dataclass(frozen=True)
class Overrides:
    """What the command line changes in a workload."""

    params: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, str | Path] = field(default_factory=dict)
    seed: int | None = None


@dataclass(frozen=True)
class Step:
    """An entry of `ops`. An invalid one has no operator, and keeps only its result's name."""

    place: Place
    out: str | None
    operator: Operator | None = None
    operands: tuple[str | float, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class KnownFailure:
    reason: str
    device: str = ""
    """A part of the names of the devices on which it fails."""


@dataclass(frozen=True)
class Expectations:
    values: Mapping[str, Any] = field(default_factory=dict)
    kernels: int | None = None
    error: Code | None = None
    tolerance: tuple[float, float] | None = None
    """rtol and atol."""
    known_failure: KnownFailure | None = None
    launches: int | None = None


@dataclass(frozen=True)
class Case:
    """An invalid case keeps its valid parts, so that the planner can find its other mistakes."""

    id: str
    place: Place
    swept: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, Input | None] = field(default_factory=dict)
    steps: tuple[Step, ...] = ()
    outputs: tuple[str, ...] = ()
    expect: Expectations = Expectations()
    problems: tuple[Problem, ...] = ()
    kernel: OwnKernel | None = None
    archives: Archives = field(default_factory=Archives)


def expected_error(source: Source) -> Code | None:
    """`expect.error` as written, for a workload of which no case can be made."""
    match source.data:
        case {"expect": {"error": str(word)}} if word.lower() in set(Code):
            return Code(word.lower())
    return None


class Workload:
    """A source whose outline is sound. Raises WorkloadError if no case can be made of it."""

    def __init__(self, source: Source) -> None:
        self.place = Place(source)
        if not isinstance(source.data, dict):
            message = "a workload is a mapping with tensors and ops; `aclrun init` writes one"
            raise WorkloadError([self.place.problem(Code.SCHEMA, message)])
        self.data = {key: value for key, value in source.data.items() if value is not None}
        version = self.data.get("version")
        if isinstance(version, int | float) and version > schema.VERSION:
            message = f"this workload has version {version}, and this aclrun reads up to {schema.VERSION}"
            raise WorkloadError([self.place.at("version").problem(Code.SCHEMA, message)])
        self.problems = (*source.problems, *validate(self.data, schema.OUTLINE, self.place, "a workload"))
        if self.problems:
            self._drop_invalid_keys()
        if len(self.data["ops"]) > limits.OPERATORS:
            message = f"there are {len(self.data['ops']):,} operators, and the limit is {limits.OPERATORS:,}"
            raise WorkloadError([self.place.at("ops").problem(Code.LIMIT, message, key=True)])

    def _drop_invalid_keys(self) -> None:
        """Reading goes on past a mistake in a key that nothing else depends on."""
        for key, part in schema.OUTLINE["properties"].items():
            if key in self.data and validate(self.data[key], part, self.place, key):
                del self.data[key]
                if key in ("params", "sweep"):
                    raise WorkloadError(self.problems)
        if not {"tensors", "ops"} <= self.data.keys():
            raise WorkloadError(self.problems)

    @property
    def tags(self) -> list[str]:
        return list(self.data.get("tags", ()))

    @property
    def parameter_names(self) -> list[str]:
        return parameters.declared(self.data)

    @property
    def input_names(self) -> list[str]:
        return list(self.data["tensors"])

    def combinations(self, overrides: Overrides) -> list[dict[str, Any]]:
        return parameters.combinations(self.data, overrides.params, self.place)

    def cases(self, overrides: Overrides) -> Iterator[Case]:
        return (self.case(swept, overrides) for swept in self.combinations(overrides))

    def _parameters(self, swept: Mapping[str, Any], overrides: Overrides) -> dict[str, Any]:
        defaults = self.data.get("params", {})
        pinned = {name: value for name, value in overrides.params.items() if name in defaults}
        return {**defaults, **pinned, **swept}

    def alone(self, swept: Mapping[str, Any], overrides: Overrides) -> dict[str, Any]:
        """A valid case as a workload of its own. Parameters stay only where they tie a `kernel` to its sizes."""
        substitution = parameters.Substitution(self._parameters(swept, overrides), self.place)
        expanded = ("expect",) if "kernel" in self.data else ("tensors", "ops", "expect")
        data = {
            key: substitution.copy(value, (key,), expand=key in expanded)
            for key, value in self.data.items()
            if key not in ("params", "sweep") and not key.startswith("x-")
        }
        if "kernel" in data:
            data = {"params": self._parameters(swept, overrides), **data}
        return data if overrides.seed is None else data | {"seed": overrides.seed}

    def case_id(self, swept: Mapping[str, Any]) -> str:
        labels = ",".join(f"{name}={parameters.spell(value)}" for name, value in swept.items())
        return self.place.source.name + (f"[{labels}]" if labels else "")

    def case(self, swept: Mapping[str, Any], overrides: Overrides) -> Case:
        identifier = self.case_id(swept)
        entries = _Entries(parameters.Substitution(self._parameters(swept, overrides), self.place), self.place)
        seed = int(self.data.get("seed", 0) if overrides.seed is None else overrides.seed)
        outputs = self.data.get("outputs", ())
        expect, archives = Expectations(), Archives()
        try:
            expect = entries.expectations(self.data.get("expect", {}))
            inputs = entries.inputs(self.data["tensors"], seed, overrides.inputs, archives)
            steps = tuple(entries.step(entry, position) for position, entry in enumerate(self.data["ops"]))
            kernel = entries.kernel(self.data.get("kernel"))
        except WorkloadError as error:
            return Case(identifier, self.place, swept, expect=expect, problems=error.problems)
        outputs = (outputs,) if isinstance(outputs, str) else tuple(outputs)
        problems = (*self.problems, *entries.problems)
        return Case(identifier, self.place, swept, inputs, steps, outputs, expect, problems, kernel, archives)


class _Entries:
    """Reads one case's entries, each on its own, and collects their problems."""

    def __init__(self, substitution: parameters.Substitution, top: Place) -> None:
        self._substitution, self._top = substitution, top
        self.problems: list[Problem] = []

    def _substituted(self, entry: Any, place: Place) -> tuple[Any, bool]:
        copied = self._substitution.copy(entry, place.path)
        found = self._substitution.problems
        sound = not found
        self.problems += found.values()
        found.clear()
        return copied, sound

    def _valid(self, entry: Any, against: schema.Schema, place: Place, subject: str) -> Any:
        """The entry with its words in lower case, or None."""
        entry = fold_case(entry, against)
        found = validate(entry, against, place, subject)
        self.problems += found
        return None if found else entry

    def expectations(self, raw: Any) -> Expectations:
        place = self._top.at("expect")
        entry, sound = self._substituted(raw, place)
        if not sound or not (entry := self._valid(entry, schema.EXPECT, place, "expect")):
            return Expectations()
        error = Code(entry["error"]) if "error" in entry else None
        given = entry.get("tolerance", {})
        for name, value in given.items():
            if not math.isfinite(value):
                self.problems.append(place.at("tolerance", name).problem(Code.SCHEMA, f"'{name}' must be finite"))
        tolerance = (given.get("rtol", 0.0), given.get("atol", 0.0)) if given else None
        known = entry.get("known_failure")
        failure = None if known is None else KnownFailure(known) if isinstance(known, str) else KnownFailure(**known)
        return Expectations(
            entry.get("values", {}), entry.get("kernels"), error, tolerance, failure, entry.get("launches")
        )

    def inputs(
        self, tensors: Mapping[str, Any], seed: int, files: Mapping[str, str | Path], archives: Archives
    ) -> dict[str, Input | None]:
        inputs: dict[str, Input | None] = {}
        for name, raw in tensors.items():
            place = self._top.at("tensors", name)
            entry, sound = self._substituted(raw, place)
            if entry is None:
                continue
            inputs[name] = None
            if name == PREVIOUS:
                self.problems.append(place.problem(Code.NAME, "_ stands for the previous result", key=True))
            elif sound and (entry := self._valid(entry, schema.TENSOR, place, f"the tensor '{name}'")) is not None:
                try:
                    inputs[name] = declare(name, entry, seed, place, archives, files.get(name))
                except Refusal as refusal:
                    self.problems.append(place.refused(refusal))
        return inputs

    def kernel(self, raw: Any) -> OwnKernel | None:
        place = self._top.at("kernel")
        entry, sound = self._substituted(raw, place)
        if entry is None or not sound or not (entry := self._valid(entry, schema.KERNEL, place, "kernel")):
            return None
        try:
            return read_kernel(entry, place)
        except Refusal as refusal:
            self.problems.append(place.refused(refusal))
            return None

    def step(self, raw: Any, position: int) -> Step:
        place = self._top.at("ops", position)
        entry, sound = self._substituted(raw, place)
        out = str(entry["out"]) if isinstance(entry, dict) and "out" in entry else None
        if not sound or not (entry := self._valid(entry, schema.OPERATOR_NAME, place, "an entry of ops")):
            return Step(place, out)
        operator = OPERATORS[entry["op"]]
        if not (entry := self._valid(entry, _operator_schema(operator.name), place, operator.name)):
            return Step(place, out)
        operands = entry.get("in", PREVIOUS)
        return Step(
            place,
            out,
            operator,
            tuple(operands) if isinstance(operands, list) else (operands,),
            {attribute.name: _meaning(attribute, entry) for attribute in operator.attributes},
            {setting.name: _meaning(setting, entry.get("settings", {})) for setting in operator.settings},
        )


def read_input(name: str, entry: Any, top: Place, archives: Archives | None = None) -> Input:
    """An entry of `tensors` on its own. Raises WorkloadError."""
    entries = _Entries(parameters.Substitution({}, top), top)
    if not (declared := entries.inputs({name: entry}, 0, {}, archives or Archives())[name]):
        raise WorkloadError(entries.problems)
    return declared


def read_step(entry: Any, position: int, top: Place) -> Step:
    """An entry of `ops` on its own. Raises WorkloadError."""
    entries = _Entries(parameters.Substitution({}, top), top)
    if not (step := entries.step(entry, position)).operator:
        raise WorkloadError(entries.problems)
    return step


def _meaning(attribute: Attribute, entry: Mapping[str, Any]) -> Any:
    if attribute.name not in entry:
        return attribute.default
    value = entry[attribute.name]
    if attribute.words:
        return attribute.words[value]
    return _whole(value) if attribute.type == "integer" and not isinstance(value, str) else value


def _whole(value: Any) -> Any:
    return tuple(map(_whole, value)) if isinstance(value, list) else int(value)
