"""Arm Compute Library's packed matrix layouts. docs/packing.md has the picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .index import Index, ravel, unravel

VECTOR_SIZES = (1, 2, 3, 4, 8, 16)
"""Those of OpenCL C."""
PIXEL = 4
"""Elements in one RGBA pixel."""


@dataclass(frozen=True)
class Packing:
    """A matrix cut into blocks of `block` x `k0`, with `stack` blocks side by side in each stored row.

    `block` and `stack` run along the axis that a GEMM keeps: m0 and v0 on the left, n0 and h0 on the right.
    """

    side: Literal["lhs", "rhs"]
    block: int
    k0: int
    stack: int
    transpose: bool
    interleave: bool
    image: bool = False

    @property
    def k_is_innermost(self) -> bool:
        return self.transpose == (self.side == "rhs")

    @property
    def axes(self) -> tuple[int, ...]:
        """The stored order of the axes of `blocked`."""
        if self.k_is_innermost:
            return (0, 3, 2, 1, 4) if self.interleave else (0, 3, 1, 2, 4)
        return (0, 3, 4, 1, 2) if self.interleave else (0, 3, 1, 4, 2)

    def blocked(self, shape: Sequence[int]) -> tuple[int, ...]:
        """The padded matrix as [stored rows, stack, block, blocks of K, k0]."""
        kept, summed = shape[-2:] if self.side == "lhs" else shape[:-3:-1]
        return (-(-kept // (self.stack * self.block)), self.stack, self.block, -(-summed // self.k0), self.k0)

    def stored_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        rows, stack, block, depth, k0 = self.blocked(shape)
        return (*shape[:-2], rows, stack * block * depth * k0)

    def offset(self, coordinates: Sequence[Index], shape: Sequence[int]) -> Index:
        """Where the element at logical `coordinates` is stored."""
        kept, summed = coordinates[-2:] if self.side == "lhs" else coordinates[:-3:-1]
        sizes = self.blocked(shape)
        digits = (*unravel(kept, sizes[:3]), *unravel(summed, sizes[3:]))
        stored = (*coordinates[:-2], *(digits[axis] for axis in self.axes))
        return ravel(stored, (*shape[:-2], *(sizes[axis] for axis in self.axes)))
