"""Saved outputs."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..core.files import replacing
from ..ir.dtypes import Array, from_numpy


def write_npz(arrays: Mapping[str, Array], path: Path) -> None:
    # numpy.savez takes names as keywords, and would misread an output called `file`.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, _readable(array), allow_pickle=False)


def _readable(array: Array) -> Array:
    """numpy would save a float that it lacks as raw bytes. f32 holds each exactly."""
    dtype = from_numpy(array.dtype)
    return array.astype(np.float32) if dtype and not dtype.is_in_numpy else array
