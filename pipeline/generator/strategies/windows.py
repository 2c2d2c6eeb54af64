"""Depthwise convolution and pooling: a tile of windows per step, with lanes along the channels or along x."""

import math
from dataclasses import dataclass, replace
from typing import Self

from ...core import expr
from ...core.computation import Computation, Window
from ...core.device import DeviceInfo
from ...core.expr import Bound, Expr, Kind
from ...core.index import Var
from ...core.patches import Slide
from .. import syntax
from ..hooks import Access
from ..program import Launch
from ..source import LaunchBuilder
from . import operands
from .base import Strategy, ceil_div, power_of_two_below, round_up

_MOST_UNROLLED_TAPS = 16
_FEW_CHANNELS = 3
_CPU_TILES = ((2, 4), (1, 4), (2, 2), (4, 2), (1, 7), (1, 1))
_CPU_ITEM_TAPS = 2**18
_GPU_TILES = ((2, 2), (4, 2), (4, 1), (2, 1), (1, 1))
_GPU_GROUP = 128
_IDENTITIES: dict[Kind, dict[str, float]] = {
    Kind.FLOAT: {"add": 0, "max": -math.inf, "min": math.inf},
    Kind.INT: {"add": 0, "max": -(2**31), "min": 2**31 - 1},
}


@dataclass(frozen=True)
class Windows(Strategy):
    """A tile is `rows` by `columns` vectors of results."""

    name = "windows"
    along_x: bool
    lanes: int
    rows: int
    columns: int
    tiles_per_item: int
    group_size: int

    @classmethod
    def candidates(cls, computation: Computation, device: DeviceInfo) -> list[Self]:
        if not isinstance(computation, Window):
            return []
        patches = computation.patches
        along_x = computation.column.size > 1 and (
            patches.channel.size <= _FEW_CHANNELS or operands.runs_along(patches.pixel, patches.x)
        )
        length = (computation.column if along_x else patches.channel).size
        if device.is_cpu:
            lanes = min(device.vector_lanes, power_of_two_below(length))
        else:
            lanes = 1 if along_x else math.gcd(length, 4)
        found = []
        for rows, columns in _CPU_TILES if device.is_cpu else _GPU_TILES:
            rows = min(rows, computation.row.size)
            columns = min(columns, ceil_div(computation.column.size, lanes if along_x else 1))
            taps = rows * columns * lanes * patches.down.taps * patches.across.taps
            per_item = ceil_div(_CPU_ITEM_TAPS, taps) if device.is_cpu else 1
            group_size = 1 if device.is_cpu else power_of_two_below(min(device.max_work_group, _GPU_GROUP))
            found.append(cls(along_x, lanes, rows, columns, per_item, group_size))
        return list(dict.fromkeys(found))

    def launches(self, computation: Window, device: DeviceInfo, entry: str) -> list[Launch]:
        window, launches = _without_costly_operands(computation, self.along_x, device, entry)
        patches, row, column = window.patches, window.row, window.column
        image, channel, down, across = patches.image, patches.channel, patches.down, patches.across
        along, column_step = (column, self.lanes) if self.along_x else (channel, 1)
        steps = {
            image: 1,
            row: self.rows,
            column: self.columns * column_step,
            channel: 1 if self.along_x else self.lanes,
        }
        order = (image, channel, row, column) if self.along_x else (image, row, column, channel)
        axes = [(var.name, ceil_div(var.size, steps[var]), steps[var]) for var in order]

        # A pixel lies in the padded row `y`, and `shift` pixels to the right of where the column's window starts.
        y = Var("y", (round_up(row.size, self.rows) - 1) * down.stride + down.span)
        shift = Var("shift", (self.columns - 1) * column_step * across.stride + across.span)
        whole = replace(column, size=round_up(column.size, column_step))
        x = whole.index * across.stride + shift.index - across.before
        at = {patches.y: y.index - down.before, patches.x: x}
        readers = {"padded": patches.padded(image.index, at[patches.y], x, channel.index)}
        is_inside = syntax.condition(
            [_inside(down, row, self.rows), _inside(across, column, self.columns * column_step)]
        )
        if device.is_cpu and is_inside:
            readers["pixels"] = expr.substitute(patches.pixel, at)

        builder = LaunchBuilder(device)
        for name, value in readers.items():
            access = Access((image, y, whole, shift, channel), whole if self.along_x else channel, self.lanes)
            builder.load(name, value, access)
        if window.weight:
            access = Access((window.tap_y, window.tap_x, channel, whole), access.along, self.lanes)
            builder.load("weight", window.weight, access)
        tiles = {var: steps[var] for var in (row, column)}
        builder.finish("finish", window.stores, Access((image, row, column, channel), along, self.lanes, tiles))

        kind, unrolled = patches.pixel.kind, _unrolled(down, across)
        lanes = syntax.suffix(self.lanes)
        term = syntax.PRIMITIVES["mul", kind].format("value", "factor", n=lanes) if window.weight else "value"
        values = {
            "tile": self,
            "axes": axes,
            "down": down,
            "across": across,
            "column_step": column_step,
            "unrolled": unrolled,
            "reads_down": _reads(down, unrolled[0], self.rows, 1),
            "reads_across": _reads(across, unrolled[1], self.columns, column_step),
            "readers": list(readers),
            "is_inside": is_inside,
            "weighted": bool(window.weight),
            "kind": kind,
            "outer_kind": syntax.OUTSIDE_HOOKS[kind],
            "identity": syntax.literal(_IDENTITIES[kind][window.combine], kind),
            "fold": syntax.PRIMITIVES[window.combine, kind].format("sum", term, n=lanes),
        }
        groups = ceil_div(math.prod(count for _, count, _ in axes), self.tiles_per_item * self.group_size)
        return [*launches, builder.launch("windows", entry, [groups], self.group_size, **values)]


