"""Chooses data for a model's inputs, where the default of their dtype would make no sense."""

from collections.abc import Iterable, Mapping
from typing import Any

from onnx import TensorProto

from .node import Slot
from .values import Value, ordered

_KEEPS_VALUES = ("reshape", "transpose", "slice", "concat", "cast", "gather", "max")


def default_data(inputs: Mapping[str, Slot], outputs: Iterable[Value]) -> dict[str, dict[str, Any]]:
    """The data key of each input's entry."""
    rows: dict[Value, int] = {}
    """For a value that serves as indices, the size of its smallest table."""

    def limit(value: Value, size: int) -> None:
        rows[value] = min(size, rows.get(value, size))

    for value in reversed(ordered(outputs)):
        if value.op == "gather":
            table, indices = value.operands
            limit(indices, table.shape[value.attributes.get("axis", 0)])
        if value in rows and value.op in _KEEPS_VALUES:
            for operand in value.operands[: 1 if value.op == "gather" else None]:
                limit(operand, rows[value])

    def entry(name: str, element: int, value: Value) -> dict[str, Any]:
        if value in rows and not value.dtype.is_float:
            return {"uniform": [0, min(rows[value] - 1, value.dtype.limits[1])]}
        if "mask" in name.lower():
            return {"fill": 1}
        return {"uniform": [0, 1]} if element == TensorProto.BOOL else {}

    return {
        name: entry(name, slot.element, slot.content)
        for name, slot in inputs.items()
        if isinstance(slot.content, Value)
    }
