"""The operators, one file per family."""

from . import activations, arithmetic, matmul, packing, quantization
from .base import Operator

OPERATORS: dict[str, Operator] = {
    operator.name: operator
    for family in (arithmetic, activations, quantization, matmul, packing)
    for operator in family.OPERATORS
}
