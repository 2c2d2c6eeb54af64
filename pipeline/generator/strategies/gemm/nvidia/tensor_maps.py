"""TMA descriptors (CUtensorMap): an operand as a tensor of up to five axes, from which TMA copies boxes.

A box has one step of K innermost. Whatever is out of bounds reads as zero, which pads an image for free.
"""

import math
from dataclasses import dataclass

from .....ir.index import Index, Var
from .....ir.tensor import Tensor
from ....emit import syntax
from ....emit.source import LaunchBuilder
from .tensor_cores import Matrices

STEP_BYTES = 128
MOST_BOX = 256
"""The most positions that a box spans along an axis."""
MOST_EVERY = 8


@dataclass(frozen=True)
class Axis:
    """A box takes `box` positions, `every` apart. `stride` is in elements."""

    size: int
    stride: int
    box: int = 1
    every: int = 1


@dataclass(frozen=True)
class TensorMap:
    """`corners` has the place of each box that fills a stage, in terms of `batch`, `first` and `k`."""

    tensor: Tensor
    start: int
    axes: tuple[Axis, ...]
    corners: tuple[tuple[Index, ...], ...]
    is_transposed: bool = False
    is_streamed: bool = False
    """The L2 cache should drop it first."""

    def template_values(self, name: str, builder: LaunchBuilder) -> dict[str, object]:
        box_bytes = math.prod(axis.box for axis in self.axes) * self.tensor.dtype.itemsize
        return {
            "name": name,
            "map": self,
            "pointer": f"{builder.pointer(self.tensor)} + {syntax.number(self.start)}",
            "corners": [list(map(syntax.index, corner)) for corner in self.corners],
            "box_bytes": box_bytes,
        }


def of_matrices(matrices: Matrices, block: int, fills_block: bool = False) -> TensorMap:
    """For `block` rows from `first`. An MN-major operand takes several boxes, each one step wide."""
    step = STEP_BYTES // matrices.tensor.dtype.itemsize
    first, k = (Var(name, int(matrices.rows + matrices.columns)).index for name in ("first", "k"))
    # Filling the rest of a block with zeros takes time. In a GEMM, what is there only reaches results past the edge.
    rows = step if matrices.is_transposed else block if fills_block else min(block, int(matrices.rows))
    axes = (
        Axis(matrices.columns, 1, step),
        Axis(matrices.rows, matrices.pitch, rows),
        Axis(matrices.number.high + 1, matrices.spacing),
    )
    corners = [(first + at, k) for at in range(0, block, step)] if matrices.is_transposed else [(k, first)]
    places = tuple((*corner, matrices.number) for corner in corners)
    return TensorMap(matrices.tensor, matrices.start, axes, places, matrices.is_transposed)
