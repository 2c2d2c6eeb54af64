"""Attention on a real GPU, which alone runs the inline PTX."""

import pytest

from aclrun.generator.strategies import candidates
from aclrun.planner.lowering import lower
from tests.support.attention import attention, cases, check, check_extremes, check_huge_scores
from tests.support.products import forcing
from tests.support.running import plan_of

pytestmark = pytest.mark.gpu
in_each_float = pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])


def legal(given, gpu):
    return candidates(lower(plan_of(given).groups[0]), gpu.info)


@in_each_float
@pytest.mark.parametrize("name", cases("f32"))
def test_each_path(gpu, name, dtype):
    given = cases(dtype)[name]
    check(given, gpu, legal(given, gpu)[0].name)


@pytest.mark.parametrize("depth", [8, 40, 80, 96, 160, 256, 320])
def test_each_depth(gpu, depth):
    given = attention(2, 4, 150, 333, depth, shared=2, causal=True, dtype="f16", scale=1)
    check(given, gpu, "mma_attention" if "mma" in gpu.info.matrix_units else "gpu_attention")


def test_every_block_size(gpu):
    given = attention(1, 2, 131, 263, 48, shared=1, causal=True, mask=(263,), dtype="f16", scale=1)
    for settings in {(each.name, each.block_rows, each.block_keys): each for each in legal(given, gpu)}.values():
        check(given, gpu, settings.name, choose=forcing(settings))


@in_each_float
@pytest.mark.parametrize("is_split", [False, True])
def test_masks_at_the_ends_of_the_range(gpu, dtype, is_split):
    check_extremes(gpu, dtype, is_split)


@in_each_float
def test_huge_scores_do_not_overflow(gpu, dtype):
    check_huge_scores(gpu, dtype)
