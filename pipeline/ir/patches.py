"""Windows that slide over a batch of images: those of im2col, depthwise convolution and pooling."""

from dataclasses import dataclass

from .expr import Bound, Expr, guard, substitute
from .index import Index, Var, unravel


@dataclass(frozen=True)
class Slide:
    """How a window of `taps` moves along one axis of `size` pixels, with padding `before` and `after` it."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    outputs: int

    @property
    def span(self) -> int:
        return self.dilation * (self.taps - 1) + 1

    @property
    def reach(self) -> int:
        """The pixels that the windows cover, with the padding."""
        return (self.outputs - 1) * self.stride + self.span

    @property
    def is_padded(self) -> bool:
        return self.before > 0 or self.reach > self.size

    def source(self, output: Index, tap: Index) -> Index:
        return output * self.stride + tap * self.dilation - self.before


@dataclass(frozen=True)
class Patches:
    """`pixel` has the coordinates (image, y, x, channel). `padding` may have the first and the last."""

    image: Var
    y: Var
    x: Var
    channel: Var
    pixel: Expr
    padding: Expr
    down: Slide
    across: Slide

    @property
    def is_padded(self) -> bool:
        return self.down.is_padded or self.across.is_padded

    @property
    def has_vast_border(self) -> bool:
        """Huge pads or dilations leave the windows a few specks in an image that could not be stored padded."""
        down, across = self.down, self.across
        read = down.outputs * down.taps * across.outputs * across.taps
        return down.reach * across.reach > max(16 * read, 16 * down.size * across.size, 2**16)

    def padded(self, image: Index, y: Index, x: Index, channel: Index) -> Expr:
        """The pixel, or the padding where y or x is outside."""
        at = {self.image: image, self.y: y, self.x: x, self.channel: channel}
        bounds = Bound(y, self.y.size), Bound(x, self.x.size)
        return guard(bounds, substitute(self.pixel, at), substitute(self.padding, at))

    def position(self, m: Index) -> tuple[Index, ...]:
        """The image, row and column of a convolution's result."""
        return unravel(m, (self.image.size, self.down.outputs, self.across.outputs))

    def term(self, k: Var) -> tuple[Index, ...]:
        """The two taps of a convolution's term, and its channel within the group."""
        return unravel(k.index, (self.down.taps, self.across.taps, k.size // (self.down.taps * self.across.taps)))

    def as_lhs(self, group: Var, m: Var, k: Var) -> Expr:
        """The im2col matrix, with one window to a row, as an expression."""
        (image, row, column), (tap_y, tap_x, inner) = self.position(m.index), self.term(k)
        channel = group.index * (self.channel.size // group.size) + inner
        return self.padded(image, self.down.source(row, tap_y), self.across.source(column, tap_x), channel)
