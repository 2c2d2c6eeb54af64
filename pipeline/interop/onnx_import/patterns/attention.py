"""Finds softmax(q @ k.T * scale + mask) @ v."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from ....core.tensor import Shape
from ..build import add, apply, cast, constant, elementwise, expand, mul, reshape, transpose
from ..values import EXPAND, Value
from .rewriting import Rewriter, either_way

HIDING = -1e9
"""A score replaced by this or less is as good as one that it is added to."""
_MODERATE = -1e30
_MOST_STEPS = 10


@dataclass(frozen=True)
class _Scores:
    """product * scale + the masks, each of which broadcasts to the shape beside it."""

    product: Value
    scale: float = 1
    masks: tuple[tuple[Value, Shape], ...] = ()


def _is_product(value: Value) -> bool:
    return value.op == "matmul" and value.dtype.is_float and not value.attributes


def _factor(value: Value) -> float | None:
    """If the value is its first operand times a number."""
    if value.op in ("mul", "div") and (number := value.operands[1].number) and 0 < number < math.inf:
        return number if value.op == "mul" else 1 / number
    return None


def _bare(value: Value) -> Value:
    """Without changes of precision, or of the batch axes' shape."""
    while (value.op == "cast" and value.operands[0].dtype.is_float) or (
        value.op == "reshape" and value.operands[0].shape[-2:] == value.shape[-2:]
    ):
        value = value.operands[0]
    return value


def _scores(value: Value, steps: int = _MOST_STEPS) -> _Scores | None:
    value = _bare(value)
    if _is_product(value) or not steps:
        return _Scores(value) if steps else None
    if (factor := _factor(value)) and (inner := _scores(value.operands[0], steps - 1)):
        masks = tuple((mul(mask, factor), shape) for mask, shape in inner.masks)
        return _Scores(inner.product, inner.scale * factor, masks)
    options = list(either_way(value, "add"))
    if value.op == "where":
        truth, a, b = value.operands
        options += [(a, elementwise("where", truth, 0, b))] if (b.number or 0) <= HIDING else []
        options += [(b, elementwise("where", truth, a, 0))] if (a.number or 0) <= HIDING else []
    for rest, mask in options:
        if rest.shape == value.shape and (inner := _scores(rest, steps - 1)):
            return replace(inner, masks=(*inner.masks, (mask, value.shape)))
    return None


def _unscaled(value: Value) -> tuple[Value, float]:
    factor = _factor(value)
    return (value.operands[0], factor) if factor else (value, 1)


def _swapped(value: Value) -> Value:
    """With the last two axes exchanged. Exporters do that on a view with one batch axis, which is seen through."""
    inner = _bare(value) if value.op == "reshape" else value
    swapped = transpose(inner, [*range(inner.rank - 2), inner.rank - 1, inner.rank - 2])
    return reshape(cast(swapped, value.dtype), value.shape[:-2] + swapped.shape[-2:])


def _unrepeated(value: Value) -> Value:
    """Keys or values before each head was repeated for its group of queries."""
    if value.op == "reshape" and (repeated := value.operands[0]).op == EXPAND:
        batch, _, *matrix = value.shape
        heads = repeated.operands[0]
        if heads.rank == repeated.rank == 5 and heads.shape == (batch, repeated.shape[1], 1, *matrix):
            return reshape(heads, (batch, heads.shape[1], *matrix))
    return value


def _is_nan_test(truth: Value, x: Value) -> bool:
    match truth:
        case Value("cast", operands=(Value("sub", operands=(one, Value("cast", operands=(same,)))),)):
            return one.number == 1 and same.op == "equal" and same.operands == (x, x)
    return False


def _without_guard(weights: Value) -> tuple[Value, Value | None]:
    """Takes off what turns a wholly masked row into zeros. A condition on whole rows is returned, to apply later."""
    if weights.op != "where" or weights.operands[1].number != 0:
        return weights, None
    truth, _, inner = weights.operands
    if _is_nan_test(truth, inner):
        return inner, None
    return (inner, truth) if truth.shape[-1:] == (1,) else (weights, None)


def _is_causal(mask: Value, queries: int, keys: int) -> bool:
    if mask.data is None or mask.shape[-2:] != (queries, keys) or queries > keys:
        return False
    return bool(np.where(np.tri(queries, keys, keys - queries, bool), mask.data == 0, mask.data <= HIDING).all())


def attention(value: Value) -> Value | None:
    if not _is_product(value) or value.rank not in (2, 3, 4):
        return None
    weights, emptied = _without_guard(_bare(value.operands[0]))
    softmax = _bare(weights)
    if softmax.op != "softmax" or softmax.attributes or not (scores := _scores(softmax.operands[0])):
        return None
    (q, q_factor), (keys, k_factor), v = *map(_unscaled, scores.product.operands), value.operands[1]
    if min(q.rank, keys.rank, v.rank) < 2 or not q.shape[:-2] == keys.shape[:-2] == scores.product.shape[:-2]:
        return None
    if not v.shape[:-2] == value.operands[0].shape[:-2] == value.shape[:-2]:
        return None
    k, later_factor = _unscaled(_swapped(keys))
    shapes = [*(shape for _, shape in scores.masks), q.shape, v.shape]
    batch = next((shape[:2] for shape in shapes if len(shape) == 4), (1, math.prod(q.shape[:-2])))
    q, k, v = (reshape(each, batch + each.shape[-2:]) for each in (q, k, v))
    if (fewer := (_unrepeated(k), _unrepeated(v)))[0].shape[1] == fewer[1].shape[1]:
        k, v = fewer
    full = (*batch, q.shape[2], k.shape[2])
    masks = [
        mask if shape == full or mask.rank <= 2 else reshape(expand(mask, shape), full) for mask, shape in scores.masks
    ]
    others = [cast(mask, q.dtype) for mask in masks if not _is_causal(mask, *full[2:])]
    scale = scores.scale * q_factor * k_factor * later_factor
    result = apply(
        "attention",
        *(q, k, v),
        *([functools.reduce(add, others)] if others else []),
        scale=None if math.isclose(scale, q.shape[3] ** -0.5, rel_tol=3e-7) else scale,
        causal=len(others) < len(masks) or None,
    )
    if emptied:
        rows = reshape(result, (*weights.shape[:-1], v.shape[3]))
        result = elementwise("where", cast(emptied, rows.dtype), 0, rows)
    return reshape(result, value.shape)


def moderate_masks(graph: Rewriter) -> None:
    """Masks are made with the least f32, too near an overflow to be verified. A smaller number hides as much."""
    for mask, readers in list(graph.readers.items()):
        if mask.op in ("mul", "where") and all(
            r and r.op == "attention" and mask not in r.operands[:3] for r in readers
        ):
            operands = tuple(
                constant(_MODERATE, each.dtype) if -math.inf < (each.number or 0) < _MODERATE else each
                for each in mask.operands
            )
            if operands != mask.operands:
                graph.replace(mask, apply(mask.op, *operands))
                mask.become_a_step()
