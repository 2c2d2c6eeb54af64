"""The kind of operator whose every element depends on one element of each operand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import Code, Refusal
from ..ir.dtypes import Array, DType
from ..ir.expr import Expr, apply
from ..ir.index import Index, broadcast
from ..ir.tensor import Shape
from .accuracy import OwnError
from .base import Call, Elemental, Reader, broadcast_shapes, wrapped

Range = tuple[Array, Array]
SELECTING: dict[str, Any] = {"monotonic": True, "selects": True}


@dataclass(frozen=True, kw_only=True)
class Pointwise(Elemental):
    """`definition` and `formula` take the operands under `in` in order, then the attributes by name."""

    definition: Callable[..., Expr]
    formula: Callable[..., Array]
    """The same function in numpy, before an integer result wraps."""
    own_error: OwnError | None = None
    """None where a float result is exact."""
    monotonic: bool = False
    selects: bool = False
    """The result is one of the operands, or a limit."""
    wraps: bool = False
    rounds_once: bool = False
    """A float result is the exact one, correctly rounded."""
    rounds_a_float: bool = False
    """An integer result comes from float arithmetic, whose error `formula` adds times its argument `error`."""
    pole: Callable[..., Array] | None = None
    """Given the operands' ranges: where they may hide a jump that their ends do not show."""
    check: Callable[[Call], None] | None = None

    def shape(self, call: Call) -> Shape:
        if self.check:
            self.check(call)
        shape = broadcast_shapes([operand.shape for operand in call.operands])
        if shape is None:
            operands = " and ".join(map(str, call.operands))
            rule = "from the last axis on, sizes must be equal or 1"
            raise Refusal(Code.SHAPE, f"{self.name} cannot broadcast {operands}: {rule}", "in")
        return shape

    def element(self, call: Call, coordinates: Sequence[Index], read: Reader) -> Expr:
        operands = [read(operand, broadcast(coordinates, operand.shape)) for operand in call.operands]
        inputs, parameters = call.split(operands)
        value = self.definition(*inputs, **call.attributes, **parameters)
        dtype = self.dtype(call)
        if self.wraps and not dtype.is_float and dtype is not DType.S32:
            return apply(f"wrap_{dtype}", value)
        return value

    def unwrapped(self, call: Call, values: Sequence[Array], **error: int) -> Array:
        inputs, parameters = call.split(values)
        return np.asarray(self.formula(*inputs, **call.attributes, **parameters, **error))

    def reference(self, call: Call, values: Sequence[Array]) -> Array:
        result = self.unwrapped(call, values)
        return wrapped(result, self.dtype(call)) if self.wraps and result.dtype.kind == "i" else result


def spans_zero(ends: Range) -> Array:
    low, high = ends
    return np.asarray((low <= 0) & (high >= 0) & (low is not high))
