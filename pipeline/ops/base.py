"""What every operator declares. Planning, messages, the schema, the docs and the tests all read it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.dtypes import SPELLINGS, Array, DType
from ..core.errors import Code, Refusal
from ..core.expr import Expr
from ..core.index import Index
from ..core.tensor import Layout, Operand, Shape

Reader = Callable[[Operand, Sequence[Index]], Expr]
"""Gives an operand's element: a load, or its producer's expression where that is fused."""


@dataclass(frozen=True)
class Attribute:
    """An operator's attribute or setting. One that takes a word maps each spelling to its meaning."""

    name: str
    summary: str
    type: str = "string"
    default: Any = None
    required: bool = False
    words: Mapping[str, Any] | None = None


def target_dtype(summary: str, default: DType | None = None) -> Attribute:
    return Attribute("to", summary, default=default, required=default is None, words=SPELLINGS)


@dataclass(frozen=True)
class Row:
    """One supported combination of dtypes."""

    operands: tuple[DType, ...]
    result: DType

    def __str__(self) -> str:
        return f"{', '.join(self.operands)} -> {self.result}"


def uniform_rows(dtypes: Iterable[DType], operands: int) -> tuple[Row, ...]:
    """A table in which the operands and the result have one dtype."""
    return tuple(Row((dtype,) * operands, dtype) for dtype in dtypes)


@dataclass(frozen=True)
class Call:
    """An operator's operands, in order, and its attributes with the defaults filled in."""

    operands: tuple[Operand, ...]
    attributes: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Operator(ABC):
    name: str
    summary: str
    operands: tuple[str, ...]
    table: tuple[Row, ...]
    attributes: tuple[Attribute, ...] = ()
    settings: tuple[Attribute, ...] = ()
    layouts: tuple[Layout, ...] = tuple(Layout)
    """The labels that its operands may have. An unlabelled operand is always accepted."""

    @abstractmethod
    def shape(self, call: Call) -> Shape:
        """The result's shape. Refuses operands and attributes that do not go together."""

    @abstractmethod
    def reference(self, call: Call, values: Sequence[Array]) -> Array:
        """The result by numpy, from float64 or int64 operands. It shares no code with the kernels."""

    def dtype(self, call: Call) -> DType:
        given = tuple(operand.dtype for operand in call.operands)
        target = call.attributes.get("to")
        for row in self.table:
            if row.operands == given and target in (None, row.result):
                return row.result
        asked = ", ".join(given) + (f" -> {target}" if target else "")
        advice = "; nothing is promoted, so add a cast" if len(set(given)) > 1 else ""
        rows = " | ".join(map(str, self.table))
        raise Refusal(Code.DTYPE, f"{self.name} does not take {asked}{advice}. It takes: {rows}", "in")

    def layout(self, call: Call, shape: Shape) -> Layout | None:
        labelled = [operand for operand in call.operands if operand.layout]
        labels = {operand.layout for operand in labelled}
        if len(labels) > 1 or not labels <= set(self.layouts):
            given = " and ".join(f"{operand} as {operand.layout}" for operand in labelled)
            valid = " or ".join(f"all {layout}" for layout in self.layouts)
            message = f"{self.name} does not take {given}; labelled operands must be {valid}"
            raise Refusal(Code.LAYOUT, message, "in")
        return labels.pop() if labels and len(shape) == 4 else None


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape | None:
    """The common shape by numpy's rule, however large, or None if there is none."""
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    common = tuple(max(sizes) for sizes in zip(*padded, strict=True))
    fits = all(size in (1, full) for shape in padded for size, full in zip(shape, common, strict=True))
    return common if fits else None


def wrapped(values: Array, dtype: DType) -> Array:
    """Integers reduced to a dtype's range as two's complement does."""
    return values.astype(dtype.numpy).astype(np.int64)
