"""The error that a correct f32 implementation of a function may add, given its result and first operand."""

from collections.abc import Callable

import numpy as np

from ..ir.dtypes import Array

UNIT = 2.0**-24
"""The relative error of one rounding to f32."""

OwnError = Callable[[Array, Array], Array | float]


def arithmetic(result: Array, x: Array) -> Array:
    return 2 * UNIT * np.abs(result)


def library(result: Array, x: Array) -> Array:
    """16 ulp, the loosest limit that OpenCL sets for these functions."""
    return 32 * UNIT * np.abs(result)


def exponential(result: Array, x: Array) -> Array:
    """Scaling the argument by log2(e) rounds it, and the result magnifies that."""
    return np.asarray((32 + 2 * np.minimum(np.abs(x), 128)) * UNIT * np.abs(result))


def saturating(result: Array, x: Array) -> float:
    """For a function whose results lie within [-1, 1]."""
    return 32 * UNIT


def gated(result: Array, x: Array) -> Array:
    """For x times a saturating function."""
    return 32 * UNIT * np.abs(x)
