"""The kind of operator that blends elements of its one operand with fixed weights, or selects among them."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.errors import Code, Refusal
from ..ir.dtypes import FLOATS, Array, DType, either_of
from .base import Call, Rooted, wrapped


@dataclass(frozen=True, kw_only=True)
class Blending(Rooted):
    """Either way, no result falls when an element rises."""

    selecting_modes: tuple[str, ...]
    integer_modes: tuple[str, ...]

    def selects(self, call: Call) -> bool:
        return call.attributes["mode"] in self.selecting_modes

    def dtype(self, call: Call) -> DType:
        dtype, mode = super().dtype(call), call.attributes["mode"]
        if not dtype.is_float and mode not in self.integer_modes:
            raise Refusal(
                Code.DTYPE, f"{self.name} takes {either_of(FLOATS)} in mode {mode}, not {dtype}; add a cast", "in"
            )
        return dtype

    @abstractmethod
    def terms(self, call: Call) -> int:
        """The most elements in one result."""

    @abstractmethod
    def blend(self, call: Call, x: Array, power: int = 1) -> Array:
        """The result by numpy, with each weight raised to `power`."""

    def reference(self, call: Call, values: Sequence[Array]) -> Array:
        result = self.blend(call, values[0])
        return result if result.dtype.kind == "f" else wrapped(result, self.dtype(call))
