"""The pixels and weights of a `Window`, in the forms that its main loop reads best."""

from dataclasses import replace
from functools import reduce

from ....core.device import DeviceInfo
from ....ir import expr
from ....ir.computation import Window
from ....ir.dtypes import DType
from ....ir.expr import Accumulator, Apply, Constant, Expr, Kind, Load, Position, apply
from ...emit import dots
from ...emit.dots import Arithmetic
from ...program import Launch
from ...staging import layouts, operands

WORD = 4
"""Bytes, and so channels."""
_MOST_TAPS_IN_WORDS = 64


def with_stored_operands(window: Window, along_x: bool, device: DeviceInfo, entry: str) -> tuple[Window, list[Launch]]:
    """Stores what is costly to compute, or lies across the lanes, if it would be read more than once."""
    patches, launches = window.patches, []
    overlaps = any(slide.span > slide.stride and slide.outputs > 1 for slide in (patches.down, patches.across))
    is_crosswise = not along_x and operands.runs_along(patches.pixel, patches.x) and patches.channel.size > 1
    if overlaps and (is_crosswise or operands.is_costly(patches.pixel)):
        inner = (patches.channel, patches.y, patches.x) if along_x else (patches.y, patches.x, patches.channel)
        dtype = patches.pixel.dtype if isinstance(patches.pixel, Load) else None
        stored = layouts.densely(patches.pixel, (patches.image, *inner), device, f"{entry}_x", dtype)
        window = replace(window, patches=replace(patches, pixel=stored.load))
        launches.append(stored.launch)
    if window.weight and operands.is_costly(window.weight):
        coordinates = (window.tap_y, window.tap_x, patches.channel)
        stored = layouts.densely(window.weight, coordinates, device, f"{entry}_w")
        window = replace(window, weight=stored.load)
        launches.append(stored.launch)
    return window, launches


def _plain_bytes(window: Window) -> tuple[Load, int] | None:
    """The load and the zero point of pixels that are no more than that."""
    match window.patches.pixel:
        case Load() as pixel:
            zero = 0
        case Apply(_, "sub", (Load() as pixel, Constant(_, value))):
            zero = int(value)
        case _:
            return None
    return (pixel, zero) if pixel.dtype.itemsize == 1 and pixel.dtype.holds(zero) and not pixel.bounds else None


def fits_words(window: Window, device: DeviceInfo) -> bool:
    found, weight, dot = _plain_bytes(window), window.weight, dots.BY_NAME.get(device.integer_dot)
    if not (found and isinstance(weight, Load) and weight.dtype.itemsize == 1 and weight.tensor.const):
        return False
    return bool(
        dot
        and (dot.terms, dot.lanes or WORD) == (WORD, WORD)
        and dot.signed in (None, _signs(found[0], weight))
        and window.tap_y.size * window.tap_x.size <= _MOST_TAPS_IN_WORDS
        and operands.lies_in_units(found[0], found[0].dtype, window.patches.channel, WORD)
    )


def _signs(pixel: Load, weight: Load) -> tuple[bool, bool]:
    return pixel.dtype is DType.S8, weight.dtype is DType.S8


def in_words(window: Window, device: DeviceInfo, entry: str) -> tuple[Window, Arithmetic, list[Launch]]:
    """Four channels' pixels stay one word. Its dot product with a weight among three zeros picks a channel's term.

    The padding holds the zero point, which leaves the loop: sum((x - zero) * w) = sum(x * w) - zero * sum(w).
    """
    found, weight, patches = _plain_bytes(window), window.weight, window.patches
    assert found
    assert isinstance(weight, Load)
    (pixel, zero), channel = found, patches.channel
    first = pixel.offset.substitute({channel: channel.index // WORD * WORD})
    padding = Constant(Kind.INT, int.from_bytes(bytes([zero & 0xFF]) * WORD, signed=True))
    patches = replace(patches, pixel=replace(pixel, offset=first // WORD, as_words=True), padding=padding)
    placed = apply("shift_left", apply("and", weight, 0xFF), Position(Kind.INT, channel.index % WORD * 8))
    weights = layouts.densely(placed, (window.tap_y, window.tap_x, channel), device, f"{entry}_w")
    stores, launches = window.stores, [weights.launch]
    if zero:
        taps = [tap for row in expr.unrolled(weight, window.tap_y) for tap in expr.unrolled(row, window.tap_x)]
        excess = layouts.densely(reduce(Expr.__add__, taps) * zero, (channel,), device, f"{entry}_sums")
        stores = expr.substitute_stores(stores, {}, accumulator=Accumulator(Kind.INT) - excess.load)
        launches.append(excess.launch)
    arithmetic = Arithmetic(Kind.INT, dots.BY_NAME[device.integer_dot], _signs(pixel, weight))
    return replace(window, patches=patches, weight=weights.load, stores=stores), arithmetic, launches
