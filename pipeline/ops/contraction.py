"""The kind of operator whose every element is a sum of products."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.computation import Contraction
from ..core.dtypes import Array, DType
from ..core.expr import Expr
from ..core.index import Index
from .base import Call, Operator, Reader, wrapped


@dataclass(frozen=True)
class Product:
    """An operator as a batch of matrix products, still without stores. Its element at `coordinates` is `result`."""

    contraction: Contraction
    coordinates: tuple[Index, ...]
    result: Expr


@dataclass(frozen=True, kw_only=True)
class Contracting(Operator):
    """Its reference has three steps, which the error bound follows."""

    @abstractmethod
    def terms(self, call: Call) -> int:
        """The number of products in each sum."""

    @abstractmethod
    def product(self, call: Call, read: Reader) -> Product: ...

    @abstractmethod
    def factors(self, call: Call, values: Sequence[Array]) -> tuple[Array, Array]:
        """What is multiplied: each rises with its operand, and falls with its zero point."""

    @abstractmethod
    def total(self, call: Call, left: Array, right: Array) -> Array:
        """The sums of products of the factors."""

    def output(self, call: Call, sums: Array) -> Array:
        return sums

    def exact_total(self, call: Call, left: Array, right: Array) -> Array:
        if left.dtype.kind == "f":
            return self.total(call, left, right)
        # numpy's integer product is a hundred times slower, and float64 is exact below 2^53.
        if int(np.abs(left).max()) * int(np.abs(right).max()) * self.terms(call) < 2**53:
            return self.total(call, left.astype(np.float64), right.astype(np.float64)).astype(np.int64)
        return self.total(call, left, right)

    def reference(self, call: Call, values: Sequence[Array]) -> Array:
        sums = self.exact_total(call, *self.factors(call, values))
        return self.output(call, sums if sums.dtype.kind == "f" else wrapped(sums, DType.S32))
