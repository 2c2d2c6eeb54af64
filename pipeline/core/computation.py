"""What a fused group computes, in the forms that strategies implement."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .expr import Expr, Store
from .index import Var


@dataclass(frozen=True)
class Map:
    """Stores to make at every combination of `coordinates`, which go from outermost to innermost."""

    coordinates: tuple[Var, ...]
    stores: tuple[Store, ...]


@dataclass(frozen=True)
class Contraction:
    """For each (batch, m, n): sum lhs(batch, m, k) * rhs(batch, k, n) over k, then make the stores.

    The stores reach the sum through an `Accumulator`.
    """

    batch: Var
    m: Var
    n: Var
    k: Var
    lhs: Expr
    rhs: Expr
    stores: tuple[Store, ...]

    def transposed(self) -> Contraction:
        """The same work with the two operands' roles exchanged."""
        return replace(self, m=self.n, n=self.m, lhs=self.rhs, rhs=self.lhs)

    @property
    def flops(self) -> int:
        return 2 * self.batch.size * self.m.size * self.n.size * self.k.size


Computation = Map | Contraction
