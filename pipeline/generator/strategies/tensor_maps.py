"""How Hopper's copy engine sees an operand: a tensor of up to five axes, from which it copies boxes.

A box has one step of K innermost. Whatever lies outside the tensor reads as zero, which pads an image for free.
"""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

from ...core import expr
from ...core.computation import Contraction
from ...core.device import DeviceInfo
from ...core.dtypes import DType
from ...core.expr import Bound, Load, Store
from ...core.index import Index, Var, ravel, unravel
from ...core.patches import Patches
from ...core.tensor import Tensor
from .. import syntax
from ..program import Launch
from ..source import LaunchBuilder
from . import convolution
from .base import ceil_div, round_up
from .matrix_units import ROW_ALIGNMENT, Matrices, operand_dtypes

STEP_BYTES = 128
_MOST_BOX = 256
_MOST_STRIDE = 8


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

    def template_values(self, name: str, builder: LaunchBuilder) -> dict[str, object]:
        box_bytes = math.prod(axis.box for axis in self.axes) * self.tensor.dtype.itemsize
        return {
            "name": name,
            "map": self,
            "pointer": f"{builder.pointer(self.tensor)} + {self.start}",
            "corners": [list(map(syntax.index, corner)) for corner in self.corners],
            "box_bytes": box_bytes,
        }


def of_matrices(matrices: Matrices, block: int) -> TensorMap:
    step = STEP_BYTES // matrices.tensor.dtype.itemsize
    first, k = (Var(name, matrices.rows + matrices.columns).index for name in ("first", "k"))
    # Filling the rest of a block with zeros takes time. Whatever lies there only reaches results past the edge.
    rows = step if matrices.is_transposed else min(block, matrices.rows)
    axes = (
        Axis(matrices.columns, 1, step),
        Axis(matrices.rows, matrices.pitch, rows),
        Axis(matrices.number.high + 1, matrices.spacing),
    )
    corners = [(first + at, k) for at in range(0, block, step)] if matrices.is_transposed else [(k, first)]
    places = tuple((*corner, matrices.number) for corner in corners)
    return TensorMap(matrices.tensor, matrices.start, axes, places, matrices.is_transposed)


