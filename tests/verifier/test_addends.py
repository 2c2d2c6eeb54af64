"""A workload's own kernel may start a sum from what is added to it, and gains no other freedom by that."""

from dataclasses import replace

import numpy as np
import pytest

from aclrun.core.results import Status
from aclrun.planner.groups import Group
from aclrun.suite.collection import single_case
from aclrun.verifier.comparison import compare_group
from aclrun.workload.cases import Overrides
from tests.support.running import op, plan_of, run, tensor, workload

M, N, K = 64, 64, 16
F32 = np.float32
SMALL = {"normal": [0, 0.02]}
TENSORS = {"a": tensor(M, K), "w": tensor(K, N, **SMALL), "bias": tensor(N), "c": tensor(M, N)}
PRODUCT = op("matmul", "a", "w", out="p")
DENSE = """
__kernel void run(__global const float *a, __global const float *w, __global const float *bias, __global float *y,
                  int terms, float gain) {
  const int m = get_global_id(1), n = get_global_id(0);
  float sum = bias[n] * gain;
  for (int k = 0; k < terms; k++) sum += a[m * 16 + k] * w[k * 64 + n];
  y[m * 64 + n] = sum;
}"""


@pytest.mark.parametrize(
    ("terms", "gain", "status"), [(K, 1, Status.PASSED), (K - 1, 1, Status.FAILED), (K, 1 + 2**-18, Status.FAILED)]
)
def test_a_kernel_that_starts_from_the_bias(device, terms, gain, status):
    arguments = ["a", "w", "bias", "out", {"s32": terms}, {"f32": gain}]
    kernel = {"source": DENSE, "entry": "run", "args": arguments, "global": [N, M]}
    result = run(workload(TENSORS, PRODUCT, op("add", "_", "bias"), kernel=kernel), device).result
    assert (result.status, result.warnings) == (status, ())


def onto(start, a, w):
    for k in range(len(w)):
        start = start + a[..., k, None] * w[k]
    return start


FORMS = {
    "bias": ([PRODUCT, op("add", "bias", "p")], lambda a, w, bias, **_: onto(bias, a, w)),
    "bias and residual": (
        [PRODUCT, op("add", "_", "bias"), op("add", "_", "c")],
        lambda a, w, bias, c: onto(bias + c, a, w),
    ),
    "subtracted": ([PRODUCT, op("sub", "c", "p")], lambda a, w, c, **_: onto(c, -a, w)),
    "a number": ([PRODUCT, op("add", "_", 3)], lambda a, w, **_: onto(F32(3), a, w)),
    "alpha and beta": (
        [PRODUCT, op("mul", "_", 0.5, out="scaled"), op("mul", "c", 3), op("add", "scaled", "_")],
        lambda a, w, c, **_: onto(c * 3, a / 2, w),
    ),
    "after a view": (
        [PRODUCT, op("transpose"), op("add", "_", "c")],
        lambda a, w, c, **_: onto(c.T, a, w).T,
    ),
    "another product": (
        [
            PRODUCT,
            op("slice", "c", axis=1, stop=1, out="u"),
            op("transpose"),
            op("matmul", "u", "_"),
            op("add", "p", "_"),
        ],
        lambda a, w, c, **_: onto(c[:, :1] * c[:, 0], a, w),
    ),
    "a convolution": (
        [
            *(op("reshape", "a", shape=[1, 1, M, -1], out="x"), op("transpose", "w")),
            *(op("reshape", shape=[N, 1, 1, -1]), op("conv2d", "x", "_"), op("add", "_", "c")),
        ],
        lambda a, w, c, **_: onto(c, a, w)[None, None],
    ),
    "a reduction": (
        [op("reduce", "w", axes=0), op("add", "_", "c")],
        lambda w, c, **_: onto(c, np.ones((M, len(w)), F32), w),
    ),
}


def wrong(ops, kernel, **freedom):
    given = workload(TENSORS | {"a": tensor(M, 256), "w": tensor(256, N, normal=[0, 1e-5])}, *ops)
    graph = plan_of(given).graph
    group = replace(Group(graph.nodes, tuple(graph.outputs.values())), **freedom)
    data = {name: each.data() for name, each in single_case(given, Overrides()).inputs.items()}
    arrays = {each: data[each.name] for each in group.inputs}
    return compare_group(group, arrays | {group.stored[0]: kernel(**data)}, None).wrong


@pytest.mark.parametrize("name", FORMS)
def test_only_a_kernel_that_may_start_from_an_addend_gets_its_bound(name):
    assert not wrong(*FORMS[name], starts_from_addends=True)
    assert wrong(*FORMS[name])


def test_what_is_added_after_an_activation_is_no_addend():
    def kernel(a, w, c, **_):
        return np.maximum(onto(c, a, w), c)

    assert wrong([PRODUCT, op("relu"), op("add", "_", "c")], kernel, starts_from_addends=True)
