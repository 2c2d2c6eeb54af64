"""How far one tensor is from another."""

import math
from dataclasses import dataclass

import numpy as np

from ...ir.dtypes import Array, is_float


@dataclass(frozen=True)
class Distance:
    ratio: float
    """The root mean square of the difference over that of the reference. Infinite where there is no such number."""
    note: str = ""


def distance(reference: Array, other: Array) -> Distance:
    """NaN agrees only with NaN, and an infinity only with itself. The ratio is that of the other elements."""
    if reference.shape != other.shape:
        return Distance(math.inf, f"the shapes are {list(reference.shape)} and {list(other.shape)}")
    a, b = (np.asarray(each, np.float64).ravel() for each in (reference, other))
    finite = np.isfinite(a) & np.isfinite(b)
    note = ""
    if special := a.size - np.count_nonzero(finite):
        if unlike := np.count_nonzero(~finite & (a != b) & ~(np.isnan(a) & np.isnan(b))):
            return Distance(math.inf, f"NaN or infinity on one side only, in {unlike:,} of {a.size:,}")
        a, b, note = a[finite], b[finite], f"the same NaN or infinity in {special:,} of {a.size:,}"
    with np.errstate(over="ignore"):
        size, difference = float(np.linalg.norm(a)), float(np.linalg.norm(a - b))
    if not difference:
        return Distance(0, note)
    if is_float(reference.dtype) != is_float(other.dtype):
        note = note or f"{other.dtype} against {reference.dtype}"
    if not size:
        return Distance(math.inf, f"the reference is zero, and the other reaches {np.abs(b).max():.2g}")
    # Doubles whose squares overflow are beyond any workload's reach.
    return Distance(difference / size if size < math.inf else math.inf, note)