@dataclass(frozen=True)
class PixelBoxes:
    """A convolution's lhs: for each tap, a box of images, rows and columns of results.

    With few channels, the taps across a window are `joined` into one run.
    """

    problem: Contraction
    patches: Patches
    dtype: DType

    @classmethod
    def of(cls, problem: Contraction) -> Self | None:
        patches, dtypes = problem.patches, operand_dtypes(problem)
        if patches and dtypes and max(patches.down.stride, patches.across.stride) <= _MOST_STRIDE:
            return cls(problem, patches, dtypes[0])
        return None

    @property
    def _step(self) -> int:
        return STEP_BYTES // self.dtype.itemsize

    def _unit(self, joined: bool) -> int:
        """Of channels, for the steps from box to box to be aligned."""
        unit = ROW_ALIGNMENT // self.dtype.itemsize
        across = self.patches.across
        widths = [convolution.bordered_size(across), *[across.size] * (not self.patches.is_padded)]
        return unit // math.gcd(unit, across.stride, *widths) if joined else unit

    def _steps(self, joined: bool) -> int:
        down, across = self.patches.down.taps, self.patches.across.taps
        channels = round_up(convolution.group_channels(self.problem), self._unit(joined))
        return down * (ceil_div(across * channels, self._step) if joined else across * ceil_div(channels, self._step))

    @property
    def joined(self) -> bool:
        return convolution.rows_join(self.problem) and self._steps(True) * 3 <= self._steps(False) * 2

    @property
    def steps(self) -> int:
        return self._steps(self.joined)

    @property
    def _results(self) -> tuple[int, int, int]:
        patches = self.patches
        return patches.image.size, patches.down.outputs, patches.across.outputs

    def _box(self, block: int) -> tuple[int, ...]:
        patches = self.patches
        return _best_box(self._results, (1, patches.down.stride, patches.across.stride), block)

    def blocks(self, block: int) -> int:
        return math.prod(map(ceil_div, self._results, self._box(block)))

    def stored(self, device: DeviceInfo, entry: str) -> tuple[Contraction, list[Launch]]:
        """The problem over an image that the copy engine can read."""
        joined = self.joined
        return convolution.with_stored_image(self.problem, self.dtype, device, entry, self._unit(joined), joined)

    def mapped(self, problem: Contraction, block: int) -> tuple[Contraction, TensorMap]:
        """Takes what `stored` gave, and fills each run of K up to whole steps."""
        patches = problem.patches
        assert patches
        assert isinstance(patches.pixel, Load)
        down, across, pitch = patches.down, patches.across, patches.channel.size
        taps = (down.taps, 1 if self.joined else across.taps)
        run = problem.k.size // math.prod(taps)
        problem = convolution.with_longer_runs(problem, run, round_up(run, self._step))
        k = Var("k", problem.k.size // self._step, self._step).index * self._step
        tap_y, tap_x, within = unravel(k, (*taps, round_up(run, self._step)))
        box = self._box(block)
        image, row, column = self._corner(Var("first", self.blocks(block), block).index, box)
        if self.joined:
            # Each column's run starts inside that of the one before.
            x, columns = column, Axis(across.outputs, pitch * across.stride, box[2])
        else:
            x, columns = across.source(column, tap_x), Axis(across.size, pitch, box[2], across.stride)
        axes = [
            (Axis(run, 1, self._step), within),
            *[(Axis(problem.batch.size, run), problem.batch.index)] * (problem.batch.size > 1),
            (columns, x),
            (Axis(down.size, across.size * pitch, box[1], down.stride), down.source(row, tap_y)),
            (Axis(patches.image.size, down.size * across.size * pitch, box[0]), image),
        ]
        corner = tuple(place for _, place in axes)
        return problem, TensorMap(patches.pixel.tensor, 0, tuple(axis for axis, _ in axes), (corner,))

    def _corner(self, number: Index, box: tuple[int, ...]) -> list[Index]:
        counts = list(map(ceil_div, self._results, box))
        return [at * size for at, size in zip(unravel(number, counts), box, strict=True)]

    def in_box_order(self, stores: tuple[Store, ...], block: int) -> tuple[Var, tuple[Store, ...]]:
        """The stores in terms of an m that counts through one box to a block."""
        box, m = self._box(block), Var(self.problem.m.name, self.blocks(block) * block)
        within = m.index % block
        position = list(map(Index.__add__, self._corner(m.index // block, box), unravel(within, box)))
        limits = [Bound(within, math.prod(box)), *map(Bound, position, self._results)]
        bounds = tuple(bound for bound in limits if not bound.always_holds)
        moved = expr.substitute_stores(stores, {self.problem.m: ravel(position, self._results)})
        values = expr.restrict([store.value for store in moved], bounds)
        return m, tuple(
            replace(store, value=value, bounds=store.bounds + bounds)
            for store, value in zip(moved, values, strict=True)
        )


@cache
def _best_box(sizes: tuple[int, int, int], strides: tuple[int, int, int], most: int) -> tuple[int, ...]:
    """The fewest boxes of up to `most` results. Of those, the fewest rows to copy, then the longest runs."""
    images, rows, columns = (min(size, _MOST_BOX // stride, most) for size, stride in zip(sizes, strides, strict=True))
    pairs = itertools.product(range(1, rows + 1), range(1, columns + 1))
    boxes = [(min(images, most // (y * x)), y, x) for y, x in pairs if y * x <= most]
    return min(boxes, key=lambda box: (math.prod(map(ceil_div, sizes, box)), math.prod(box), -box[2], -box[1]))
