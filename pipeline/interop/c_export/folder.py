"""Replaces one export by the next, and touches no file that an export did not write."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import portalocker

from ...core.errors import UsageError
from ...core.files import check_writable, replacing, write_errors
from ...runner.environment import cache_folder

FILES = ("CMakeLists.txt", "expected.bin", "model.c", "model.h", "program.h", "self_test.c", "weights.bin")
MANIFEST = "aclrun-export.json"
_VERSION = 1


def check_folder(folder: Path) -> None:
    """Raises UsageError if an export cannot go there, or would overwrite someone's work."""
    check_writable(folder / MANIFEST)
    with write_errors(folder):
        written = _written(folder / MANIFEST)
        present = [folder / name for name in FILES if os.path.lexists(folder / name)]
        if foreign := [path.name for path in present if not path.is_file() or _digest(path) != written.get(path.name)]:
            files = f"{', '.join(foreign)}, edited or not written by an export"
            raise UsageError(f"{folder} has {files}; move that away, or name another folder")


@contextmanager
def replacing_export(folder: Path) -> Iterator[Path]:
    """A folder to write the FILES in. They take the old ones' places once all are complete."""
    with write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".aclrun-", dir=folder) as name:
            draft = Path(name)
            yield draft
            manifest = {"version": _VERSION, "sha256": {name: _digest(draft / name) for name in FILES}}
            with portalocker.Lock(cache_folder() / "export.lock", timeout=60):
                check_folder(folder)
                # In this order, an interruption can leave files missing, but never those of two exports.
                for name in FILES:
                    (folder / name).unlink(missing_ok=True)
                with replacing(folder / MANIFEST) as file:
                    file.write(json.dumps(manifest, indent=1).encode() + b"\n")
                for name in FILES:
                    (draft / name).replace(folder / name)


def _written(manifest: Path) -> dict[str, object]:
    if not os.path.lexists(manifest):
        return {}
    try:
        data = json.loads(manifest.read_bytes()) if manifest.is_file() else {}
        if data["version"] == _VERSION:
            return dict(data["sha256"])
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise UsageError(f"{manifest} is damaged, or is that of a later aclrun; name another folder")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
