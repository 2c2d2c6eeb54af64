"""The values that flow between operators."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

import numpy as np

from .channels import Channel, channel_of
from .dtypes import NIBBLE_TYPES, Array, DType
from .index import Index, ravel, unravel
from .packing import Packing
from .planes import Planes
from .sizes import ceil_div

Shape = tuple[int, ...]
"""An axis that depends on run-time sizes is an `Extent`. Data is dense at the sizes' current values."""


class Layout(StrEnum):
    NHWC = "nhwc"
    NCHW = "nchw"


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array that is dense unless packed. Tensors compare by identity: the name is only for people."""

    name: str
    shape: Shape
    dtype: DType
    layout: Layout | None = None
    const: bool = False
    packing: Packing | None = None
    channels_last: bool = False
    """An nchw image that only kernels see, and that is stored as nhwc."""
    is_state: bool = False
    """An input that stays on the device, and keeps what `update` writes."""
    home: Tensor | None = None
    """For a state's new value: that state, whose memory it takes over."""
    planes: Planes | None = None
    """How a quantized constant lies on the device. Without them, blocks are GGUF's bytes, and nibbles go in pairs."""
    stays_quantized: bool = False
    """A constant that is quantized, or is computed from one, and that its readers unpack for themselves."""

    @property
    def axes(self) -> tuple[int, ...]:
        """The order of its axes in memory."""
        return (0, 2, 3, 1) if self.channels_last else tuple(range(len(self.shape)))

    def to_memory(self, array: Array) -> Array:
        if self.planes:
            return self.planes.packed(array)
        if self.dtype in NIBBLE_TYPES:
            nibbles = np.pad(array.reshape(-1).view(np.uint8) & 15, (0, array.size % 2))
            return np.asarray(nibbles[::2] | nibbles[1::2] << 4)
        return (array.transpose(self.axes) if self.channels_last else array).reshape(-1)

    def from_memory(self, flat: Array) -> Array:
        if not self.channels_last:
            return flat.reshape(self.stored_shape)
        return flat.reshape([self.shape[axis] for axis in self.axes]).transpose(np.argsort(self.axes))

    @property
    def stored_shape(self) -> Shape:
        return self.packing.stored_shape(self.shape) if self.packing else self.shape

    def offset(self, coordinates: Sequence[Index]) -> Index:
        if self.packing:
            return self.packing.offset(coordinates, self.shape)
        return ravel([coordinates[axis] for axis in self.axes], [self.shape[axis] for axis in self.axes])

    def coordinates(self, *numbers: tuple[Index, Container[int]]) -> tuple[Index, ...]:
        """Each number counts through some of the axes, in their memory order."""
        found: dict[int, Index] = {}
        for number, chosen in numbers:
            axes = [axis for axis in self.axes if axis in chosen]
            found.update(zip(axes, unravel(number, [self.shape[axis] for axis in axes]), strict=True))
        return tuple(found[axis] for axis in range(len(self.shape)))

    @property
    def size(self) -> int:
        """The number of stored elements."""
        return math.prod(self.stored_shape)

    @property
    def nbytes(self) -> int:
        """At the largest sizes."""
        if format := self.dtype.quantization:
            return self.planes.nbytes if self.planes else ceil_div(int(self.size) * format.bytes, format.values)
        return int(self.size) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"'{self.name}' {list(self.shape)}"


class Workspace(Tensor):
    """A launch's counters. They start as zeros, and each launch leaves them so."""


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
    layout: ClassVar[None] = None
    packing: ClassVar[None] = None

    @property
    def shape(self) -> Shape:
        return self.tensor.shape + (1,) * self.trailing

    def source(self, coordinates: Sequence[Index]) -> Sequence[Index]:
        """Where an element is in the tensor."""
        return coordinates[:1]

    def spread(self, array: Array) -> Array:
        """The tensor's array in this shape."""
        return array.reshape(self.shape)

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def const(self) -> bool:
        return self.tensor.const

    def __str__(self) -> str:
        return str(self.tensor)


@dataclass(frozen=True)
class PerBlock(PerChannel):
    """A tensor with one value for each `block` of the `length` elements along an axis, and all other axes in full."""

    block: int
    length: int

    @property
    def _axis(self) -> int:
        return len(self.tensor.shape) - 1 - self.trailing

    @property
    def shape(self) -> Shape:
        return (*self.tensor.shape[: self._axis], self.length, *self.tensor.shape[self._axis + 1 :])

    def source(self, coordinates: Sequence[Index]) -> Sequence[Index]:
        return [at // self.block if axis == self._axis else at for axis, at in enumerate(coordinates)]

    def spread(self, array: Array) -> Array:
        return array.take(np.arange(self.length) // self.block, self._axis)


@dataclass(frozen=True, eq=False)
class Image(Tensor):
    """An image of [height, width, channels] elements. With `over`, it is that tensor's memory seen as one."""

    over: Tensor | None = None
    format: Channel | None = None
    """If it is not the dtype's."""
    is_1d: bool = False

    @property
    def channel(self) -> Channel:
        return self.format or channel_of(self.dtype)


Operand = Tensor | Scalar | PerChannel
