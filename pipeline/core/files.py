"""Writing files without ever leaving half of one."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import UsageError


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which is written to and never replaced."""
    return path.exists() and not path.is_file()


def check_writable(path: Path) -> None:
    """Raises the UsageError that `replacing` would, as far as it can be foreseen. Leaves nothing behind."""
    with write_errors(path):
        if path.is_dir():
            raise UsageError(f"cannot write {path}: it is a directory")
        if not _is_stream(path):
            folder = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
            tempfile.TemporaryFile(dir=folder).close()


def refuse_replacing(written: Iterable[Path], read: Iterable[Path]) -> None:
    """Raises UsageError if they share a file, under whatever names. `read` is only drawn on if there is a risk."""
    if existing := [path for path in written if os.path.isfile(path)]:  # noqa: PTH113 (it never raises)
        for source in filter(os.path.isfile, dict.fromkeys(read)):
            for path in existing:
                if path.samefile(source):
                    raise UsageError(f"writing {path} would overwrite {source}, which is read; name another file")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is complete. A link points at the new contents."""
    with write_errors(path):
        if _is_stream(path):
            with path.open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name[:50]}.{os.getpid()}.tmp")
        try:
            with draft.open("wb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
