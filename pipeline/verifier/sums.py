"""The bound on a sum of many terms. docs/verification.md has the rule."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.dtypes import Array
from ..ops.accuracy import UNIT
from .interval import LARGEST, SMALLEST_NORMAL


@dataclass(frozen=True)
class Summing:
    """What is known of how a kernel adds."""

    wide: bool = False
    """Asks for the bound that holds for any order of signs."""
    longest_chain: int | None = None
    rounds_to_f16: bool = False
    """A matrix unit rounds the factors that the kernel has computed."""

    def radius(self, terms: int, size: Array, spread: Array, carried: Array | float) -> Array:
        """`size` is that of the sum, or if `wide` the sum of the terms' sizes. `spread` is the terms' 2-norm."""
        additions = min(terms, self.longest_chain or terms)
        return np.asarray((additions + 2) * UNIT * (size + spread + carried) + (carried + terms * SMALLEST_NORMAL))


def may_overflow(terms: int, spread: Array, value: Array) -> Array:
    """A partial sum may overflow where the total does not."""
    return np.asarray((spread > LARGEST / math.sqrt(terms)) & ~np.isnan(value))


def finite_part(values: Array) -> Array:
    """Beside an infinite term the finite ones still count: they may overflow the other way, which gives NaN."""
    return np.asarray(np.nan_to_num(values, posinf=0, neginf=0))
