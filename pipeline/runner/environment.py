"""Points the drivers' caches at ours, and sets up PoCL's threads. A user's own settings always win."""

import os
import tempfile
from functools import cache
from pathlib import Path

import platformdirs
import psutil

_moved_builds: list[Path] = []


@cache
def cache_folder() -> Path:
    """Where builds are kept. If that cannot be written, they last for this process only."""
    folder = Path(os.environ.get("ACLRUN_CACHE_DIR") or platformdirs.user_cache_dir("aclrun")).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return Path(_temporary_folder().name)
    return folder


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="aclrun-")


def build_folder() -> Path:
    """Where pyopencl keeps builds for the drivers that keep none themselves."""
    return _moved_builds[0] if _moved_builds else cache_folder() / "builds"


def keep_builds_in(folder: Path) -> None:
    """Leaves every cache of builds aside, whoever chose it. Call it before pyopencl is imported."""
    _moved_builds[:] = [folder]
    os.environ.update(
        POCL_CACHE_DIR=str(folder / "pocl"), CUDA_CACHE_PATH=str(folder / "nvidia"), PYOPENCL_NO_CACHE="1"
    )


def prepare() -> None:
    # These two drivers cache by source, and take twice as long to build if asked for a binary.
    os.environ.setdefault("POCL_CACHE_DIR", str(cache_folder() / "pocl"))
    os.environ.setdefault("CUDA_CACHE_PATH", str(cache_folder() / "nvidia"))
    # Unpinned threads can share a core and halve the speed. PoCL pins to the first cores, so all must be ours.
    process = psutil.Process()
    if hasattr(process, "cpu_affinity") and len(process.cpu_affinity() or ()) == os.cpu_count():
        os.environ.setdefault("POCL_AFFINITY", "1")
