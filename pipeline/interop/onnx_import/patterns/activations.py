"""Finds GELU and SiLU. Exporters order their factors in many ways, so a chain is known by the values that it gives."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ....ir.dtypes import Array
from ....ops import OPERATORS
from ....ops.pointwise import Pointwise
from ..build import apply
from ..values import Value

_SMOOTH = {"add", "sub", "mul", "div", "pow", "neg", "erf", "tanh", "sigmoid"}
"""None has a corner that could hide between the samples."""
_MOST_STEPS = 10
_SAMPLES = np.concatenate([np.linspace(-8, 8, 257), np.geomspace(8, 1e4, 32), -np.geomspace(8, 1e4, 32)])
_VANISHED = -100
"""Below this each function is as good as 0, which shows a small term such as a guard."""
_FUNCTIONS: Sequence[tuple[str, dict[str, Any]]] = (
    ("gelu", {"approximate": False}),
    ("gelu", {"approximate": True}),
    ("silu", {}),
)


def _formula(op: str, *operands: Any, **attributes: Any) -> Array:
    operator = OPERATORS[op]
    assert isinstance(operator, Pointwise)
    return operator.formula(*operands, **attributes)


def _sampled(value: Value, x: Value, budget: int) -> Any:
    """The value at the samples of x, or None if it depends on more than x."""
    if value is x or value.number is not None:
        return _SAMPLES if value is x else np.float64(value.number)
    if value.op not in _SMOOTH or not budget:
        return None
    operands = [_sampled(operand, x, budget - 1) for operand in value.operands]
    return None if any(each is None for each in operands) else _formula(value.op, *operands)


def _factors(value: Value, depth: int = 3) -> Iterator[Value]:
    """x is among them."""
    if value.op in ("mul", "div") and depth:
        for operand in value.operands:
            yield operand
            yield from _factors(operand, depth - 1)


def gated(value: Value) -> Value | None:
    for x in _factors(value) if value.dtype.is_float else ():
        with np.errstate(all="ignore"):
            results = _sampled(value, x, _MOST_STEPS) if x.data is None else None
            if results is None:
                continue
            # It allows for the rounding of the chain's constants.
            tolerance = max(1e-6, value.dtype.unit_roundoff / 5)
            allowed = np.where(_SAMPLES < _VANISHED, 1e-30, np.maximum(tolerance * np.abs(_SAMPLES), 1e-30))
            misfits = [np.max(np.abs(results - _formula(op, _SAMPLES, **given)) / allowed) for op, given in _FUNCTIONS]
        # In a coarse dtype both forms of GELU fit, so the nearer is taken.
        if min(misfits) <= 1:
            op, attributes = _FUNCTIONS[int(np.argmin(misfits))]
            return apply(op, x, **{name: flag or None for name, flag in attributes.items()})
    return None
