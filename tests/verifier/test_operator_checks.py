"""Kernels for rows and images get the whole check: the verdict, the retry, the diagnosis and known answers."""

import numpy as np
import pytest

from aclrun.core.results import Status
from tests.support.running import op, run, tensor, workload

# One work item for each row of an nchw image, whose pixels are pooled in pairs.
POOLING = """
__kernel void run(__global const float *x, __global float *y) {
  const int row = get_global_id(0);
  for (int at = 0; at < 6; at++) y[row * 6 + at] = (x[row * 6 + at] + (at < 5 ? x[row * 6 + at + 1] : 0)) / DIVISOR;
}"""
SUM = """
__kernel void run(__global const float *x, __global float *y) {
  float sum = 0;
  for (int at = 0; at < 1024; at++) sum += x[get_global_id(0) * 1024 + at];
  y[get_global_id(0)] = sum;
}"""


def pooled(device, divisor):
    kernel = {"source": POOLING.replace("DIVISOR", divisor), "entry": "run", "args": ["big", "y"], "global": 3 * 4}
    ops = op("resize", "x", size=[4, 6], out="big"), op("pool2d", mode="avg", size=[1, 2], pad=[0, 0, 0, 1], out="y")
    return run(workload({"x": tensor(1, 3, 2, 3, layout="nchw")}, *ops, kernel=kernel), device).result


def test_an_nchw_intermediate_is_passed_as_declared(device):
    assert pooled(device, "(at < 5 ? 2 : 1)").status is Status.PASSED


def test_a_wrong_divisor_is_placed_and_explained(device):
    result = pooled(device, "2")
    assert "only the last column; 0.5 times the expected value" in result.message
    assert result.error_map.shape == (1, 3, 4, 6)


def test_a_reduction_of_ordered_data_passes_once_shuffled(device):
    kernel = {"source": SUM, "entry": "run", "args": ["x", "y"], "global": 3}
    steps = np.tile(np.repeat(np.float32([1 + 2**-16 - 2**-23, -1]), 512), (3, 1))
    given = workload({"x": tensor(3, 1024)}, op("reduce", "x", axes=1, out="y"), kernel=kernel)
    result = run(given, device, data={"x": steps}).result
    assert (result.status, "shuffled" in result.warnings[0]) == (Status.PASSED, True)


@pytest.mark.parametrize(("last", "status"), [(0.5, Status.PASSED), (0.50002, Status.FAILED)])
def test_a_known_answer_is_checked_behind_several_kernels_and_views(device, last, status):
    tensors = {"x": tensor(1, 2, 1, 3, layout="nchw", values=[0, 1, 0, 1, 0, 1])}
    ops = op("pool2d", "x", size=[1, 2]), op("softmax", axis=1, out="p"), op("reshape", shape=[-1], out="y")
    given = workload(tensors, *ops, outputs=["p", "y"], expect={"values": {"y": [0.5, 0.5, 0.5, last]}})
    assert run(given, device).result.status is status
