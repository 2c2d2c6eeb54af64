"""Scaled dot-product attention."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from ..core.errors import Code, Refusal
from ..ir import computation
from ..ir.dtypes import FLOATS, NARROW_FLOATS, Array, DType, to_f32
from ..ir.expr import Accumulator, Expr, Kind
from ..ir.index import Var, broadcast
from ..ir.tensor import Operand, Shape, Tensor
from .base import (
    Attribute,
    Call,
    Example,
    Reader,
    Root,
    Rooted,
    Row,
    check_broadcasts,
    check_rank,
    check_scalar,
    read_scalar,
    uniform_rows,
)
from .rows import check_finite

_MOST_SCORES = 2**20
"""That the reference holds at once."""


class Attention(Rooted):
    def fixed_axes(self, call: Call, position: int) -> Iterable[int]:
        return (1, 3) if position < 3 else ()

    def aligned(self, name: str, parameter: Tensor, call: Call) -> Operand:
        check_scalar(name, parameter, name)
        return parameter

    def shape(self, call: Call) -> Shape:
        for position in range(3):
            check_rank(self.name, call, position, ("batch", "heads", "length", "D"))
        q, k, v = call.operands[:3]
        for position, holds, message in (
            (1, q.shape[0] == k.shape[0], f"{q} and {k} differ in their batch"),
            (1, q.shape[3] == k.shape[3], f"{q} and {k} differ in D"),
            (2, k.shape[:3] == v.shape[:3], f"{k} and {v} must share their batch, heads and length"),
            (1, q.shape[1] % k.shape[1] == 0, f"the heads of {k} must divide those of {q}"),
        ):
            if not holds:
                raise Refusal(Code.SHAPE, f"attention takes [batch, heads, length, D]: {message}", "in", position)
        check_broadcasts("the mask", call, 3, (*q.shape[:3], k.shape[2]))
        check_finite(call, "scale")
        if call.parameter("offset") and not call.attributes["causal"]:
            raise Refusal(Code.ATTRIBUTE, "offset moves the causal mask, so it needs causal: true", "offset")
        return (*q.shape[:3], v.shape[3])

    def scale(self, call: Call) -> float:
        given = call.attributes["scale"]
        return to_f32(1 / math.sqrt(call.operands[0].shape[3]) if given is None else given)

    def root(self, call: Call, read: Reader) -> Root:
        (q, k, v, *mask), offset = call.inputs, call.parameter("offset")
        batch, head, query, depth = map(Var, ("batch", "head", "query", "depth"), q.shape)
        shared, key, width = map(Var, ("shared", "key", "width"), v.shape[1:])

        def element(operand: Operand, *coordinates: Var) -> Expr:
            return read(operand, broadcast([var.index for var in coordinates], operand.shape))

        problem = computation.Attention(
            *(batch, head, shared, query, key, depth, width),
            q=element(q, batch, head, query, depth),
            k=element(k, batch, shared, key, depth),
            v=element(v, batch, shared, key, width),
            mask=element(mask[0], batch, head, query, key) if mask else None,
            scale=self.scale(call),
            causal=call.attributes["causal"],
            offset=read_scalar(offset, read) if offset else None,
            narrow=q.dtype if q.dtype.is_narrow_float else None,
        )
        return Root(problem, (batch.index, head.index, query.index, width.index), Accumulator(Kind.FLOAT))

    def offset(self, call: Call, values: Sequence[Array]) -> int:
        queries, keys = (operand.shape[2] for operand in call.operands[:2])
        return int(values[-1].item()) if call.parameters else keys - queries

    def filled(self, call: Call, offset: int) -> int:
        """The keys that some query sees, and at least one. The others may hold anything."""
        queries, keys = (operand.shape[2] for operand in call.operands[:2])
        return min(max(queries + offset, 1), keys)

    def seen(self, call: Call, offset: int) -> Array:
        """For each query, how many of the first keys `causal` leaves it."""
        queries, filled = call.operands[0].shape[2], self.filled(call, offset)
        if not call.attributes["causal"]:
            return np.full(queries, filled)
        return np.clip(np.arange(1, queries + 1) + offset, 0, filled)

    def _of_one_head(self, call: Call, seen: Array, q: Array, k: Array, v: Array, mask: Array) -> Array:
        scores = np.where(np.arange(len(k)) >= seen[:, None], -np.inf, q @ k.T * self.scale(call) + mask)
        largest = scores.max(axis=1, keepdims=True)
        weights = np.exp(scores - largest)
        return np.where(largest == -np.inf, 0, weights @ v / weights.sum(axis=1, keepdims=True))

    def reference(self, call: Call, values: Sequence[Array]) -> Array:
        (q, k, v, *mask), offset = call.split(values)[0], self.offset(call, values)
        filled, seen = slice(self.filled(call, offset)), self.seen(call, offset)
        sharing, step = q.shape[1] // k.shape[1], max(_MOST_SCORES // k.shape[2], 1)
        added = np.broadcast_to(mask[0] if mask else 0.0, (*q.shape[:3], k.shape[2]))
        result = np.empty(self.shape(call))
        for batch, head, start in itertools.product(*map(range, q.shape[:2]), range(0, q.shape[2], step)):
            own, shared = (batch, head, slice(start, start + step)), (batch, head // sharing, filled)
            result[own] = self._of_one_head(call, seen[own[2]], q[own], k[shared], v[shared], added[own][:, filled])
        return result


OPERATORS = (
    Attention(
        name="attention",
        summary="softmax(scale * q @ k.T + mask) @ v over [batch, heads, length, D]. "
        "Heads of q may share those of k and v. A row masked wholly gives zeros.",
        operands=("q", "k", "v", "mask"),
        optional=1,
        table=(*uniform_rows(FLOATS, 4), *(Row((each, each, each, DType.F32), each) for each in NARROW_FLOATS)),
        attributes=(
            Attribute("scale", "Multiplies the scores; 1 / sqrt(D) if left out.", "number"),
            Attribute("causal", "Query i sees the keys up to i + offset.", "boolean", False),
            Attribute(
                "offset",
                "A number or an s32 scalar; Lk - Lq if left out. Keys and values that no query sees are never used.",
                "integer",
                takes_tensor=True,
            ),
        ),
        example=Example(
            ([[[[1, 0], [1, 1]]]], [[[[1, 0], [0, 1]]]], [[[[2, 4], [6, 8]]]]), [[[[2, 4], [4, 6]]]], {"causal": True}
        ),
    ),
)
