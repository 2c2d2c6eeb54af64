"""quantize, dequantize and requantize, and what the 8-bit operators refuse."""

import numpy as np
import pytest

from aclrun import WorkloadError
from tests.support.devices import changed, posing_as
from tests.support.integers import (
    check_dequantize,
    check_quantize,
    check_requantize_with_numbers,
    check_requantize_with_tensors,
    fixed_point,
    from_scale,
)
from tests.support.running import like, op, plan_of, tensor, verified, workload


def test_the_formula_used_here_gives_the_librarys_example():
    assert [fixed_point(x, *from_scale(0.25)) + 10 for x in (35, 15, 345, 925)] == [19, 14, 97, 242]


def test_requantize_with_numbers(device):
    check_requantize_with_numbers(device)


@pytest.mark.parametrize("lanes", [1, 8])
def test_requantize_with_tensors(device, lanes):
    """A comparison gives 1 in a scalar and -1 in a vector."""
    check_requantize_with_tensors(changed(posing_as(device, "avx2"), vector_lanes=lanes))


@pytest.mark.parametrize("check", [check_requantize_with_numbers, check_requantize_with_tensors])
def test_requantize_without_64_bit_integers(device, check):
    check(changed(posing_as(device, "avx512"), has_int64=False))


@pytest.mark.parametrize("name", ["avx2", "gpu"])
def test_quantize(device, name):
    check_quantize(posing_as(device, name))


def test_dequantize(device):
    check_dequantize(device)


@pytest.mark.parametrize(("layout", "axis"), [("nchw", 1), ("nhwc", 3), (None, 3)])
def test_rank_1_goes_along_the_channels(device, layout, axis):
    data = {
        "x": np.arange(54, dtype="f4").reshape(2, 3, 3, 3) * 4,
        "s": np.float32([1, 2, 4]),
        "z": np.int8([1, -2, 3]),
    }
    tensors = {name: like(array) for name, array in data.items()}
    tensors["x"]["layout"] = layout
    both = {"scale": "s", "zero_point": "z"}
    ops = [op("quantize", "x", to="u8", out="q", **both), op("dequantize", out="back", **both)]
    ops += [op("cast", "x", to="s32"), op("requantize", to="s16", out="r", **both)]
    outputs = verified(workload(tensors, *ops, outputs=["q", "back", "r"]), device, data=data).outputs
    scale, zero = (data[name].reshape(3, *[1] * (3 - axis)) for name in "sz")
    assert np.array_equal(outputs["q"], data["x"] / scale + zero)
    assert np.array_equal(outputs["back"], data["x"])
    assert np.array_equal(outputs["r"], data["x"] * scale + zero)


TENSORS = {
    "x": tensor(4, 6),
    "a": tensor(4, 6, dtype="u8"),
    "b": tensor(6, 5, dtype="u8"),
    "acc": tensor(4, 6, dtype="s32"),
    "four": tensor(4),
    "six": tensor(6, dtype="u8"),
    "row": tensor(1, 6, dtype="u8"),
}


@pytest.mark.parametrize(
    ("code", "where", "entry"),
    [
        ("schema", "", op("quantize", "x", to="u8")),
        ("dtype", "in", op("quantize", "x", to="s16", scale=1)),
        ("dtype", "in", op("dequantize", "x", scale=1)),
        ("dtype", "in", op("requantize", "a", to="u8", scale=1)),
        ("dtype", "scale", op("quantize", "x", to="u8", scale="six")),
        ("dtype", "zero_point", op("quantize", "x", to="u8", scale=1, zero_point="x")),
        ("name", "scale", op("quantize", "x", to="u8", scale="absent")),
        ("shape", "scale", op("quantize", "x", to="u8", scale="four")),
        ("attribute", "scale", op("quantize", "x", to="u8", scale=0)),
        ("attribute", "scale", op("dequantize", "a", scale=1e39)),
        ("attribute", "scale", op("dequantize", "a", scale=np.nan)),
        ("attribute", "zero_point", op("dequantize", "a", scale=1, zero_point=2**31)),
        ("attribute", "", op("requantize", "acc", to="u8")),
        ("attribute", "", op("requantize", "acc", to="u8", scale=1, multiplier=1)),
        ("attribute", "", op("requantize", "acc", to="u8", mode="float")),
        ("attribute", "offset", op("requantize", "acc", to="u8", scale=1, offset=1)),
        ("attribute", "offset", op("requantize", "acc", to="u8", mode="shift", offset=2**31)),
        ("attribute", "zero_point", op("requantize", "acc", to="u8", mode="shift", zero_point=1)),
        ("attribute", "shift", op("requantize", "acc", to="u8", mode="shift", shift=-1)),
        ("attribute", "shift", op("requantize", "acc", to="u8", multiplier=1, shift=-32)),
        ("attribute", "scale", op("requantize", "acc", to="u8", scale=2**31)),
        ("dtype", "in", op("matmul", "x", "b")),
        ("dtype", "in", op("gemmlowp", "x", "x")),
        ("attribute", "lhs_zero_point", op("matmul", "x", "x", adj_rhs=True, lhs_zero_point=1)),
        ("shape", "lhs_zero_point", op("matmul", "a", "b", lhs_zero_point="six")),
        ("shape", "lhs_zero_point", op("matmul", "a", "b", lhs_zero_point="row")),
        ("shape", "rhs_zero_point", op("matmul", "a", "b", rhs_zero_point="six")),
        ("shape", "rhs_zero_point", op("matmul", "a", "a", adj_rhs=True, rhs_zero_point="row")),
        ("attribute", "shift", op("gemmlowp", "a", "b", shift=32)),
        ("attribute", "a_offset", op("gemmlowp", "a", "b", a_offset=2**31)),
        ("setting", "settings.n0", op("gemmlowp", "a", "b", settings={"n0": 5})),
    ],
)
def test_refusals(code, where, entry):
    with pytest.raises(WorkloadError) as caught:
        plan_of(workload(TENSORS, entry))
    (problem,) = caught.value.problems
    assert (problem.code, str(problem.location)) == (code, f"<dict>: ops[0].{where}".rstrip("."))
