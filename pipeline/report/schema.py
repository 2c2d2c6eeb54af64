"""The JSON Schema of the report, derived from the result records. Run it to print schemas/report.schema.json."""

import json
from collections.abc import Mapping
from dataclasses import fields
from enum import Enum
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from ..core.results import CaseResult, KernelResult, Report

# A float is null where it is infinite or NaN.
_SCALARS = {str: "string", bool: "boolean", int: "integer", float: ["number", "null"], type(None): "null"}
_FIRST_FIELDS = {
    Report: ["version", "device", "cases"],
    CaseResult: ["id", "status", "code", "message", "warnings", "time_ms", "compile_ms", "repro", "kernels"],
    KernelResult: ["name", "ops", "strategy", "time_ms"],
}
"""What every report of version 1 has. Fields added since are optional, so that older reports stay valid."""


def _schema(kind: Any) -> dict[str, Any]:
    if kind in _SCALARS or kind == float | None:
        return {"type": _SCALARS.get(kind, _SCALARS[float])}
    if isinstance(kind, UnionType):
        return {"anyOf": [_schema(choice) for choice in get_args(kind)]}
    if get_origin(kind) is tuple:
        return {"type": "array", "items": _schema(get_args(kind)[0])}
    if get_origin(kind) is Mapping:
        return {"type": "object"}
    if issubclass(kind, Enum):
        return {"enum": [member.value for member in kind]}
    hints = get_type_hints(kind)
    properties = {field.name: _schema(hints[field.name]) for field in fields(kind)}
    return {"type": "object", "required": _FIRST_FIELDS.get(kind, list(properties)), "properties": properties}


def report_schema() -> dict[str, Any]:
    schema = _schema(Report)
    schema["properties"]["version"] = {"const": Report.version}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "aclrun report",
        "description": "What --json writes. docs/reports.md explains each field. Readers ignore unknown fields.",
        **schema,
    }


if __name__ == "__main__":
    print(json.dumps(report_schema(), indent=1))
