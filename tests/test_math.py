"""The functions in kernels/math/, over dense ranges."""

import math

import numpy as np

from aclrun.ops import OPERATORS
from tests.support.elements import check_accuracy, check_rounding_to_f16


def test_exp_erf_and_tanh_are_within_a_few_ulp(device):
    check_accuracy(device)


def test_rounding_to_f16_is_numpys_bit_for_bit(device):
    check_rounding_to_f16(device)


def test_the_reference_erf_agrees_with_the_c_library():
    x = np.concatenate([np.linspace(-7, 7, 100_003), np.geomspace(1e-300, 1, 1000), [np.inf, -np.inf, np.nan, 0]])
    np.testing.assert_allclose(OPERATORS["erf"].formula(x), [math.erf(each) for each in x], rtol=1e-12, atol=0)
