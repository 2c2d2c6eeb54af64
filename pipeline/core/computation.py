"""What a fused group computes, in the forms that strategies implement."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .dtypes import DType
from .expr import Expr, Store
from .index import Var


@dataclass(frozen=True)
class Map:
    """Stores to make at every combination of `coordinates`, which go from outermost to innermost."""

    coordinates: tuple[Var, ...]
    stores: tuple[Store, ...]


@dataclass(frozen=True)
class TileRequest:
    """The tile per work item that a workload asks for. What is None is the strategy's to choose."""

    m0: int | None = None
    n0: int | None = None
    k0: int | None = None


@dataclass(frozen=True)
class Quantized:
    """What is known of an integer operand: the range of its values, and the zero point to subtract from them."""

    dtype: DType
    zero: Expr


@dataclass(frozen=True)
class Contraction:
    """For each (batch, m, n): sum lhs(batch, m, k) * rhs(batch, k, n) over k, then make the stores.

    The stores reach the sum through an `Accumulator`. Integer sums wrap.
    """

    batch: Var
    m: Var
    n: Var
    k: Var
    lhs: Expr
    rhs: Expr
    stores: tuple[Store, ...] = ()
    quantized: tuple[Quantized, Quantized] | None = None
    halves: bool = False
    """The operands are f16 in the workload, so a matrix unit may round computed ones to that."""
    tile: TileRequest | None = None
    strategy: str | None = None
    """The one that the workload asks for."""

    def transposed(self) -> Contraction:
        """The same work with the two operands' roles exchanged."""
        quantized = self.quantized and (self.quantized[1], self.quantized[0])
        return replace(self, m=self.n, n=self.m, lhs=self.rhs, rhs=self.lhs, quantized=quantized)

    @property
    def flops(self) -> int:
        return 2 * self.batch.size * self.m.size * self.n.size * self.k.size


Computation = Map | Contraction
