"""Writes a group as expressions, with each fused producer in place of a load of its result."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.computation import Computation, Map
from ..core.expr import Constant, Expr, Kind, Store, load
from ..core.index import Index, Var, ravel, unravel
from ..core.tensor import Operand, PerChannel, Scalar
from ..ops.contraction import Contracting
from ..ops.packing import Packer
from ..ops.pointwise import Pointwise
from .fusion import Group


class _Elements:
    """The expression of any element that a group computes or reads. Equal requests share one."""

    def __init__(self, group: Group) -> None:
        self._producers = {node.result: node for node in group.nodes}
        self.known: dict[tuple[Operand, tuple[Index, ...]], Expr] = {}

    def read(self, operand: Operand, coordinates: Sequence[Index]) -> Expr:
        if isinstance(operand, Scalar):
            return Constant(Kind.of(operand.dtype), operand.value)
        if isinstance(operand, PerChannel):
            return self.read(operand.tensor, coordinates[:1])
        key = (operand, tuple(coordinates))
        if key not in self.known:
            if node := self._producers.get(operand):
                assert isinstance(node.operator, Pointwise)
                self.known[key] = node.operator.element(node.call, coordinates, self.read)
            else:
                self.known[key] = load(operand, operand.offset(coordinates))
        return self.known[key]

    def stores(self, group: Group, coordinates: Sequence[Index]) -> tuple[Store, ...]:
        offset = ravel(coordinates, group.stored[0].shape)
        return tuple(Store(tensor, offset, self.read(tensor, coordinates)) for tensor in group.stored)


def lower(group: Group) -> Computation:
    elements = _Elements(group)
    root = group.root
    if root is None:
        element = Var("element", group.stored[0].size)
        return Map((element,), elements.stores(group, unravel(element.index, group.stored[0].shape)))
    if isinstance(root.operator, Packer):
        return root.operator.copy(root.call, root.result, elements.read)
    assert isinstance(root.operator, Contracting)
    product = root.operator.product(root.call, elements.read)
    elements.known[root.result, product.coordinates] = product.result
    return replace(product.contraction, stores=elements.stores(group, product.coordinates))
