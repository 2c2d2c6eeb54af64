"""Matrix products."""

import math
from collections.abc import Callable, Sequence

from ..build import add, apply, expand, mul, reduce, reshape, transpose
from ..node import Node
from ..values import Unconvertible, Value

_Term = tuple[Value, Sequence[str]]
"""An operand, and a label for each of its axes."""


def _gemm(node: Node) -> Value:
    flags = {"adj_lhs": node.flag("transA") or None, "adj_rhs": node.flag("transB") or None}
    product = mul(apply("matmul", node[0], node[1], **flags), node.get("alpha"))
    bias, beta = node.optional(2), node.get("beta")
    return add(product, mul(bias, beta)) if bias and beta else product


def _labels(text: str, rank: int) -> list[str]:
    """The axes of an ellipsis are numbered from its end, so that they line up as in broadcasting."""
    before, dots, after = text.partition("...")
    return [*before, *(f".{at}" for at in range(rank - len(before + after) if dots else 0, 0, -1)), *after]


def _arranged(term: _Term, *groups: Sequence[str]) -> Value:
    """With one axis for each group of labels. Axes in no group are summed."""
    x, labels = term
    kept = [labels.index(label) for group in groups for label in group]
    summed = [axis for axis in range(x.rank) if axis not in kept]
    sizes = [math.prod(x.shape[labels.index(label)] for label in group) for group in groups]
    return reshape(transpose(reduce(x, "sum", summed), kept + summed), sizes)


def _einsum(node: Node) -> Value:
    given, arrow, wanted = node.get("equation").replace(" ", "").partition("->")
    labelled = [(x, _labels(text, x.rank)) for x, text in zip(node, given.split(","), strict=True)]
    if len(labelled) > 2 or any(len(set(labels)) < len(labels) for _, labels in labelled):
        raise Unconvertible("it takes one or two operands, in none of which a letter is repeated")
    if not arrow:
        wanted = "..." + "".join(sorted(letter for letter in given if letter.isalpha() and given.count(letter) == 1))
    sizes: dict[str, int] = {}
    for x, labels in labelled:
        sizes |= {label: max(size, sizes.get(label, 1)) for label, size in zip(labels, x.shape, strict=True)}
    result = _labels(wanted, sum(map(str.isalpha, wanted)) + sum(label.startswith(".") for label in sizes))
    term, *others = ((expand(x, [sizes[label] for label in labels]), labels) for x, labels in labelled)
    for other in others:
        shared = [label for label in term[1] if label in other[1]]
        batch, summed = ([label for label in shared if (label in result) == stays] for stays in (True, False))
        rows, columns = (
            [label for label in each[1] if label in result and label not in shared] for each in (term, other)
        )
        product = apply("matmul", _arranged(term, batch, rows, summed), _arranged(other, batch, summed, columns))
        term = reshape(product, [sizes[label] for label in batch + rows + columns]), batch + rows + columns
    return _arranged(term, *([label] for label in result))


CONVERTERS: dict[str, Callable[[Node], Value]] = {
    "MatMul": lambda node: apply("matmul", node[0], node[1]),
    "Gemm": _gemm,
    "Einsum": _einsum,
}
