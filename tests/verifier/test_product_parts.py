"""The shortcuts that large products take give the bounds of the plain way."""

import numpy as np
import pytest

from aclrun.ir.dtypes import FLOATS, DType
from aclrun.verifier import large_weights, product_parts, reference
from aclrun.verifier.interval import Interval, as_stored
from aclrun.verifier.probes import Coverage
from tests.support.running import op, plan_of, tensor, workload

PRODUCTS = {
    "matrices": ([tensor(50, 70), tensor(70, 40)], op("matmul", "x0", "x1")),
    "transposed": ([tensor(70, 50), tensor(40, 70)], op("matmul", "x0", "x1", adj_lhs=True, adj_rhs=True)),
    "shared right side": ([tensor(5, 9, 70), tensor(70, 40)], op("matmul", "x0", "x1")),
    "broadcast batches": ([tensor(1, 3, 9, 70), tensor(4, 1, 70, 6)], op("matmul", "x0", "x1")),
    "large weights": ([tensor(90, 70), tensor(70, 150, const=True)], op("matmul", "x0", "x1")),
    "conv2d": ([tensor(5, 6, 7, 8), tensor(4, 3, 3, 8), tensor(4)], op("conv2d", "x0", "x1", "x2", pad=1)),
    "nchw": ([tensor(5, 8, 6, 7, layout="nchw"), tensor(4, 8, 3, 3)], op("conv2d", "x0", "x1")),
    "depthwise": ([tensor(5, 6, 7, 8), tensor(3, 3, 16)], op("depthwise_conv2d", "x0", "x1")),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_in_parts_has_the_bounds_and_margins_of_the_whole(monkeypatch, name):
    tensors, product = PRODUCTS[name]
    (group,) = plan_of(workload({f"x{at}": each for at, each in enumerate(tensors)}, product)).groups
    random = np.random.default_rng(0)
    inputs = {each: random.standard_normal(each.shape, np.float32) for each in group.inputs}
    # A subnormal makes a factor inexact, and so large a number leaves some results unchecked.
    inputs[group.inputs[0]].flat[[0, -1]] = 1e-42, 3e38

    @np.errstate(all="ignore")
    def evaluated():
        coverage = Coverage(group)
        (found,) = reference.evaluate_blocks(group, inputs, lambda _, results: results, watch=coverage.watch)
        result = found[group.stored[0]]
        return result.value, result.radius, result.marks, *coverage.margins.values()

    monkeypatch.setattr(large_weights, "PART_ELEMENTS", 1000)
    with monkeypatch.context() as plain:
        plain.setattr(reference, "is_outweighed", lambda *_: False)
        whole = evaluated()
    monkeypatch.setattr(product_parts, "PART_RESULTS", 100)
    monkeypatch.setattr(product_parts, "_FEWEST_ROWS", 8)
    for got, expected in zip(evaluated(), whole, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-8)


@np.errstate(all="ignore")
def test_rounding_to_f16_has_numpys_bits_at_every_number_and_tie():
    numbers = np.append(np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64), 65536)
    ties = (numbers[:-1] + numbers[1:]) / 2
    sizes = np.hstack([numbers, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), 5e-324, 1e5, 1e308, np.inf])
    values = np.hstack([sizes, -sizes])
    assert as_stored(values, DType.F16).tobytes() == values.astype(np.float16).astype(np.float64).tobytes()
    assert np.isnan(as_stored(np.array([np.nan]), DType.F16))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_large_array_is_widened_to_its_last_element(dtype):
    array = dtype.array_of(np.random.default_rng(0).random((1001, 1003)))
    np.testing.assert_array_equal(Interval.of_stored(array).value, array.astype(np.float64))
