"""Converts a graph in f32 to a narrow float dtype."""

from collections.abc import Iterable, Sequence

from ...core.dtypes import DType
from .values import Unconvertible, Value, ordered


def narrowed(inputs: Iterable[Value], outputs: Sequence[Value], dtype: DType) -> list[Value]:
    for value in ordered([*inputs, *outputs]):
        if value.op in ("quantize", "dequantize"):
            raise Unconvertible(f"--dtype {dtype} is for float models; quantized sums would overflow")
        if value.dtype.is_float:
            value.dtype = dtype
            value.attributes = value.attributes | ({"to": dtype.value} if value.op == "cast" else {})
    return list(outputs)
