"""Checks a stored JSON file against its version and its schema."""

import json
from importlib import resources
from typing import Any


def check_format(data: Any, schema_name: str) -> None:
    """Raises ValueError. The schema's `version` is the latest that can be read."""
    from jsonschema import Draft7Validator

    schema = json.loads(resources.files("aclrun.schemas").joinpath(f"{schema_name}.schema.json").read_bytes())
    latest = schema["properties"]["version"]["const"]
    if isinstance(data, dict) and isinstance(version := data.get("version"), int) and version > latest:
        raise ValueError(f"the file has version {version}, and this aclrun reads up to {latest}")
    for error in Draft7Validator(schema).iter_errors(data):
        raise ValueError(f"at {error.json_path}, {error.message[:200]}")
