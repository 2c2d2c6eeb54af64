"""Checks of elementwise operators, for any device. One kernel holds many operators, which saves builds."""

import math

import numpy as np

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
        edges = (
            0,
            1,
            2,
            127,
            128,
            255,
            256,
            2049,
            32767,
            32768,
            65519,
            65520,
            2**24 + 1,
            2**24 + 2**16 + 1,
            high - 1,
            high,
            high + 1,
        )
        return np.array(sorted({v for edge in edges for v in (edge, -edge) if low <= v <= high}), dtype.numpy)
    extremes = (
        np.nan,
        np.inf,
        0,
        dtype.smallest_subnormal,
        dtype.smallest_normal,
        2 * dtype.unit_roundoff,
        dtype.largest,
    )
    ordinary = (0.3, 0.5, 1, 1.5, 2, 3, 4.2, 10.5, 88, 104.5, 127.5, 128, 255.5, 256, 32767.5, 65504)
    wide = (65520, 2**31 - 128, 2**31, 1e20) if dtype.largest > 1e20 else ()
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


def check_rounding(device, dtype):
    """At every value of a narrow float, at every tie between two, and one f32 step to either side."""
    count = np.array(np.inf, dtype.numpy).view(np.uint16)
    values = np.arange(count, dtype=np.uint16).view(dtype.numpy).astype(np.float64)
    beyond = 2 * values[-1] - values[-2]
    marks = np.concatenate([values, (values + np.append(values[1:], beyond)) / 2], dtype=np.float32)
    sizes = [marks, np.nextafter(marks, np.inf), np.nextafter(marks, 0), [65536, 1e38, 3.4028e38, np.inf]]
    # Rounding their bits as a number's would give infinity and zero.
    nans = np.array([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF], np.uint32).view(np.float32)
    x = np.concatenate([sign * np.array(part, np.float32) for part in sizes for sign in (1, -1)])
    # Widening again shows the rounding inside the kernel, which a narrow store would repeat and so hide.
    casts = [op("cast", "x", to=dtype.value), op("cast", to="f32")]
    with np.errstate(over="ignore", invalid="ignore"):
        results = check_in_one_kernel(device, casts, {"x": np.concatenate([x, nans])})
        for result in results:
            assert result[: len(x)].tobytes() == x.astype(dtype.numpy).astype(result.dtype).tobytes()
            assert np.isnan(result[len(x) :]).all()
