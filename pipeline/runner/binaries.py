"""Keeps built programs for the drivers that keep none themselves, such as Mali's, Adreno's, Intel's and AMD's.

PyOpenCL's own cache raises KeyError on damage, and a lock that a killed process leaves costs the next a minute.
Here each program is one file that begins with its digest, and nothing is locked.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import pyopencl as cl
from pyopencl.characterize import has_src_build_cache

from ..core.errors import UsageError
from ..core.files import replacing
from .environment import build_folder

_DIGEST_BYTES = 32


def is_wanted(device: cl.Device) -> bool:
    return not (has_src_build_cache(device) or os.environ.get("PYOPENCL_NO_CACHE"))


def _file(device: cl.Device, source: str) -> Path:
    options = os.environ.get("PYOPENCL_BUILD_OPTIONS")
    key = repr((device.platform.name, device.platform.version, device.name, device.driver_version, options, source))
    return build_folder() / "binaries" / hashlib.sha256(key.encode()).hexdigest()


def load(device: cl.Device, source: str) -> bytes | None:
    """None if there is no whole one."""
    try:
        content = _file(device, source).read_bytes()
    except OSError:
        return None
    digest, binary = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return binary if binary and hashlib.sha256(binary).digest() == digest else None


def save(device: cl.Device, source: str, program: cl.Program) -> None:
    """A failure only costs the next process a build."""
    with suppress(UsageError, cl.Error):
        # Mali may compile only when a kernel is created.
        program.all_kernels()
        (binary,) = program.binaries
        with replacing(_file(device, source)) as file:
            file.write(hashlib.sha256(binary).digest() + binary)
