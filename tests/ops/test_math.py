"""The functions in kernels/math/, over dense ranges."""

import math

import numpy as np
import pytest

from aclrun.ir.dtypes import NARROW_FLOATS
from aclrun.ops import OPERATORS
from tests.support.elements import check_accuracy, check_in_one_kernel, check_rounding
from tests.support.running import op, verified, workload


def test_exp_erf_and_tanh_are_within_a_few_ulp(device):
    check_accuracy(device)


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_rounding_is_numpys_bit_for_bit(device, dtype):
    check_rounding(device, dtype)


def test_the_reference_erf_agrees_with_the_c_library():
    x = np.concatenate([np.linspace(-7, 7, 100_003), np.geomspace(1e-300, 1, 1000), [np.inf, -np.inf, np.nan, 0]])
    np.testing.assert_allclose(OPERATORS["erf"].formula(x), [math.erf(each) for each in x], rtol=1e-12, atol=0)


def test_gelu_keeps_its_negative_tail(device):
    x = np.linspace(-6, 6, 100_001, dtype=np.float32)
    (result,) = check_in_one_kernel(device, [op("gelu", "x")], {"x": x})
    exact = np.array([each * math.erfc(-each / math.sqrt(2)) / 2 for each in x.tolist()])
    np.testing.assert_allclose(result, exact, rtol=1e-4)
    assert np.all(np.abs(result - exact) <= 6 * 2**-24 * np.abs(x))


def test_softplus_keeps_its_negative_tail(device):
    x = np.linspace(-80, 100, 100_001, dtype=np.float32)
    (result,) = check_in_one_kernel(device, [op("softplus", "x")], {"x": x})
    np.testing.assert_allclose(result, [math.log1p(math.exp(each)) for each in x.tolist()], rtol=6e-7)


def test_integer_division_never_traps(device):
    data = {"a": np.int32([7, -7, 7, 5, -(2**31), 2**31 - 1]), "b": np.int32([2, 2, -2, 0, -1, 3])}
    (result,) = check_in_one_kernel(device, [op("div", "a", "b")], data)
    assert result.tolist() == [3, -3, -3, 0, -(2**31), 715827882]


def test_log_softmax_keeps_a_probability_near_1(device):
    given = workload({"x": {"values": [[0, -20, -21], [3, 3, -30]]}}, op("softmax", "x", log=True))
    expected = [-math.log1p(math.exp(-20) + math.exp(-21)), -math.log(2)]
    np.testing.assert_allclose(verified(given, device).outputs["out"][:, 0], expected, rtol=1e-5)
