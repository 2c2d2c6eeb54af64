"""The tensor-core strategies without a GPU: when they are chosen, and that their PTX assembles."""

import re
from dataclasses import replace

import numpy as np
import pytest

import aclrun
from aclrun.case import check_case
from aclrun.generator.generate import generate
from aclrun.ir.dtypes import NARROW_FLOATS
from aclrun.suite.collection import single_case
from aclrun.verifier.reference import evaluate_blocks
from aclrun.workload.cases import Overrides
from tests.support.assembler import assemble
from tests.support.convolutions import convolution
from tests.support.devices import NVIDIA
from tests.support.products import product
from tests.support.running import op, plan_of, tensor, workload
from tests.support.tensor_cores import PRODUCTS, with_strategy


def kernel_of(given, info=NVIDIA):
    return generate(plan_of(given), info).kernels[-1]


# In bf16 only the instruction's type and the conversions differ, so two products stand for the rest.
ASSEMBLED = [*(name for name in PRODUCTS if "bf16" not in name), "constant weights, bf16", "computed operands, bf16"]


@pytest.mark.parametrize("name", ASSEMBLED)
@pytest.mark.parametrize(("strategy", "instruction"), [("hopper", "wgmma.mma_async"), ("mma", "mma.sync")])
@pytest.mark.slow
def test_the_ptx_assembles_without_spills(strategy, instruction, name, tmp_path):
    (main,) = (
        each for each in kernel_of(with_strategy(PRODUCTS[name], strategy)).launches if instruction in each.source
    )
    ptx, report = assemble(main, tmp_path)
    assert instruction in ptx
    assert re.search(r"\b0 bytes spill stores", report)
    assert "Performance Loss" not in report


@pytest.mark.parametrize(
    ("units", "chosen", "reason"),
    [
        (("hopper", "mma"), "hopper", "also legal: mma"),
        (("mma",), "mma", "trial: hopper"),
        ((), "gpu_tiles", "hopper, mma"),
    ],
)
@pytest.mark.parametrize("name", ["constant weights", "s8 by s8"])
def test_a_device_falls_back_as_far_as_its_trial_says(name, units, chosen, reason):
    kernel = kernel_of(PRODUCTS[name], replace(NVIDIA, matrix_units=units))
    assert kernel.strategy == chosen
    assert reason in kernel.why


def test_f32_never_loses_precision_to_a_tensor_core():
    assert kernel_of(product(256, 256, 256)).strategy == "gpu_tiles"


def test_batches_of_tiny_matrices_are_not_padded_to_tiles():
    assert kernel_of(product(3, 3, 3, dtype="f16", batches=((1000,), (1000,)))).strategy == "row_sums"


def test_aligned_operands_need_no_launch_but_the_product():
    for name in ("as it lies", "both transposed", "slices as they lie"):
        assert len(kernel_of(PRODUCTS[name]).launches) == 1
    assert [launch.once for launch in kernel_of(PRODUCTS["constant weights"]).launches] == [True, False]


@pytest.mark.device
def test_a_device_without_the_strategy_skips_the_case():
    (case,) = aclrun.run(with_strategy(PRODUCTS["as it lies"], "HOPPER"), device="cpu").cases
    assert case.status == "skipped"
    assert "hopper" in case.message


@pytest.mark.parametrize("strategy", ["hopper", "row_dots", "hoper"])
@pytest.mark.device
def test_a_strategy_that_does_not_serve_the_product_is_refused(strategy):
    (case,) = aclrun.run(with_strategy(product(64, 64, 64), strategy)).cases
    assert (case.status, case.code) == ("invalid", "setting")


@pytest.mark.parametrize(
    ("given", "strategy", "objection"),
    [
        (product(8, 64, 64, adj_rhs=True), "row_dots", None),
        (product(9, 64, 64, adj_rhs=True), "row_dots", "up to 8 rows"),
        (product(8, 64, 64), "row_dots", "runs along K"),
        (product(8, 64, 64), "row_sums", None),
        (product(64, 8, 64), "row_sums", "runs along its other axis"),
        (convolution((1, 9, 9, 8), 16, 3, ("u8", "s8"), input_zero_point=255), "mma", None),
        (convolution((1, 9, 9, 8), 16, 3, ("u8", "s8"), input_zero_point=256), "mma", "zero point fits"),
    ],
)
def test_check_knows_which_strategies_serve_a_product(given, strategy, objection):
    result = check_case(single_case(with_strategy(given, strategy), Overrides())).result
    assert (result.status, result.code) == (("invalid", "setting") if objection else ("passed", None))
    assert not objection or objection in result.message


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
@pytest.mark.parametrize(("units", "gain"), [(("hopper",), 0), ((), 1)])
def test_the_reference_rounds_a_computed_operand_only_where_the_kernel_does(units, gain, dtype):
    tensors = {"a": tensor(16, 1, dtype=dtype.value), "b": tensor(1, 16, dtype=dtype.value)}
    large = 1 / dtype.unit_roundoff
    given = workload(tensors, op("add", "a", 0.75), op("add", "_", 0.1), op("matmul", "_", "b"))
    group = kernel_of(given, replace(NVIDIA, matrix_units=units)).group
    inputs = {each: np.full(each.shape, large if each.name == "a" else 1, dtype.numpy) for each in group.inputs}
    (value,) = evaluate_blocks(group, inputs, lambda _, results: results[group.stored[0]].value)
    assert np.all(np.rint(value) == large + gain)