def _inside(slide: Slide, output: Var, count: int) -> Bound:
    """Holds where the `count` windows from `output` on touch no padding."""
    first = Var(output.name, ceil_div(output.size, count), count).index * count
    return Bound(first * slide.stride - slide.before, slide.size - (count - 1) * slide.stride - slide.span + 1)


def _unrolled(down: Slide, across: Slide) -> tuple[int, int]:
    """The taps in one step of the loops over a window: all, one row, or one."""
    if across.taps > _MOST_UNROLLED_TAPS:
        return 1, 1
    return down.taps if down.taps * across.taps <= _MOST_UNROLLED_TAPS else 1, across.taps


def _reads(slide: Slide, taps: int, outputs: int, step: int) -> dict[int, list[tuple[int, int]]]:
    """For each pixel that a tile reads along one axis, the outputs that take it, and as which tap."""
    reads: dict[int, list[tuple[int, int]]] = {}
    for output in range(outputs):
        for tap in range(taps):
            reads.setdefault(output * step * slide.stride + tap * slide.dilation, []).append((output, tap))
    return dict(sorted(reads.items()))


def _without_costly_operands(
    window: Window, along_x: bool, device: DeviceInfo, entry: str
) -> tuple[Window, list[Launch]]:
    patches, launches = window.patches, []

    def stored(value: Expr, coordinates: tuple[Var, ...], name: str) -> Expr:
        copy = operands.stored_densely(value, coordinates, device, f"{entry}_{name}")
        launches.append(copy.launch)
        return copy.load

    overlaps = any(slide.span > slide.stride and slide.outputs > 1 for slide in (patches.down, patches.across))
    if overlaps and operands.is_costly(patches.pixel):
        inner = (patches.channel, patches.y, patches.x) if along_x else (patches.y, patches.x, patches.channel)
        window = replace(window, patches=replace(patches, pixel=stored(patches.pixel, (patches.image, *inner), "x")))
    if window.weight and operands.is_costly(window.weight):
        window = replace(window, weight=stored(window.weight, (window.tap_y, window.tap_x, patches.channel), "w"))
    return window, launches
