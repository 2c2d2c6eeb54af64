"""Brings a session's results to the terminal and to files."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from ..core.dtypes import Array
from ..core.errors import UsageError
from ..core.files import check_writable
from ..core.results import Status
from ..report import terminal
from ..report.arrays import write_npz
from ..report.json_report import write_json
from ..suite.collection import Entry, Unreadable
from ..suite.session import Session

Content = TypeVar("Content")

_INPUT_SUFFIXES = (".yaml", ".yml", ".npy", ".npz", ".safetensors")


def check_targets(json: Path | None, save: Path | None = None) -> None:
    """Runs before any work, so that a slip such as `aclrun --json *.yaml` costs neither the run nor a file."""
    if json and json.suffix.lower() in _INPUT_SUFFIXES:
        raise UsageError(f"--json takes the file to write, and {json} is named like a workload or a tensor")
    if save and save.suffix.lower() != ".npz":
        raise UsageError(f"--save takes the .npz file to write, not {save}")
    for target in filter(None, (json, save)):
        check_writable(target)


def deliver(
    session: Session, entries: Iterable[Entry | Unreadable], json: Path | None, save: Path | None = None
) -> int:
    """Returns the exit status."""
    shown: set[str | None] = set()
    outputs: Mapping[str, Array] = {}
    for outcome in session.run(entries):
        result = outcome.result
        if not session.check_only or result.status is not Status.PASSED or result.warnings:
            terminal.print_case(result, shown)
        outputs = outcome.outputs if save else {}
    report = session.report()
    terminal.print_summary(report, passed_word="valid" if session.check_only else "passed")
    written = [_written(write_json, report, json), _written(write_npz, outputs, save if outputs else None)]
    return report.exit_code or (0 if all(written) else 2)


def _written(write: Callable[[Content, Path], None], content: Content, target: Path | None) -> bool:
    """A file that cannot be written costs neither the other file nor a failure's exit status."""
    try:
        if target:
            write(content, target)
    except UsageError as error:
        terminal.say(f"aclrun: {error}", error=True)
        return False
    return True
