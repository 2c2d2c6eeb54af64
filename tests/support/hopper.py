"""Runs the wgmma GEMM with a given tile."""

import pytest

from aclrun.case import run_case
from aclrun.core.launching import Launching
from aclrun.core.results import Status
from aclrun.generator.generate import default_choice, generate
from aclrun.ir.computation import Contraction

from .assembler import assemble
from .devices import NVIDIA
from .running import case_of, op, plan_of, tensor, workload


def dense(m, k, n, *after, dtype="f16", **more):
    tensors = {"x": tensor(m, k, dtype=dtype), "w": tensor(k, n, dtype=dtype, const=True)}
    return workload(tensors | more, op("matmul", "x", "w"), *after)


def choosing(tile):
    return lambda computation, info: tile if isinstance(computation, Contraction) else default_choice(computation, info)


def program_with(given, tile):
    return generate(plan_of(given), NVIDIA, choosing(tile))


def main_launch(given, tile):
    return next(each for each in program_with(given, tile).launches if "wgmma.mma_async" in each.source)


def assert_assembles_cleanly(launch, folder):
    """With its wgmmas asynchronous, and nothing on the stack."""
    _, report = assemble(launch, folder)
    assert "Performance Loss" not in report
    assert " 0 bytes stack frame" in report


def assert_passes_alone_and_as_a_step(gpu, given, tile):
    if "hopper" not in gpu.info.matrix_units:
        pytest.skip("this GPU has no hopper")
    # Steps that read its result, enough to be joined.
    is_bytes = any(each.get("dtype") in ("s8", "u8") for each in given["tensors"].values())
    tail = [op("cast", to="s32")] * is_bytes + [op("reduce", mode="max", axes=-1, keepdims=True)] * 4
    case = case_of(given | {"ops": [*given["ops"], *tail]})
    result = run_case(case, lambda: gpu, True, 3, choosing(tile), launching=Launching.PERSISTENT).result
    assert result.status is Status.PASSED, result.message
