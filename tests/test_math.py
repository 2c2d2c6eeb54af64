"""The functions in kernels/math/, over dense ranges."""

from tests.support.elements import check_accuracy, check_rounding_to_f16


def test_exp_erf_and_tanh_are_within_a_few_ulp(device):
    check_accuracy(device)


def test_rounding_to_f16_is_numpys_bit_for_bit(device):
    check_rounding_to_f16(device)
