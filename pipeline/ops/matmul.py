"""Matrix multiplication."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.dtypes import FLOATS, Array
from ..core.errors import Code, Refusal
from ..core.expr import Accumulator, Expr
from ..core.index import Index, Var, broadcast, unravel
from ..core.tensor import Operand, Shape
from .base import Attribute, Call, Reader, broadcast_shapes, uniform_rows
from .contraction import Contracting, Product


@dataclass(frozen=True)
class _Side:
    """An operand as a batch of matrices, each with a summed axis and a kept one. A vector keeps none."""

    operand: Operand
    sums_last_axis: bool

    @property
    def batch(self) -> Shape:
        return self.operand.shape[:-2]

    @property
    def summed(self) -> int:
        return self.operand.shape[-1 if self.sums_last_axis or not self.kept else -2]

    @property
    def kept(self) -> Shape:
        shape = self.operand.shape
        return () if len(shape) == 1 else (shape[-2 if self.sums_last_axis else -1],)

    def element(self, batch: Sequence[Index], kept: Index, summed: Index, read: Reader) -> Expr:
        matrix = (kept, summed) if self.sums_last_axis else (summed, kept)
        return read(self.operand, (*broadcast(batch, self.batch), *matrix) if self.kept else (summed,))


def _sides(call: Call) -> tuple[_Side, _Side]:
    lhs, rhs = call.operands
    return _Side(lhs, not call.attributes["adj_lhs"]), _Side(rhs, call.attributes["adj_rhs"])


def _transposition_advice(lhs: _Side, rhs: _Side, call: Call) -> str:
    for name, side, other in (("adj_rhs", rhs, lhs), ("adj_lhs", lhs, rhs)):
        if side.kept == (other.summed,):
            return f"; did you mean {name}: {str(not call.attributes[name]).lower()}?"
    return ""


@dataclass(frozen=True, kw_only=True)
class Matmul(Contracting):
    def shape(self, call: Call) -> Shape:
        for position, operand in enumerate(call.operands):
            if not operand.shape:
                message = f"{self.name} needs a vector or a matrix, and {operand} is a scalar; use mul"
                raise Refusal(Code.SHAPE, message, "in", position)
        lhs, rhs = _sides(call)
        both = f"{lhs.operand} by {rhs.operand}"
        if lhs.summed != rhs.summed:
            cause = f"the summed sizes, {lhs.summed} and {rhs.summed}, differ"
            advice = _transposition_advice(lhs, rhs, call)
            raise Refusal(Code.SHAPE, f"{self.name} cannot multiply {both}: {cause}{advice}", "in")
        batch = broadcast_shapes([lhs.batch, rhs.batch])
        if batch is None:
            cause = f"the batch axes, {list(lhs.batch)} and {list(rhs.batch)}, do not broadcast"
            raise Refusal(Code.SHAPE, f"{self.name} cannot multiply {both}: {cause}", "in")
        return batch + lhs.kept + rhs.kept

    def terms(self, call: Call) -> int:
        return _sides(call)[0].summed

    def product(self, call: Call, read: Reader) -> Product:
        lhs, rhs = _sides(call)
        shape = self.shape(call)
        batch_shape = shape[: len(shape) - len(lhs.kept + rhs.kept)]
        batches, rows = math.prod(batch_shape), math.prod(lhs.kept)
        # Batches that share one right side are just more rows, which fill tiles better.
        stacked = math.prod(rhs.batch) == 1 and lhs.sums_last_axis
        batch = Var("batch", 1 if stacked else batches)
        m = Var("m", batches * rows if stacked else rows)
        n, k = Var("n", math.prod(rhs.kept)), Var("k", lhs.summed)
        if stacked:
            *outer, row = unravel(m.index, (*batch_shape, rows))
        else:
            outer, row = list(unravel(batch.index, batch_shape)), m.index
        left = lhs.element(outer, row, k.index, read)
        right = rhs.element(outer, n.index, k.index, read)
        coordinates = (*outer, *[row] * len(lhs.kept), *[n.index] * len(rhs.kept))
        return Product(batch, m, n, k, left, right, coordinates, Accumulator(left.kind))

    def reference(self, call: Call, values: Sequence[Array]) -> Array:
        lhs, rhs = (
            np.swapaxes(value, -1, -2) if call.attributes[flag] and value.ndim > 1 else value
            for value, flag in zip(values, ("adj_lhs", "adj_rhs"), strict=True)
        )
        return np.asarray(lhs @ rhs)


OPERATORS = (
    Matmul(
        name="matmul",
        summary="The matrix product, as numpy's matmul: batch axes broadcast, and an operand may be a vector.",
        operands=("lhs", "rhs"),
        table=uniform_rows(FLOATS, 2),
        attributes=(
            Attribute("adj_lhs", "lhs is stored as [K, M].", "boolean", False),
            Attribute("adj_rhs", "rhs is stored as [N, K], like the weights of a dense layer.", "boolean", False),
        ),
    ),
)
