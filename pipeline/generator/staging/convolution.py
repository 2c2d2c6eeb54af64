"""Gets a convolution's image ready for a product's main loop, which then needs no stored matrix of windows."""

from dataclasses import replace

from ...core.device import DeviceInfo
from ...ir import expr
from ...ir.computation import Contraction
from ...ir.dtypes import DType
from ...ir.expr import Bound, Load
from ...ir.index import Var, ravel
from ...ir.patches import Patches, Slide
from ..program import Launch
from ..sizes import round_up
from . import layouts


def group_channels(problem: Contraction) -> int:
    assert problem.patches
    return problem.patches.channel.size // problem.batch.size


def padded_terms(problem: Contraction, unit: int) -> int:
    """K, once any image has whole units of channels."""
    channels = group_channels(problem) if problem.patches else problem.k.size
    return problem.k.size // channels * round_up(channels, unit)


def is_ready(problem: Contraction, dtype: DType, unit: int = 1) -> bool:
    """Whether the image is stored nhwc in that dtype, with whole units of channels, and pads with zeros if at all."""
    patches = problem.patches
    assert patches
    pixel, axes = patches.pixel, (patches.image, patches.y, patches.x, patches.channel)
    if not isinstance(pixel, Load) or pixel.bounds or pixel.dtype is not dtype or group_channels(problem) % unit:
        return False
    is_dense = pixel.offset == ravel([var.index for var in axes], [var.size for var in axes])
    return is_dense and (expr.is_zero(patches.padding) or not patches.is_padded)


def with_stored_image(
    problem: Contraction, dtype: DType, device: DeviceInfo, entry: str, unit: int = 1, bordered: bool = False
) -> tuple[Contraction, list[Launch]]:
    """Stores the image first, unless it is ready: nhwc, with each group's channels filled up to a multiple of `unit`.

    If `bordered`, no window reaches outside what is stored.
    """
    patches = problem.patches
    if not patches or (is_ready(problem, dtype, unit) and not (bordered and patches.is_padded)):
        return problem, []
    bordered = bordered or not expr.is_zero(patches.padding)
    down, across = (_with_border(slide) if bordered else slide for slide in (patches.down, patches.across))
    y, x = Var("y", down.size), Var("x", across.size)
    group, channels = problem.batch, group_channels(problem)
    inner = Var("inner", round_up(channels, unit))
    source = y.index - (patches.down.before - down.before), x.index - (patches.across.before - across.before)
    value = patches.padded(patches.image.index, *source, group.index * channels + inner.index)
    # Extra channels hold the padding, which is an 8-bit image's zero point, so they add nothing to a sum.
    padding = expr.substitute(patches.padding, {patches.channel: group.index * channels})
    value = expr.guard([Bound(inner.index, channels)], value, padding)
    image = layouts.densely(value, (patches.image, y, x, group, inner), device, f"{entry}_image", dtype)
    channel = Var("channel", group.size * inner.size)
    axes = (patches.image, y, x, channel)
    pixel = expr.load(image.load.tensor, ravel([var.index for var in axes], [var.size for var in axes]))
    stored = Patches(patches.image, y, x, channel, pixel, expr.Constant(pixel.kind, 0), down, across)
    problem = with_longer_runs(problem, channels, inner.size)
    problem = replace(problem, lhs=stored.as_lhs(group, problem.m, problem.k), patches=stored)
    return problem, [image.launch]


def bordered_size(slide: Slide) -> int:
    """Even, which aligns rows of few channels."""
    return round_up(slide.reach, 2)


def _with_border(slide: Slide) -> Slide:
    return replace(slide, size=bordered_size(slide), before=0, after=0)


def with_longer_runs(problem: Contraction, length: int, longer: int) -> Contraction:
    """K with zeros of rhs after every `length` terms. The caller gives lhs the same gaps."""
    if longer == length:
        return problem
    k = Var(problem.k.name, problem.k.size // length * longer)
    within = k.index % longer
    moved = expr.substitute(problem.rhs, {problem.k: k.index // longer * length + within})
    return replace(problem, k=k, rhs=expr.guard([Bound(within, length)], moved))


def has_few_channels(problem: Contraction) -> bool:
    """So few that a border is worth storing, to make a window's rows the runs of K."""
    return rows_join(problem) and group_channels(problem) < 16


def rows_join(problem: Contraction) -> bool:
    """Whether the taps across a window lie side by side in an image with its border."""
    return bool(problem.patches and problem.batch.size == 1 and problem.patches.across.dilation == 1)
