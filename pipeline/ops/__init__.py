"""The operators, one file per family."""

from . import activations, arithmetic, conditions, matmul, packing, quantization, waves
from .base import Operator

OPERATORS: dict[str, Operator] = {
    operator.name: operator
    for family in (arithmetic, waves, conditions, activations, quantization, matmul, packing)
    for operator in family.OPERATORS
}
