"""Element types of tensors."""

from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class DType(StrEnum):
    F32 = "f32"
    F16 = "f16"
    S8 = "s8"
    U8 = "u8"
    S16 = "s16"
    S32 = "s32"

    @property
    def numpy(self) -> np.dtype[Any]:
        return np.dtype(_NUMPY_NAMES[self])

    @property
    def itemsize(self) -> int:
        return self.numpy.itemsize

    @property
    def is_float(self) -> bool:
        return self in FLOATS

    @property
    def limits(self) -> tuple[int, int]:
        """The smallest and the largest value of an integer type."""
        info = np.iinfo(self.numpy)
        return int(info.min), int(info.max)

    def holds(self, number: float) -> bool:
        if self.is_float:
            return True
        low, high = self.limits
        return low <= number <= high and number == int(number)


FLOATS = (DType.F32, DType.F16)
INTEGERS = (DType.S8, DType.U8, DType.S16, DType.S32)

_NUMPY_NAMES = {
    DType.F32: "float32",
    DType.F16: "float16",
    DType.S8: "int8",
    DType.U8: "uint8",
    DType.S16: "int16",
    DType.S32: "int32",
}

SPELLINGS: dict[str, DType] = {
    **{dtype.value: dtype for dtype in DType},
    **{name: dtype for dtype, name in _NUMPY_NAMES.items()},
    "fp32": DType.F32,
    "fp16": DType.F16,
    "float": DType.F32,
    "half": DType.F16,
    "i8": DType.S8,
    "i16": DType.S16,
    "i32": DType.S32,
}


def to_f32(number: float) -> float:
    """The nearest f32 value; infinity beyond its range."""
    with np.errstate(over="ignore"):
        return float(np.float32(number))
