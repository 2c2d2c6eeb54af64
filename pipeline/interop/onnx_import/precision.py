"""Converts a graph in f32 to a narrow float dtype, with casts around the parts that stay in f32."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from ...core.ordering import sources_first
from ...ir.dtypes import DType
from .build import apply, constant
from .patterns.masks import HIDING
from .sensitivity import Sensitivity, is_view
from .values import CONSTANT, INPUT, Origin, Unconvertible, Value, ordered


def narrowed(
    inputs: Iterable[Value], outputs: Mapping[str, Value], dtype: DType, kept: Collection[str] = ()
) -> dict[str, Value]:
    """Changes the values in place, and gives the new outputs. The `kept` nodes stay in f32."""
    values = ordered([*inputs, *outputs.values()])
    _refuse_quantized(values, dtype)
    exempt = {value for value in values if not value.nodes.isdisjoint(kept)}
    sensitivity = Sensitivity(list(outputs.values()), dtype, exempt)
    limited = {
        name: value if value in exempt else _within_range(name, value, dtype, sensitivity)
        for name, value in outputs.items()
    }
    conversions = _Conversions()
    for value in values:
        value.operands = tuple(
            conversions.of(operand, DType.F32 if sensitivity.reads_wide(value, at) else dtype, value)
            if operand.dtype.is_float
            else operand
            for at, operand in enumerate(value.operands)
        )
        if value.dtype.is_float and value.op != CONSTANT and value not in sensitivity.wide:
            value.dtype = dtype
            value.attributes = value.attributes | ({"to": dtype.value} if value.op == "cast" else {})
    return {name: conversions.of(value, dtype) if value.dtype.is_float else value for name, value in limited.items()}


def _refuse_quantized(values: Iterable[Value], dtype: DType) -> None:
    for value in values:
        is_integer_product = value.op in ("matmul", "conv2d", "depthwise_conv2d") and not value.dtype.is_float
        if is_integer_product or value.op in ("quantize", "dequantize"):
            where = f" (node '{value.origin.node}')" if value.origin else ""
            raise Unconvertible(f"--dtype {dtype} is for float models; quantized sums would overflow{where}")


def _within_range(name: str, output: Value, dtype: DType, sensitivity: Sensitivity) -> Value:
    """An output is rounded whatever feeds it. What hides a score stays finite, since it may be multiplied by 0."""
    largest, scales = sensitivity.largest, sensitivity.scales
    if output.op == CONSTANT or scales.get(output, 0) <= largest:
        return output
    causes = sources_first([output], lambda value: [each for each in value.sources if scales.get(each, 0) > largest])
    hides = False
    for cause in causes:
        for each in cause.operands:
            if each.data is None or scales.get(each, 0) <= largest:
                continue
            finite = each.data[np.isfinite(each.data)]
            hides = hides or bool((finite <= HIDING).any())
            beyond = finite[(np.abs(finite) > largest) & (finite > HIDING)]
            # After other work in f32, the constant may only be undoing that.
            if beyond.size and each.rank and sensitivity.wide.isdisjoint(cause.operands):
                holds = f"the constant '{each.name}' holds {beyond[0]:g}"
                raise Unconvertible(f"{holds}, which overflows {dtype} in the output '{name}'")
    return _after(output, apply("max", output, constant(-largest, DType.F32))) if hides else output


def _after(source: Value, step: Value) -> Value:
    step.origin = source.origin and Origin(source.origin.node)
    return step


class _Conversions:
    def __init__(self) -> None:
        self._made: dict[tuple[Value, Value | None], Value] = {}

    def of(self, value: Value, dtype: DType, reader: Value | None = None) -> Value:
        if value.dtype is dtype:
            return value
        # An input or a view has no kernel to cast it in, and a cast that two kernels read would need its own.
        key = value, (reader if value.op == INPUT or is_view(value) else None)
        if key not in self._made:
            self._made[key] = (
                replace(value, dtype=dtype)
                if value.op == CONSTANT
                else _after(value, Value("cast", value.shape, dtype, (value,), {"to": dtype.value}))
            )
        return self._made[key]
