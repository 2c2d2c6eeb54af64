"""The kind of operator whose every element is a sum of products."""

from abc import abstractmethod
from dataclasses import dataclass

from ..core.expr import Expr
from ..core.index import Index, Var
from .base import Call, Operator, Reader


@dataclass(frozen=True)
class Product:
    """An operator as a batch of matrix products. Its element at `coordinates` is `result`."""

    batch: Var
    m: Var
    n: Var
    k: Var
    lhs: Expr
    rhs: Expr
    coordinates: tuple[Index, ...]
    result: Expr


@dataclass(frozen=True, kw_only=True)
class Contracting(Operator):
    """Its reference is linear in each of two operands, which the error bound relies on."""

    @abstractmethod
    def terms(self, call: Call) -> int:
        """The number of products in each sum."""

    @abstractmethod
    def product(self, call: Call, read: Reader) -> Product: ...
