"""Writes a workload's data as YAML that reads back the same."""

import io
from collections.abc import Mapping
from typing import Any

import yaml

from .reader import plain_scalar


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    # PyYAML knows YAML 1.1, in which 1e-5 needs no quotes to stay text.
    style = "|" if "\n" in text else None if plain_scalar(text) == text else "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def to_text(data: Mapping[str, Any]) -> str:
    """One line per tensor and per operator."""
    top = _Dumper(io.StringIO(), default_flow_style=None, sort_keys=False).represent_data(dict(data))
    for key, value in top.value:
        if key.value in ("tensors", "ops"):
            for entry in value.value:
                (entry[1] if key.value == "tensors" else entry).flow_style = True
    return str(yaml.serialize(top, Dumper=_Dumper, allow_unicode=True, width=120))
