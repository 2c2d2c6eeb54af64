"""No legal setting declares more local memory than its device has, by the compiler's count and not the strategy's."""

from dataclasses import replace
from itertools import groupby

import pytest

from aclrun.generator.generate import generate
from aclrun.generator.strategies import candidates
from aclrun.planner.lowering import lower
from tests.support.attention import attention
from tests.support.devices import DESCRIBED, NVIDIA
from tests.support.local_memory import declared_bytes
from tests.support.products import forcing, product
from tests.support.rows import reduction, softmax
from tests.support.running import plan_of

WORKLOADS = {
    "gemm": product(1024, 1024, 1024, dtype="f16"),
    "row_dots": product(4, 4096, 4096, adj_rhs=True),
    "row_sums": product(4, 4096, 4096),
    "attention": attention(1, 2, 2048, 2048, 128, dtype="f16"),
    "along_rows": softmax(3, 100_003),
    "across_rows": reduction("max", 4099, 4096, axes=0),
}
# The second has large work-groups and the least memory that a description may state, so that only this limit binds.
DEVICES = [NVIDIA, replace(DESCRIBED["gpu"], name="cramped", local_bytes=1024), DESCRIBED["small_gpu"]]
PER_STRATEGY = 4


def test_arrays_are_counted_with_their_vectors_and_alignment():
    body = "__local char a[3]; __local float4 b[5][2]; __local int c; a[*x] = b[*x][1].x = c = 1;"
    assert declared_bytes(f"__kernel void k(__global int *x) {{ {body} }}") == 16 + 160 + 4


@pytest.mark.slow
@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.parametrize("info", DEVICES, ids=lambda info: info.name)
def test_kernels_fit(info, name):
    plan = plan_of(WORKLOADS[name])
    legal = sorted(candidates(lower(plan.groups[0]), info), key=lambda settings: settings.name)
    declared = {}
    for _, group in groupby(legal, lambda settings: settings.name):
        alike = list(group)
        for settings in alike[:: -(-len(alike) // PER_STRATEGY)]:
            sources = [launch.source for launch in generate(plan, info, forcing(settings)).launches]
            declared[repr(settings)] = max((declared_bytes(each) for each in sources if "__local" in each), default=0)
    assert 0 < max(declared.values()) <= info.local_bytes, declared
