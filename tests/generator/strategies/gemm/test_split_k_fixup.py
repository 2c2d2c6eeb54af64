"""Split-K within one wgmma launch."""

import pytest

from aclrun.generator.strategies.gemm.nvidia.hopper import Hopper
from aclrun.ir.tensor import Workspace
from tests.support.convolutions import convolution
from tests.support.hopper import (
    assert_assembles_cleanly,
    assert_passes_alone_and_as_a_step,
    dense,
    main_launch,
    program_with,
)
from tests.support.products import product
from tests.support.running import op, tensor
from tests.support.tensor_cores import byte_product

GIVEN = {
    "residual": (dense(333, 1100, 200, op("add", "_", "r"), r=tensor(333, 200, dtype="f16")), (128, 128, 2)),
    "few rows": (dense(5, 4096, 70, op("gelu"), dtype="bf16"), (64, 32, 16)),
    "batches": (product(70, 72, 1500, dtype="f16", adj_rhs=True, batches=((2, 1), (1, 3))), (64, 64, 4)),
    "large lhs": (dense(1100, 4096, 136), (192, 128, 3)),
    "constant": (product(70, 72, 1500, dtype="f16", const="ab"), (64, 96, 4)),
    "run-time rows": (dense("T", 1024, 96) | {"sizes": {"T": 700}, "sweep": {"T": [389]}}, (64, 96, 4)),
    "convolution": (convolution((9, 7, 7, 256), 136, 3, "f16", pad=1), (128, 128, 3)),
    "8 bits": (byte_product(300, 400, 2100, "u8", "s8", const=True, requantize=True, lhs_zero_point=9), (64, 256, 2)),
}


def with_tile(name):
    given, tile = GIVEN[name]
    return given, Hopper.filling_shared_memory(*tile)


@pytest.mark.parametrize("name", GIVEN)
def test_its_counters_have_a_buffer_that_nothing_else_uses(name):
    program = program_with(*with_tile(name))
    (counters,) = (each for each in program.launches[-1].arguments if isinstance(each, Workspace))
    assert [each for each, buffer in program.buffer_of.items() if buffer in program.workspaces] == [counters]
    assert not any(counters in step.uploads for step in program.setup)


@pytest.mark.parametrize("tile", [(64, 128, 8), (64, 32, 4)], ids=["too much for a warp", "more than the card holds"])
def test_otherwise_a_second_launch_adds_the_parts(tile):
    program = program_with(dense(64, 4096, 1280), Hopper.filling_shared_memory(*tile))
    assert len(program.launches_per_run) == 2
    assert not program.workspaces


@pytest.mark.parametrize("name", GIVEN)
@pytest.mark.slow
def test_the_ptx_assembles(name, tmp_path):
    assert_assembles_cleanly(main_launch(*with_tile(name)), tmp_path)


@pytest.mark.gpu
@pytest.mark.parametrize("name", GIVEN)
def test_alone_and_as_a_step(gpu, name):
    assert_passes_alone_and_as_a_step(gpu, *with_tile(name))
