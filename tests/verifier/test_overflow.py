"""Infinity from finite numbers agrees with the reference, so it passes, but never in silence."""

import numpy as np
import pytest

from aclrun.fuzz.trials import Trial
from tests.support.front_end import in_empty_folder  # noqa: F401
from tests.support.running import op, tensor, verified, workload

LARGE = {"x": {"values": [1, 300, -400], "dtype": "f16"}}
F16 = "overflows f16, whose largest value is 65504"


@pytest.mark.parametrize(
    ("tensors", "ops", "warning"),
    [
        (LARGE, [op("mul", "x", "x", out="y")], f"k1_mul: 'y' {F16}, in 2 of 3 elements"),
        (LARGE, [op("exp", "x", out="y")], f"k1_exp: 'y' {F16}"),
        (
            {"x": {"values": [1, 1e6]}},
            [op("cast", "x", to="f16", out="narrow"), op("min", "_", 5)],
            f"k1_cast_min: 'narrow' {F16}",
        ),
        (
            {"x": {"values": [[1, 1], [300, 300]], "dtype": "f16"}},
            [op("matmul", "x", "x", adj_rhs=True, out="sums"), op("reduce", mode="min", axes=1)],
            f"k1_matmul: 'sums' {F16}, in 1 of 4 elements",
        ),
        (
            {"x": {"values": [1, 100]}},
            [op("exp", "x", out="y")],
            "k1_exp: 'y' overflows f32, whose largest value is 3.40282e+38",
        ),
    ],
    ids=["at the store", "beyond f32", "at a cast", "between kernels", "f32"],
)
def test_an_overflow_is_warned_of_with_its_kernel(device, tensors, ops, warning):
    assert verified(workload(tensors, *ops), device).result.warnings == (warning,)


@pytest.mark.parametrize(
    ("values", "ops"),
    [
        ([1, 2, np.inf], [op("mul", "x", "x")]),
        ([1, 2, 0], [op("log", "x")]),
        ([1, 300, -400], [op("mul", "x", "x"), op("div", "_", 1000)]),
        ([1, 2, 300], [op("exp", "x"), op("div", 1, "_")]),
    ],
    ids=["an infinite input", "a pole", "only f32 holds it", "it never shows"],
)
def test_other_infinities_and_large_values_are_no_overflow(device, values, ops):
    given = workload({"x": {"values": values, "dtype": "f16"}}, *ops)
    assert verified(given, device).result.warnings == ()


@pytest.mark.parametrize(
    "data",
    [{"file": "x.npy"}, {"values": [1, 1e6, np.inf]}, tensor(3, fill=1e6), tensor(3, normal=[1e6, 0])],
    ids=["file", "values", "fill", "normal"],
)
def test_data_that_becomes_infinite_is_warned_of(device, data):
    np.save("x.npy", np.float32([1, 1e6, np.inf]))
    result = Trial("", workload({"x": data | {"dtype": "f16"}}, op("neg", "x"))).run(device)
    assert result.warnings[0].endswith("the value 1e+06 of 'x' becomes infinity in f16, whose largest value is 65504")


def test_data_that_only_rounds_or_was_infinite_is_not_warned_of(device):
    given = workload({"x": {"values": [1, 65519, -np.inf], "dtype": "f16"}}, op("neg", "x"))
    assert Trial("", given).run(device).warnings == ()
