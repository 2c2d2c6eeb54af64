"""Checks of elementwise operators, for any device. One kernel holds many operators, which saves builds."""

import math

import numpy as np

from aclrun.ir.dtypes import DType
from aclrun.ops import OPERATORS
from aclrun.ops.pointwise import Pointwise

from .running import like, op, verified, workload

_VARIANTS = {
    "clamp": [{"min": 1, "max": 100}, {"min": 0}, {"max": 3}, {}],
    "gelu": [{}, {"approximate": True}],
    "leaky_relu": [{}, {"alpha": -3.5}],
    "quantize": [{"scale": 0.5, "zero_point": 3}],
    "dequantize": [{"scale": 0.3, "zero_point": 3}],
    "requantize": [{"scale": 0.3}, {"mode": "float", "scale": 0.3}, {"mode": "shift", "shift": 2}],
}


def special_values(dtype):
    if not dtype.is_float:
        low, high = dtype.limits
        edges = (0, 1, 2, 127, 128, 255, 256, 2049, 32767, 32768, 65519, 65520, 2**24 + 1, high - 1, high, high + 1)
        return np.array(sorted({v for edge in edges for v in (edge, -edge) if low <= v <= high}), dtype.numpy)
    info = np.finfo(dtype.numpy)
    extremes = (np.nan, np.inf, 0, info.smallest_subnormal, info.smallest_normal, info.eps, info.max)
    ordinary = (0.3, 0.5, 1, 1.5, 2, 3, 4.2, 10.5, 88, 104.5, 127.5, 128, 255.5, 256, 32767.5, 65504)
    wide = (65520, 2**31 - 128, 2**31, 1e20) if dtype is DType.F32 else ()
    sizes = np.array([*extremes, *ordinary, *wide], dtype.numpy)
    return np.concatenate([sizes, -sizes])


def every_row(dtype):
    """An entry of `ops` for each elementwise table row that starts with `dtype`."""
    for operator in OPERATORS.values():
        for row in operator.table if isinstance(operator, Pointwise) else ():
            if row.operands[0] is dtype:
                target = {"to": row.result.value} if any(each.name == "to" for each in operator.attributes) else {}
                for variant in _VARIANTS.get(operator.name, [{}]):
                    yield op(operator.name, *"aba"[: len(row.operands)], **target, **variant)


def check_in_one_kernel(device, entries, data):
    named = [entry | {"out": f"{entry['op']} {number}"} for number, entry in enumerate(entries)]
    tensors = {name: like(array) for name, array in data.items()}
    outcome = verified(workload(tensors, *named, outputs=[entry["out"] for entry in named]), device, data=data)
    assert len(outcome.result.kernels) == 1
    return list(outcome.outputs.values())


def check_every_row(device, dtype):
    """On every pair of special values. One more element leaves the last vector part full."""
    a, b = (np.append(grid.ravel(), dtype.numpy.type(1)) for grid in np.meshgrid(*[special_values(dtype)] * 2))
    check_in_one_kernel(device, list(every_row(dtype)), {"a": a, "b": b})


def check_accuracy(device):
    """Tighter than the verifier's bound, and relative even near zero."""
    small = np.geomspace(1e-30, 1, 20_000)
    x = np.concatenate([np.linspace(-87, 88.7, 200_001), np.linspace(-10, 10, 200_001), small, -small], dtype="f4")
    results = check_in_one_kernel(device, [op(name, "x") for name in ("exp", "erf", "tanh")], {"x": x})
    for result, function, most_ulp in zip(results, (np.exp, np.vectorize(math.erf), np.tanh), (3, 8, 8), strict=True):
        exact = function(x.astype(np.float64))
        assert np.max(np.abs(result - exact) / np.spacing(np.abs(exact).astype(np.float32))) <= most_ulp
    assert np.abs(results[1:]).max() == 1


def check_rounding_to_f16(device):
    """At every half, at every tie between two, and one f32 step to either side."""
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    marks = np.concatenate([halves, (halves + np.append(halves[1:], np.float32(65536))) / 2])
    sizes = [marks, np.nextafter(marks, np.inf), np.nextafter(marks, 0), [65536, 1e38, np.inf]]
    x = np.concatenate([sign * np.array(part, np.float32) for part in sizes for sign in (1, -1)])
    # Widening again shows the rounding inside the kernel, which a store as f16 would repeat and so hide.
    half, widened = check_in_one_kernel(device, [op("cast", "x", to="f16"), op("cast", to="f32")], {"x": x})
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16)
    assert np.array_equal(half.view(np.uint16), expected.view(np.uint16))
    assert np.array_equal(widened.view(np.uint32), expected.astype(np.float32).view(np.uint32))
