"""A kernel is charged only the part of each operand that it reads."""

import pytest

from aclrun.planner.traffic import moved_bytes
from tests.support.running import op, plan_of, tensor, verified, workload

LOOKUP = {"table": tensor(1000, 16), "ids": tensor(4, dtype="s32")}
MATRIX, IMAGE = {"x": tensor(10, 100)}, {"x": tensor(1, 8, 8, 2)}


@pytest.mark.parametrize(
    ("tensors", "ops", "read", "stored"),
    [
        (MATRIX | {"b": tensor(100)}, [op("add", "x", "b"), op("mul", "_", "x")], 1100, 1000),
        (LOOKUP, [op("gather", "table", "ids"), op("softmax")], 64 + 4, 64),
        (LOOKUP | {"ids": tensor(5000, dtype="s32")}, [op("gather", "table", "ids")], 16000 + 5000, 80000),
        (MATRIX, [op("transpose", "x"), op("slice", step=10, out="s"), op("sigmoid"), op("mul", "_", "s")], 100, 100),
        (MATRIX, [op("slice", "x", stop=2, out="a"), op("slice", "x", start=8), op("concat", "a", "_")], 400, 400),
        (MATRIX, [op("slice", "x", stop=1), op("pad", widths=[[1, 1], [0, 0]])], 100, 300),
        (MATRIX | {"w": tensor(100, 3)}, [op("slice", "x", start=-1), op("matmul", "_", "w")], 100 + 300, 3),
        (IMAGE | {"w": tensor(3, 1, 1, 2)}, [op("conv2d", "x", "w", stride=2)], 32 + 6, 48),
        (IMAGE | {"w": tensor(2, 2, 2)}, [op("depthwise_conv2d", "x", "w", stride=2, dilation=2)], 32 + 8, 18),
        (IMAGE, [op("pool2d", "x", size=3, stride=2, pad=1)], 128, 32),
        (IMAGE, [op("pool2d", "x", size=2, stride=4)], 32, 8),
        (IMAGE, [op("resize", "x", size=2, mode="nearest")], 8, 8),
        (IMAGE, [op("resize", "x", size=[2, 16])], 64, 64),
    ],
)
def test_the_elements_that_move(tensors, ops, read, stored):
    (group,) = plan_of(workload(tensors, *ops)).groups
    assert moved_bytes(group) == 4 * (read + stored)


def test_the_report_charges_a_gather_its_rows(device):
    (kernel,) = verified(workload(LOOKUP, op("gather", "table", "ids")), device).result.kernels
    assert kernel.bytes == 4 * (64 + 4 + 64)
