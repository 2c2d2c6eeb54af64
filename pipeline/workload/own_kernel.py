"""The `kernel` entry: OpenCL C that the workload brings, and how to launch it."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core import limits
from ..core.errors import Code, Location, Refusal
from .source import Place
from .validation import show

_C_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Literal:
    """An argument that is no tensor. `kind` is s32, f32 or local."""

    kind: str
    value: float


@dataclass(frozen=True)
class OwnKernel:
    place: Place
    code: str
    file: str | None
    entry: str
    arguments: tuple[str | Literal, ...]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    """Empty where the driver chooses."""
    defines: Mapping[str, str]

    def locate(self, line: int, column: int) -> Location:
        """Where a position in the code stands in the user's files."""
        lines = self.code.split("\n")
        text = lines[line - 1].rstrip() if 0 < line <= len(lines) else ""
        source = self.place.source
        if self.file:
            return Location(str(Path(source.name).parent / self.file), line, column, 1, text)
        # The lines of a block scalar follow its `|` one for one, indented.
        number = source.locate((*self.place.path, "source")).line + line
        if text and number <= len(source.lines) and (written := source.lines[number - 1].rstrip()).endswith(text):
            return Location(source.name, number, column + len(written) - len(text), 1, written)
        return Location(f"{source.name}: kernel.source", line, column, 1, text)


def read_kernel(entry: Mapping[str, Any], place: Place) -> OwnKernel:
    """`entry` has passed the schema."""
    if ("file" in entry) == ("source" in entry):
        raise Refusal(Code.SCHEMA, "kernel needs either file or source")
    _check_name(entry["entry"], "entry")
    global_size, local_size = _sizes(entry["global"]), _sizes(entry.get("local", []))
    if local_size and len(local_size) != len(global_size):
        raise Refusal(Code.SCHEMA, f"local has {len(local_size)} sizes, and global has {len(global_size)}", "local")
    key = "file" if "file" in entry else "source"
    code = _read(place.source.file(entry["file"])) if key == "file" else entry["source"]
    if "\0" in code:
        raise Refusal(Code.DATA, "the kernel holds a zero byte, so it is not OpenCL C", key)
    return OwnKernel(
        place,
        code,
        entry.get("file"),
        entry["entry"],
        tuple(_argument(given, at) for at, given in enumerate(entry["args"])),
        global_size,
        local_size,
        {name: _macro(name, value) for name, value in entry.get("defines", {}).items()},
    )


def _check_name(name: str, *path: str) -> None:
    if not _C_NAME.fullmatch(name):
        raise Refusal(Code.SCHEMA, f"{show(name)} is no name in OpenCL C", *path)


def _sizes(given: Any) -> tuple[int, ...]:
    return tuple(map(int, given if isinstance(given, list) else [given]))


def _read(path: Path) -> str:
    try:
        if not path.is_file():
            raise Refusal(Code.DATA, f"there is no file {path}", "file")
        if path.stat().st_size > limits.FILE_BYTES:
            raise Refusal(Code.LIMIT, f"{path} is over {limits.describe_bytes(limits.FILE_BYTES)}", "file")
        # Comments in another encoding do no harm.
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise Refusal(Code.DATA, f"cannot read {path}: {error.strerror}", "file") from None


def _argument(given: str | Mapping[str, float], position: int) -> str | Literal:
    if isinstance(given, str):
        return given
    if len(given) != 1:
        raise Refusal(Code.SCHEMA, "an argument is a name, {s32: N}, {f32: X} or {local: BYTES}", "args", position)
    return Literal(*next(iter(given.items())))


def _macro(name: str, value: str | float) -> str:
    _check_name(name, "defines", name)
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float):
        return f"{value!r}f" if math.isfinite(value) else repr(value).upper().replace("INF", "INFINITY")
    if not value.isprintable() or value.rstrip().endswith(("\\", "??/")) or "/*" in value:
        raise Refusal(Code.SCHEMA, f"the value of {name} must be one line, without a comment", "defines", name)
    return value
