"""What the image operators share: the two layouts, and how windows slide."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ..core.errors import Code, Refusal
from ..ir.dtypes import Array
from ..ir.index import Var
from ..ir.patches import Slide
from ..ir.tensor import Layout
from .base import Attribute, Call, check_rank

Item = TypeVar("Item")

_LARGEST = 2**20
"""Of a size, stride, dilation or pad. Coordinates then stay within 32 bits."""


def size_attribute(name: str, summary: str, default: int | None = None, **more: Any) -> Attribute:
    return Attribute(name, f"{summary} A number or [h, w].", "integer", default, depths=(0, 1), **more)


STRIDE = size_attribute("stride", "The step from one window to the next.", 1)
PAD = Attribute(
    "pad",
    "A number, [top, bottom, left, right], or same: the output is in / stride rounded up, and an odd pad goes last.",
    "integer",
    0,
    depths=(0, 1),
    keyword="same",
)


def is_nchw(call: Call) -> bool:
    return call.operands[0].layout is Layout.NCHW


def as_nhwc(call: Call, items: Sequence[Item]) -> tuple[Item, ...]:
    """One item for each axis of an image or of conv2d's weights, from the call's layout."""
    return tuple(items[axis] for axis in (0, 2, 3, 1)) if is_nchw(call) else tuple(items)


def from_nhwc(call: Call, items: Sequence[Item]) -> tuple[Item, ...]:
    return tuple(items[axis] for axis in (0, 3, 1, 2)) if is_nchw(call) else tuple(items)


def nhwc_array(call: Call, array: Array) -> Array:
    return array.transpose(as_nhwc(call, range(4)))


def laid_out(call: Call, nhwc: Array) -> Array:
    return nhwc.transpose(from_nhwc(call, range(4)))


def image_sizes(operator: str, call: Call) -> tuple[int, ...]:
    """The first operand's, in nhwc order."""
    check_rank(operator, call, 0, from_nhwc(call, ("N", "H", "W", "C")))
    return as_nhwc(call, call.operands[0].shape)


def described(call: Call) -> str:
    x = call.operands[0]
    return f"{x} ({x.layout or 'read as nhwc'})"


def numbers(call: Call, name: str, count: int = 2, least: int = 1) -> tuple[int, ...]:
    """An attribute that is one number for all, or a list."""
    given = call.attributes.get(name, least)
    values = (given,) * count if isinstance(given, int) else tuple(given)
    if len(values) != count:
        listed = "[h, w]" if count == 2 else "[top, bottom, left, right]"
        raise Refusal(Code.ATTRIBUTE, f"{name} is {list(values)}, and must be a number or {listed}", name)
    if not all(least <= value <= _LARGEST for value in values):
        shown = given if isinstance(given, int) else list(values)
        raise Refusal(Code.ATTRIBUTE, f"{name} is {shown}, and must be from {least} to {_LARGEST}", name)
    return values


def slides(call: Call, taps: Sequence[int]) -> tuple[Slide, Slide]:
    """Down and across."""
    sizes = as_nhwc(call, call.operands[0].shape)[1:3]
    strides, dilations = numbers(call, "stride"), numbers(call, "dilation")
    spans = [dilation * (count - 1) + 1 for dilation, count in zip(dilations, taps, strict=True)]
    if call.attributes["pad"] == "same":
        totals = [
            max((size - 1) // s * s + span - size, 0) for size, s, span in zip(sizes, strides, spans, strict=True)
        ]
        pads = [(total // 2, total - total // 2) for total in totals]
    else:
        top, bottom, left, right = numbers(call, "pad", 4, 0)
        pads = [(top, bottom), (left, right)]
    padded = [size + sum(pad) for size, pad in zip(sizes, pads, strict=True)]
    # In ceil mode the last window may be partial, and may be the first too.
    slack = [stride - 1 if call.attributes.get("ceil_mode") else 0 for stride in strides]
    if spans[0] > padded[0] + slack[0] or spans[1] > padded[1] + slack[1]:
        window, image = "{}x{}".format(*spans), "{}x{}".format(*padded)
        message = f"the window spans {window}, and {described(call)} is only {image} with its padding"
        raise Refusal(Code.SHAPE, message, "in")
    found = []
    for size, count, stride, dilation, span, (before, after) in zip(
        sizes, taps, strides, dilations, spans, pads, strict=True
    ):
        steps, rest = divmod(size + before + after - span, stride)
        # Rounding up adds a window only if that starts before the input ends.
        steps += bool(call.attributes.get("ceil_mode") and rest and (steps + 1) * stride < size + before)
        found.append(Slide(size, count, stride, dilation, before, after, steps + 1))
    return found[0], found[1]


def pixel_coordinates(call: Call, channels: int | None = None) -> tuple[Var, Var, Var, Var]:
    images, height, width, own = as_nhwc(call, call.operands[0].shape)
    return Var("image", images), Var("y", height), Var("x", width), Var("channel", channels or own)


def windows(nhwc: Array, down: Slide, across: Slide, padding: float = 0) -> Array:
    """By numpy, a view of [N, rows, columns, C, taps down, taps across]."""
    (rows, down), (columns, across) = _read_pixels(down), _read_pixels(across)
    padded = nhwc.take(rows, 1, mode="clip").take(columns, 2, mode="clip")
    padded[:, (rows < 0) | (rows >= down.size)] = padding
    padded[:, :, (columns < 0) | (columns >= across.size)] = padding
    view = np.lib.stride_tricks.sliding_window_view(padded, (down.span, across.span), axis=(1, 2))
    return np.asarray(view[:, :: down.stride, :: across.stride, :, :: down.dilation, :: across.dilation])


def _read_pixels(slide: Slide) -> tuple[Array, Slide]:
    """The positions to copy, and how the window slides over the copy. Gaps that no window reads may be vast."""
    if slide.reach <= slide.outputs * slide.taps:
        return np.arange(slide.reach) - slide.before, slide
    starts = np.arange(slide.outputs)[:, None] * slide.stride - slide.before
    return (starts + np.arange(slide.taps) * slide.dilation).ravel(), replace(slide, stride=slide.taps, dilation=1)
