"""Reads a workload that is given as Python objects, into the data that YAML would give, under the same limits."""

import os
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from ..core import limits
from ..core.errors import Code, Path, WorkloadError
from .reader import TOO_DEEP, TOO_MANY
from .source import Place, Source

_MOST_INTEGER_BITS = 128


def read_object(given: Mapping[str, Any], name: str) -> Source:
    return Source(name, _Copier(Place(Source(name, None))).copy(given, ()))


class _Copier:
    def __init__(self, top: Place) -> None:
        self._top = top
        self._values = 1

    def copy(self, value: Any, path: Path) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            # Checked ahead, since a list takes many times an array's memory.
            self._require_room(value.size, path)
            value = value.tolist()
        if isinstance(value, Mapping):
            self._enter(len(value), path)
            return {str(key): self.copy(item, (*path, str(key))) for key, item in value.items()}
        if isinstance(value, list | tuple | range):
            self._enter(len(value), path)
            return [self.copy(item, (*path, at)) for at, item in enumerate(value)]
        return self._scalar(value, path)

    def _scalar(self, value: Any, path: Path) -> Any:
        if isinstance(value, int) and value.bit_length() > _MOST_INTEGER_BITS:
            self._stop(Code.LIMIT, f"the number has over {_MOST_INTEGER_BITS} bits", path)
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, np.dtype):
            return value.name
        if not (isinstance(value, type) and issubclass(value, np.generic)):
            kind = type(value).__name__
            self._stop(Code.SCHEMA, f"a workload holds text, numbers, lists and dicts, not {kind}", path)
        return value.__name__

    def _enter(self, entries: int, path: Path) -> None:
        if len(path) >= limits.NESTING:
            self._stop(Code.LIMIT, f"{TOO_DEEP}, or one holds itself", path)
        self._require_room(entries, path)
        self._values += entries

    def _require_room(self, entries: int, path: Path) -> None:
        if self._values + entries > limits.VALUES:
            self._stop(Code.LIMIT, f"{TOO_MANY}; pass large arrays to the compiled model, or in files", path)

    def _stop(self, code: Code, message: str, path: Path) -> NoReturn:
        raise WorkloadError([self._top.at(*path).problem(code, message)])
