"""The process around the drivers: their caches, PoCL's threads, and forks. A user's own settings always win."""

import os
import shutil
import tempfile
import uuid
from functools import cache
from pathlib import Path

import platformdirs
import psutil

from ..core.errors import DeviceError

_DRIVER_CACHES = {"POCL_CACHE_DIR": "pocl", "CUDA_CACHE_PATH": "nvidia"}
"""These two drivers cache by source, and take twice as long to build if asked for a binary."""

_moved_builds: list[Path] = []
_driver_owner: list[int] = []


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
    """Where aclrun keeps builds for the drivers that keep none themselves."""
    return _moved_builds[0] if _moved_builds else cache_folder() / "builds"


def keep_builds_in(folder: Path) -> None:
    """Leaves every cache of builds aside, whoever chose it. Call it before pyopencl is imported."""
    _moved_builds[:] = [folder]
    os.environ.update({variable: str(folder / name) for variable, name in _DRIVER_CACHES.items()})


def discard_builds() -> bool:
    """Empties the caches of builds, and keeps the tuning records. False if the user chose a driver's own folder."""
    ours = {variable: cache_folder() / name for variable, name in _DRIVER_CACHES.items()}
    chosen = {variable: Path(os.environ.get(variable, folder)) for variable, folder in ours.items()}
    if chosen != ours:
        return False
    try:
        # First, so that a process which this disturbs knows to try again.
        (cache_folder() / "repairs").write_text(uuid.uuid4().hex)
        for folder in filter(Path.exists, [*ours.values(), build_folder()]):
            discarded = folder.rename(folder.with_name(f"discarded-{uuid.uuid4().hex}"))
            folder.mkdir(exist_ok=True)
            shutil.rmtree(discarded) if discarded.is_dir() else discarded.unlink()
    except OSError:
        return False
    return True


def repairs() -> bytes:
    """It changes whenever any process discards the builds."""
    try:
        return (cache_folder() / "repairs").read_bytes()
    except OSError:
        return b""


def wanted_device(given: str | int | None) -> str:
    return (os.environ.get("ACLRUN_DEVICE", "") if given is None else str(given)).strip()


def note_driver_loaded() -> None:
    _driver_owner.append(os.getpid())


def refuse_after_fork() -> None:
    """A fork copies none of a driver's threads, so any call that needs them would wait for ever."""
    if _driver_owner and _driver_owner[0] != os.getpid():
        raise DeviceError(
            "this process was forked after its parent had opened an OpenCL driver, which does not survive a fork; "
            "start processes with multiprocessing's 'spawn' method, and compile in each"
        )


def prepare() -> None:
    for variable, name in _DRIVER_CACHES.items():
        os.environ.setdefault(variable, str(cache_folder() / name))
    # Unpinned threads can share a core and halve the speed. PoCL pins to the first cores, so all must be ours.
    process = psutil.Process()
    if hasattr(process, "cpu_affinity") and len(process.cpu_affinity() or ()) == os.cpu_count():
        os.environ.setdefault("POCL_AFFINITY", "1")
