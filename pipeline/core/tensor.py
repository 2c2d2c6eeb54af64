"""The values that flow between operators."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from .dtypes import DType
from .index import Index, ravel
from .packing import Packing

Shape = tuple[int, ...]


class Layout(StrEnum):
    NHWC = "nhwc"
    NCHW = "nchw"


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array in numpy order, dense unless packed. Tensors compare by identity: the name is only for people."""

    name: str
    shape: Shape
    dtype: DType
    layout: Layout | None = None
    const: bool = False
    packing: Packing | None = None

    @property
    def stored_shape(self) -> Shape:
        return self.packing.stored_shape(self.shape) if self.packing else self.shape

    def offset(self, coordinates: Sequence[Index]) -> Index:
        return self.packing.offset(coordinates, self.shape) if self.packing else ravel(coordinates, self.shape)

    @property
    def size(self) -> int:
        """The number of stored elements."""
        return math.prod(self.stored_shape)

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
    packing: None = None

    def __str__(self) -> str:
        return f"{self.value:g}"


@dataclass(frozen=True)
class PerChannel:
    """A rank-1 tensor that broadcasts along an axis with `trailing` others after it."""

    tensor: Tensor
    trailing: int
    layout: None = None
    packing: None = None

    @property
    def shape(self) -> Shape:
        return self.tensor.shape + (1,) * self.trailing

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def const(self) -> bool:
        return self.tensor.const

    def __str__(self) -> str:
        return str(self.tensor)


@dataclass(frozen=True, eq=False)
class Image(Tensor):
    """An image of [height, width, 4] elements. With `over`, it is that tensor's memory seen as one."""

    over: Tensor | None = None


Operand = Tensor | Scalar | PerChannel
