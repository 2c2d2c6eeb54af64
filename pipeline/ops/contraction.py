"""The kind of operator whose every element is a sum of products."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from ..ir.dtypes import Array, DType
from .base import Call, Rooted, Value, wrapped


class Contracting(Rooted):
    """Its reference has three steps, which the error bound follows."""

    @abstractmethod
    def terms(self, call: Call) -> int:
        """The number of products in each sum."""

    def without_bias(self, call: Call, values: Sequence[Value]) -> tuple[list[Value], Value | None]:
        """What `factors` takes, and a third operand, which is one more term of each sum."""
        inputs, parameters = call.split(values)
        return [*inputs[:2], *parameters.values()], inputs[2] if len(inputs) > 2 else None

    def spread_bias(self, call: Call, bias: Array) -> Array:
        """In a shape that broadcasts to the sums."""
        return bias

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
        multiplied, bias = self.without_bias(call, values)
        sums = self.exact_total(call, *self.factors(call, multiplied))
        sums = sums if bias is None else sums + self.spread_bias(call, bias)
        return self.output(call, sums if sums.dtype.kind == "f" else wrapped(sums, DType.S32))
