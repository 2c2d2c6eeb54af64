"""The bound on a sum of many terms. docs/verification.md has the rule."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..ir.computation import Precision
from ..ir.dtypes import Array, DType
from ..ops.accuracy import UNIT
from ..ops.base import Call, Operator
from ..ops.blending import Blending
from ..ops.contraction import Contracting
from .interval import LARGEST, SMALLEST_NORMAL


@dataclass(frozen=True)
class Summing:
    """What is known of how a kernel adds."""

    wide: bool = False
    """Asks for the bound that holds for any order of signs."""
    longest_chain: int | None = None
    rounds_to: DType | None = None
    """What a matrix unit rounds the factors to that the kernel has computed."""
    sparse: bool = False
    """Most terms are zero, so it pays to count the others."""
    precision: Precision = Precision.F32
    """How it multiplies and sums in a product."""

    def radius(
        self, terms: Array | int, size: Array, spread: Array, carried: Array | float, nonzero: Callable[[], Array]
    ) -> Array:
        """`size` is that of the sum, or if `wide` the sum of the terms' sizes. `spread` is the terms' 2-norm."""
        additions, partial = np.minimum(terms, self.longest_chain or terms), size + spread
        if np.ndim(carried) or carried:
            partial += carried
        # Adding a zero is exact. One that is only near zero costs no more than its own size.
        most = (nonzero() + 2) * UNIT * partial + carried if self.sparse else None
        partial *= (additions + 2) * UNIT
        rounding = partial if most is None else np.minimum(partial, most)
        rounding += carried + terms * SMALLEST_NORMAL
        return np.asarray(rounding)


@dataclass(frozen=True)
class Products:
    """What the bound of a matrix product is made from. Those of some of its terms add up to those of all."""

    value: Array
    squares: Array
    carried: Array | float
    sizes: Array | float
    nonzero: Array | float

    @staticmethod
    def of(a: Sequence[Array], b: Sequence[Array], summing: Summing, value: Array | None = None) -> Products:
        """Each factor is its values and their radii. `value` is the product, if that is known."""
        (left, left_radius), (right, right_radius) = a, b
        right_size = np.abs(right) if summing.wide or left_radius.ndim else right
        left_size = np.abs(left) if summing.wide or right_radius.ndim else left
        carried: Array | float = 0.0
        if left_radius.ndim:
            carried = left_radius @ (right_size + right_radius if right_radius.ndim else right_size)
        if right_radius.ndim:
            carried += left_size @ right_radius
        return Products(
            left @ right if value is None else value,
            np.square(left) @ np.square(right),
            carried,
            left_size @ right_size if summing.wide else 0.0,
            is_nonzero(left).sum(-1, keepdims=True) if summing.sparse else 0.0,
        )

    def __add__(self, other: Products) -> Products:
        return Products(*map(np.add, vars(self).values(), vars(other).values()))

    def radius(
        self, terms: Array | int, size: Array, spread: Array, summing: Summing, more: Array | float = 0
    ) -> Array:
        """`size` is abs(value), and `spread` the root of `squares`. `more` is carried in besides."""
        size = np.asarray(self.sizes) if summing.wide else size
        radius = summing.radius(terms, size, spread, self.carried + more, lambda: np.asarray(self.nonzero))
        if not np.max(spread) <= np.min(limit := LARGEST / np.sqrt(terms)):
            radius[spread > limit] = np.inf
        return radius


def summed_terms(operator: Operator, call: Call) -> int:
    """The length of the float sum that is an operator's result, or 0 if that is anything else."""
    if isinstance(operator, Contracting) or (isinstance(operator, Blending) and not operator.selects(call)):
        return operator.terms(call) * call.operands[0].dtype.is_float
    return 0


def is_nonzero(values: Array) -> Array:
    """As 1 or 0, to be summed. The bound of a sum allows for every subnormal term anyway."""
    return (~(np.abs(values) < SMALLEST_NORMAL)).astype(np.float64)


def may_overflow(terms: int, spread: Array, value: Array) -> Array:
    """A partial sum may overflow where the total does not."""
    return np.asarray((spread > LARGEST / math.sqrt(terms)) & ~np.isnan(value))


def finite_part(values: Array) -> Array:
    """Beside an infinite term the finite ones still count: they may overflow the other way, which gives NaN."""
    is_finite = np.isfinite(values)
    return values if is_finite.all() else np.where(is_finite, values, 0)
