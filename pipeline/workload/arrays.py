"""Arrays from the user: lists in a workload, and .npy, .npz and .safetensors files."""

import math
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core import limits
from ..core.dtypes import Array, DType
from ..core.errors import Code, Refusal, suggestion
from ..core.tensor import Shape
from .validation import show

HUB_PREFIX = "hf://"

_SAFETENSORS_DTYPES = {"F16": "f2", "BF16": "f4", "F32": "f4", "F64": "f8", "BOOL": "?"} | {
    f"{kind}{8 * size}": f"{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)
}


def from_list(values: Any) -> Array:
    """A nested list of numbers as float64, which holds every value of every dtype."""
    level, rank = [values], 0
    while level and all(isinstance(item, list) for item in level):
        lengths = sorted({len(item) for item in level})
        if len(lengths) > 1:
            raise Refusal(Code.DATA, f"the rows differ in length: {lengths[0]} and {lengths[-1]}")
        level, rank = [inner for item in level for inner in item], rank + 1
    if not level or rank > limits.RANK:
        raise Refusal(Code.SHAPE, f"values must hold a number, and nest at most {limits.RANK} deep")
    for item in level:
        if isinstance(item, bool) or not isinstance(item, int | float):
            special = str(item).lower().lstrip("+-") in ("nan", "inf", "infinity")
            advice = "; YAML spells these .nan, .inf and -.inf" if special else ""
            raise Refusal(Code.DATA, f"values must be numbers, all at one depth, and one is {show(item)}{advice}")
    return np.array(values, np.float64)


def natural_dtype(stored: np.dtype[Any]) -> DType:
    """The dtype that a file's array has unless the workload states another."""
    for dtype in DType:
        if (stored.kind, stored.itemsize) == (dtype.numpy.kind, dtype.itemsize):
            return dtype
    if stored.kind not in "fiub":
        raise Refusal(Code.DATA, f"the array holds {stored}, not real numbers")
    return {"f": DType.F32, "b": DType.U8}.get(stored.kind, DType.S32)


def convert(array: Array, dtype: DType) -> Array:
    """The array as a contiguous one of `dtype`. Floats round; an integer must fit."""
    if not dtype.is_float and not np.can_cast(array.dtype, dtype.numpy):
        low, high = dtype.limits
        wide = array.astype(np.float64)
        misfits = array[~((wide >= low) & (wide <= high) & (np.trunc(wide) == wide))]
        if misfits.size:
            holds = f"whole numbers from {low} to {high}"
            raise Refusal(
                Code.DATA, f"the value {str(misfits[0]).removesuffix('.0')} does not fit {dtype}, which holds {holds}"
            )
    with np.errstate(over="ignore"):
        return np.array(array, dtype.numpy, order="C", copy=None)


@dataclass(frozen=True)
class ArrayFile:
    """One array in a file. Without a `key`, it is the only one there, or the one called `usual_key` or `name`."""

    path: str
    locate: Callable[[str], Path]
    key: str | None
    name: str
    usual_key: str | None = None

    def header(self) -> tuple[Shape, DType]:
        """The shape and the natural dtype, without reading the data."""
        with self._located() as path:
            shape, stored = self._header(path)
        return tuple(shape), natural_dtype(stored)

    def load(self) -> Array:
        with self._located() as path:
            if path.suffix.lower() == ".safetensors":
                with _open_safetensors(path) as file:
                    array = np.asarray(file.get_tensor(self._choose(file.keys())))
                return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
            if path.suffix.lower() == ".npz":
                with np.load(path, allow_pickle=False) as archive:
                    return np.asarray(archive[self._choose(archive.files)])
            return np.asarray(np.load(path, allow_pickle=False))

    def _header(self, path: Path) -> tuple[Sequence[int], np.dtype[Any]]:
        if path.suffix.lower() == ".safetensors":
            with _open_safetensors(path) as file:
                view = file.get_slice(self._choose(file.keys()))
                if view.get_dtype() not in _SAFETENSORS_DTYPES:
                    raise ValueError(f"its dtype, {view.get_dtype()}, is not supported")
                return view.get_shape(), np.dtype(_SAFETENSORS_DTYPES[view.get_dtype()])
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                key = self._choose([member.removesuffix(".npy") for member in archive.namelist()])
                with archive.open(f"{key}.npy") as member:
                    return _npy_header(member, archive.getinfo(member.name).file_size)
        if self.key is not None:
            raise Refusal(Code.DATA, "a .npy file holds one array and takes no key", "key")
        with path.open("rb") as stream:
            return _npy_header(stream, path.stat().st_size)

    def _choose(self, keys: Sequence[str]) -> str:
        if self.key is None and len(keys) == 1:
            return keys[0]
        key = self.key or (self.usual_key if self.usual_key and self.usual_key in keys else self.name)
        if key not in keys:
            wanted = "needs a key to choose an array" if self.key is None else f"has no array '{key}'"
            raise Refusal(Code.DATA, f"{self.path} {wanted}{suggestion(key, keys)}", "key")
        return key

    @contextmanager
    def _located(self) -> Iterator[Path]:
        if not self.path.lower().endswith((".npy", ".npz", ".safetensors")):
            raise Refusal(Code.DATA, f"{self.path} is not a .npy, .npz or .safetensors file", "file")
        try:
            is_remote = self.path.startswith(HUB_PREFIX)
            yield _download(self.path) if is_remote else self.locate(self.path)
        except Refusal:
            raise
        except Exception as error:  # Each format's reader, and the hub's client, has errors of its own.
            cause = getattr(error, "strerror", None) or " ".join(str(error).split())
            raise Refusal(Code.DATA, f"cannot read {self.path}: {cause}", "file") from error


def _npy_header(stream: Any, file_bytes: int) -> tuple[Sequence[int], np.dtype[Any]]:
    formats: Any = np.lib.format
    first_version = formats.read_magic(stream) == (1, 0)
    shape, _, dtype = (formats.read_array_header_1_0 if first_version else formats.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never loaded")
    if stream.tell() + math.prod(shape) * dtype.itemsize > file_bytes:
        raise ValueError(f"it is cut short, with {file_bytes:,} bytes for {dtype.name} {list(shape)}")
    return shape, dtype


def _open_safetensors(path: Path) -> Any:
    import ml_dtypes  # noqa: F401  Teaches numpy bfloat16.
    import safetensors

    opener: Any = safetensors.safe_open
    return opener(path, framework="numpy")


def _download(address: str) -> Path:
    parts = address.removeprefix(HUB_PREFIX).split("/", 2)
    if len(parts) < 3:
        raise ValueError("the form is hf://OWNER/REPO/FILE")
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise ValueError("it needs aclrun's `hub` extra: pip install huggingface_hub") from None
    return Path(hf_hub_download("/".join(parts[:2]), parts[2]))
