"""Weights that are never widened whole: a GEMM takes them a few columns at a time, and a gather only its own rows."""

from collections.abc import Callable, Container

from ..ir.dtypes import Array
from ..ir.tensor import Tensor
from ..ops.matmul import Matmul
from ..ops.views import Gather
from ..planner.node import Node
from .interval import Interval, Place
from .parallel import cuts, in_threads, one_blas_thread

PART_ELEMENTS = 2**18
_FEWEST_COLUMNS = 64


def large_weights(node: Node, inputs: Container[Tensor]) -> Tensor | None:
    """The node's operand that is read in parts."""
    if not isinstance(node.operator, Matmul | Gather):
        return None
    weights, other = node.call.operands[:2] if isinstance(node.operator, Gather) else node.call.operands[1::-1]
    if not (isinstance(weights, Tensor) and weights in inputs and weights.const and weights is not other):
        return None
    is_matrix = len(weights.shape) == 2 and not weights.packing and (weights.dtype.is_float or weights.dtype.has_blocks)
    return weights if is_matrix and weights.size > PART_ELEMENTS else None


def is_outweighed(node: Node, weights: Tensor) -> bool:
    """Widening them whole then takes less memory than the product's result does."""
    return isinstance(node.operator, Matmul) and node.result.size >= weights.size


def column_parts(node: Node) -> list[tuple[Place, slice]]:
    """Each part of the weights, and the columns of the result that it makes."""
    assert isinstance(node.operator, Matmul)
    terms = node.operator.terms(node.call)
    columns = cuts(node.result.shape[-1], max(PART_ELEMENTS // terms, _FEWEST_COLUMNS))
    return [(cut if node.call.attributes["adj_rhs"] else (slice(None), cut), cut) for cut in columns]


def by_columns(node: Node, weights: Array, product: Callable[[Interval], Interval]) -> Interval:
    """`product` gives the columns of the result that a part of the weights makes."""
    parts = [weights[place] for place, _ in column_parts(node)]
    with one_blas_thread():
        return Interval.joined(in_threads(lambda part: product(Interval.of_stored(part)), parts), axis=-1)


def gathered(node: Node, table: Array, indices: Interval) -> Interval | None:
    """None where an index is in doubt."""
    if not indices.is_exact or indices.unchecked is not None:
        return None
    return Interval.of_stored(node.operator.reference(node.call, [table, indices.value]))
