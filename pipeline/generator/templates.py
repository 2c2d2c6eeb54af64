"""Reads and fills the files of kernels/."""

import functools
from importlib import resources
from typing import Any

import jinja2

from . import syntax


@functools.cache
def text(name: str) -> str:
    return resources.files("aclrun.kernels").joinpath(name).read_text(encoding="utf-8")


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FunctionLoader(text),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render(template: str, **values: Any) -> str:
    return _ENVIRONMENT.get_template(f"{template}.cl").render(values, vector=syntax.vector, lane=syntax.lane)
