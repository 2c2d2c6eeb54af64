"""The sine and the cosine."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..ir.dtypes import FLOATS, Array
from ..ir.expr import apply
from . import accuracy
from .base import Example, uniform_rows
from .pointwise import Pointwise, Range

_NARROW = 2.0**-10
"""This near to a peak, a wave is within 2^-21 of it, for which its own error has room."""


def _hides_a_peak(slope: Callable[[Array], Array], x: Range) -> Array:
    low, high = x
    return np.asarray((high - low > _NARROW) & ((high - low >= np.pi) | (slope(low) * slope(high) <= 0)))


OPERATORS = tuple(
    Pointwise(
        name=name,
        summary=f"The {noun} of x in radians.",
        operands=("x",),
        table=uniform_rows(FLOATS, 1),
        definition=partial(apply, name),
        formula=formula,
        own_error=accuracy.saturating,
        pole=partial(_hides_a_peak, slope),
        example=Example(([0, 1],), shown),
    )
    for name, noun, formula, slope, shown in (
        ("sin", "sine", np.sin, np.cos, [0, 0.841471]),
        ("cos", "cosine", np.cos, np.sin, [1, 0.5403023]),
    )
)
