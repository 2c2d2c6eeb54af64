"""The operators, one file per family."""

from . import activations, arithmetic, matmul
from .base import Operator

OPERATORS: dict[str, Operator] = {
    operator.name: operator for family in (arithmetic, activations, matmul) for operator in family.OPERATORS
}
