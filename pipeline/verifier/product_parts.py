"""Cuts a large product into parts that threads can work out on their own."""

import itertools
import math
from typing import NamedTuple

from ..ir.tensor import Shape
from ..ops.base import Call
from ..ops.contraction import Contracting
from ..ops.matmul import Matmul
from .parallel import cuts

PART_RESULTS = 2**17
_FEWEST_ROWS = 256
"""Each part squares its share of both factors again."""
_ALL = slice(None)


class Part(NamedTuple):
    left: tuple[slice, ...] = ()
    right: tuple[slice, ...] = ()
    result: tuple[slice, ...] = ()


def parts_of(operator: Contracting, call: Call, left: Shape, right: Shape) -> list[Part]:
    """`left` and `right` are the factors' shapes."""
    shape = operator.shape(call)
    if not isinstance(operator, Matmul):
        return _by_images(shape, math.prod(right) // operator.terms(call))
    # Large weights may come in parts already.
    is_whole = (left, right) == (call.operands[0].shape, call.operands[1].shape)
    return _of_matrices(call, left, right, shape) if is_whole and min(len(left), len(right)) > 1 else [Part()]


def _by_images(shape: Shape, filters: int) -> list[Part]:
    step = max(PART_RESULTS, _FEWEST_ROWS * filters // 2) // math.prod(shape[1:])
    return [Part((cut,), (), (cut,)) for cut in cuts(shape[0], step)]


def _of_matrices(call: Call, left: Shape, right: Shape, shape: Shape) -> list[Part]:
    *batch, rows, columns = shape
    height = min(max(PART_RESULTS // columns, _FEWEST_ROWS), rows)
    width = min(max(PART_RESULTS // height, 1), columns)
    outer = cuts(batch[0], PART_RESULTS // (height * width * math.prod(batch[1:]))) if batch else [_ALL]

    def place(of: Shape, first: slice, matrix: tuple[slice, slice], flag: str = "") -> tuple[slice, ...]:
        leading = [first if len(of) == len(shape) and at == 0 and of[0] > 1 else _ALL for at in range(len(of) - 2)]
        return *leading, *(matrix[::-1] if call.attributes.get(flag) else matrix)

    return [
        Part(
            place(left, first, (down, _ALL), "adj_lhs"),
            place(right, first, (_ALL, across), "adj_rhs"),
            place(shape, first, (down, across)),
        )
        for first, down, across in itertools.product(outer, cuts(rows, height), cuts(columns, width))
    ]
