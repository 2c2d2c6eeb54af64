"""The values that flow between operators."""

import math
from dataclasses import dataclass
from enum import StrEnum

from .dtypes import DType

Shape = tuple[int, ...]


class Layout(StrEnum):
    NHWC = "nhwc"
    NCHW = "nchw"


@dataclass(frozen=True, eq=False)
class Tensor:
    """A dense array in numpy order. Tensors compare by identity: the name is only for people."""

    name: str
    shape: Shape
    dtype: DType
    layout: Layout | None = None
    const: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"'{self.name}' {list(self.shape)}"


@dataclass(frozen=True)
class Scalar:
    """A number written in place of a tensor. It becomes a literal in the kernel."""

    value: float
    dtype: DType
    shape: Shape = ()
    layout: None = None
    const: bool = True

    def __str__(self) -> str:
        return f"{self.value:g}"


Operand = Tensor | Scalar
