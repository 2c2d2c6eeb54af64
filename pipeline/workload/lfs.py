"""Knows the small text file that a clone without Git LFS has in place of a large one."""

from pathlib import Path

_POINTER = b"version https://git-lfs.github.com/spec/"


def check_not_lfs_pointer(path: Path) -> None:
    """Raises ValueError, worded to follow `cannot read FILE: `, or OSError."""
    # Reading a pipe would take these bytes from its real reader.
    if path.is_fifo():
        return
    with path.open("rb") as file:
        if file.read(len(_POINTER)) == _POINTER:
            raise ValueError("it is a Git LFS pointer, and not the file itself; fetch that with `git lfs pull`")
