"""Implicit GEMM on Hopper: tiled TMA reads a convolution's windows straight from the image, with no im2col matrix.

A block of results is a box of images, rows and columns. One tap of all its windows is the same box of pixels, moved
by that tap, so each step of K is one copy. The results are then counted box by box, and not row by row.
A box with a halo of further rows serves all taps down a window with one copy.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self, TypeVar

from .....ir import expr
from .....ir.computation import Contraction
from .....ir.dtypes import DType
from .....ir.expr import Bound, Load, Store
from .....ir.index import Index, Var, ravel, unravel
from .....ir.patches import Patches, Slide
from ....staging import convolution
from ....staging.stage import Stage
from ....tiling import ceil_div, round_up
from .tensor_cores import ROW_ALIGNMENT, operand_dtypes
from .tensor_maps import MOST_BOX, MOST_EVERY, STEP_BYTES, Axis, TensorMap

_Along = TypeVar("_Along")
_SWIZZLED_ROWS = 8
"""wgmma reads an operand from a multiple of this row."""


@dataclass(frozen=True)
class ImplicitGemm:
    """K falls into runs, each filled up to whole steps. A run is one tap's channels.

    With few channels that would be mostly filling. The taps across a window are then `joined` into one run, for which
    the image needs its border. With fewer still, as in a first layer, the stored image stacks a window's rows too.

    With a `halo` of further pixels, a box lies with its rows outermost. The next tap down then starts a row later.
    """

    problem: Contraction
    patches: Patches
    dtype: DType
    halo: int = 0

    @classmethod
    def of(cls, problem: Contraction, halo: int = 0) -> Self | None:
        patches, dtypes = problem.patches, operand_dtypes(problem)
        if not (patches and dtypes and max(patches.down.stride, patches.across.stride) <= MOST_EVERY):
            return None
        plain = cls(problem, patches, dtypes[0], halo)
        if not (plain.joined and dtypes[0].is_float and expr.is_zero(patches.padding)):
            return plain
        stacked = cls(*_with_stacked_rows(problem, patches), dtypes[0])
        return stacked if stacked.steps * 2 <= plain.steps else plain

    @property
    def _step(self) -> int:
        return STEP_BYTES // self.dtype.itemsize

    def _channel_unit(self, joined: bool) -> int:
        """What the channels must be a multiple of, for each axis's stride to be aligned."""
        unit, across = ROW_ALIGNMENT // self.dtype.itemsize, self.patches.across
        if not joined:
            return unit
        # The strides are a window's step and the image's width. An image without padding may stay in place.
        pixels = math.gcd(across.stride, convolution.bordered_size(across))
        return unit // math.gcd(unit, pixels if self.patches.is_padded else math.gcd(pixels, across.size))

    def _steps_if(self, joined: bool) -> int:
        down, across = self.patches.down.taps, self.patches.across.taps
        channels = round_up(convolution.group_channels(self.problem), self._channel_unit(joined))
        return down * (ceil_div(across * channels, self._step) if joined else across * ceil_div(channels, self._step))

    @property
    def joined(self) -> bool:
        return (
            convolution.rows_join(self.problem) and self._steps_if(joined=True) * 3 <= self._steps_if(joined=False) * 2
        )

    @property
    def steps(self) -> int:
        """With a halo, a step has all taps down a window."""
        return self._steps_if(self.joined) // self.taps

    @property
    def taps(self) -> int:
        return self.patches.down.taps if self.halo else 1

    def with_halo(self, block: int) -> Self | None:
        """A row of the box must fill whole groups of the swizzle, even by reaching past the image."""
        down = self.patches.down
        if not (down.stride == 1 and down.taps > 1 and down.span <= min(down.outputs, MOST_BOX // 2)):
            return None
        widths = range(_SWIZZLED_ROWS, block // 4 + 1, _SWIZZLED_ROWS)
        forms = (replace(self, halo=width * (down.span - 1)) for width in widths)
        return min(forms, key=lambda form: (int(form.blocks(block)), math.prod(form._box(block)) + form.halo))

    @property
    def _halo_rows(self) -> int:
        return self.patches.down.span - 1 if self.halo else 0

    @property
    def _results(self) -> tuple[int, int, int]:
        """Images, rows and columns."""
        patches = self.patches
        return patches.image.size, patches.down.outputs, patches.across.outputs

    def _box(self, block: int) -> tuple[int, ...]:
        patches, images, plane = self.patches, self._results[0], self._results[1:]
        if self.halo:
            return _best_box_of_width((int(images), *plane), patches.across.stride, self.halo // self._halo_rows, block)
        return _best_box((int(images), *plane), (1, patches.down.stride, patches.across.stride), block)

    def _as_stored(self, axes: Sequence[_Along]) -> tuple[_Along, ...]:
        """From images, rows and columns to a box's order in a stage, or back."""
        images, rows, columns = axes
        return (rows, images, columns) if self.halo else (images, rows, columns)

    def blocks(self, block: int) -> int:
        return math.prod(map(ceil_div, self._results, self._box(block)))

    def staged(self, stage: Stage) -> Contraction:
        """The problem over an image that TMA can read."""
        joined = self.joined
        return convolution.with_staged_image(self.problem, self.dtype, stage, self._channel_unit(joined), joined)

    def mapped(self, problem: Contraction, block: int) -> tuple[Contraction, TensorMap]:
        """Takes what `staged` gave, and fills each run of K up to whole steps."""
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
        groups = [(Axis(problem.batch.size, run), problem.batch.index)] if problem.batch.size > 1 else []
        # Each with the box's corner along it.
        pixels = (
            (Axis(patches.image.size, down.size * across.size * pitch, box[0]), image),
            (Axis(down.size, across.size * pitch, box[1] + self._halo_rows, down.stride), down.source(row, tap_y)),
            (columns, x),
        )
        axes = [(Axis(run, 1, self._step), within), *groups, *reversed(self._as_stored(pixels))]
        corner = tuple(place for _, place in axes)
        return problem, TensorMap(patches.pixel.tensor, 0, tuple(axis for axis, _ in axes), (corner,))

    def _corner(self, number: Index, box: tuple[int, ...]) -> list[Index]:
        """The first image, row and column of the box with this number."""
        counts = list(map(ceil_div, self._results, box))
        return [at * size for at, size in zip(unravel(number, counts), box, strict=True)]

    def in_box_order(self, stores: tuple[Store, ...], block: int) -> tuple[Var, tuple[Store, ...]]:
        """The stores in terms of an m that counts through one box to a block."""
        box, m = self._box(block), Var(self.problem.m.name, self.blocks(block) * block)
        within = m.index % block
        in_box = self._as_stored(unravel(within, self._as_stored(box)))
        position = list(map(Index.__add__, self._corner(m.index // block, box), in_box))
        limits = [Bound(within, math.prod(box)), *map(Bound, position, self._results)]
        bounds = tuple(bound for bound in limits if not bound.always_holds)
        moved = expr.substitute_stores(stores, {self.problem.m: ravel(position, self._results)})
        return m, expr.restrict_stores(moved, bounds)


def _with_stacked_rows(problem: Contraction, patches: Patches) -> tuple[Contraction, Patches]:
    """The same convolution, one tap high, of an image whose pixels each hold a window's column as their channels.

    Each channel's rows are filled up to a multiple of four, so that the copy need not divide for each element.
    """
    down, across, channels = patches.down, patches.across, patches.channel.size
    rows = round_up(down.taps, 4)
    y, channel = Var(patches.y.name, down.outputs), Var(patches.channel.name, channels * rows)
    inner, tap_y = unravel(channel.index, (channels, rows))
    pixel = patches.padded(patches.image.index, down.source(y.index, tap_y), patches.x.index, inner)
    flat = Slide(down.outputs, 1, 1, 1, 0, 0, down.outputs)
    stacked = replace(patches, y=y, channel=channel, pixel=expr.guard([Bound(tap_y, down.taps)], pixel), down=flat)
    k = Var(problem.k.name, across.taps * channel.size)
    tap_x, inner, tap_y = unravel(k.index, (across.taps, channels, rows))
    rhs = expr.substitute(problem.rhs, {problem.k: ravel((tap_y, tap_x, inner), (down.taps, across.taps, channels))})
    problem = replace(problem, k=k, rhs=expr.guard([Bound(tap_y, down.taps)], rhs))
    return replace(problem, lhs=stacked.as_lhs(problem.batch, problem.m, k), patches=stacked), stacked


@cache
def _best_box(sizes: tuple[int, int, int], strides: tuple[int, int, int], most: int) -> tuple[int, ...]:
    """The fewest boxes of up to `most` results. Of those, the fewest rows to copy, then the longest runs."""
    images, rows, columns = (min(size, MOST_BOX // stride, most) for size, stride in zip(sizes, strides, strict=True))
    pairs = itertools.product(range(1, rows + 1), range(1, columns + 1))
    boxes = [(min(images, most // (y * x)), y, x) for y, x in pairs if y * x <= most]
    return min(boxes, key=lambda box: (math.prod(map(ceil_div, sizes, box)), math.prod(box), -box[2], -box[1]))


@cache
def _best_box_of_width(sizes: tuple[int, int, int], stride: int, width: int, most: int) -> tuple[int, ...]:
    """Likewise, with exactly `width` pixels to a row."""
    columns = (x for x in range(1, min(width, MOST_BOX // stride) + 1) if width % x == 0)
    boxes = [(width // x, min(sizes[1], most // width), x) for x in columns]
    return min(boxes, key=lambda box: (math.prod(map(ceil_div, sizes, box)), -box[2]))
