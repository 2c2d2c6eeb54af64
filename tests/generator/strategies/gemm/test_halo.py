"""A wgmma convolution whose stages hold a halo, so that the taps down a window share one copy of the image."""

import re

import numpy as np
import pytest

from aclrun.generator.generate import generate
from aclrun.generator.strategies import candidates
from aclrun.generator.strategies.gemm.nvidia.hopper import Hopper
from aclrun.generator.strategies.gemm.nvidia.implicit_gemm import ImplicitGemm
from aclrun.planner.lowering import lower
from tests.support.convolutions import convolution
from tests.support.devices import NVIDIA
from tests.support.hopper import assert_assembles_cleanly, assert_passes_alone_and_as_a_step, main_launch
from tests.support.running import op, plan_of, tensor, verified, workload

GIVEN = {
    "deep": (convolution((19, 7, 7, 256), 136, 3, "f16", pad=1), (128, 64)),
    "split-K": (convolution((9, 7, 7, 256), 136, 3, "bf16", pad=1), (128, 128, 2)),
    "many blocks": (convolution((9, 45, 47, 264), 72, 3, "f16", pad=1), (256, 64)),
    "resident": (convolution((1, 30, 9, 64), 24, (2, 1), "f16"), (64, 32, 1, 2)),
    "groups, dilated": (convolution((2, 19, 12, 48), 18, 3, "f16", groups=3, dilation=[3, 2], pad="same"), (64, 32)),
    "strided across": (convolution((3, 13, 21, 64), 40, (5, 3), "f16", stride=[1, 2], pad=[3, 1, 0, 1]), (256, 32)),
    "joined taps": (convolution((2, 20, 21, 16), 16, 3, "f16", pad=1), (128, 64)),
    "8 bits": (convolution((2, 14, 14, 128), 72, 3, ("u8", "s8"), pad=1, input_zero_point=9), (128, 96)),
}


def frames(sizes):
    tensors = {"x": tensor("B", "T", 28, 28, 128, dtype="f16"), "w": tensor(128, 3, 3, 128, dtype="f16", const=True)}
    ops = op("reshape", "x", shape=[-1, 28, 28, 128]), op("conv2d", "_", "w", pad=1)
    return workload(tensors, *ops) | {"sizes": sizes}


def problem_of(given):
    return lower(plan_of(given).groups[0])


def with_tile(name):
    given, tile = GIVEN[name]
    return given, Hopper.filling_shared_memory(*tile, boxes=ImplicitGemm.of(problem_of(given)).with_halo(tile[0]))


def halo_tiles(given):
    return [each for each in candidates(problem_of(given), NVIDIA) if isinstance(each, Hopper) and each.halo]


@pytest.mark.parametrize("name", GIVEN)
def test_each_tap_starts_at_a_whole_group_of_the_swizzle(name):
    given, tile = with_tile(name)
    assert tile in halo_tiles(given)
    for each in halo_tiles(given):
        assert each.halo % (8 * (each.taps - 1)) == 0


def assert_the_box_is_the_tiles(source):
    of_lhs = source.split("void describe_lhs")[1].split("void copy_lhs")[0]
    spans, strides = (
        np.array(re.findall(rf'"{field}", "\d, (\d+)"', of_lhs), int) for field in ("box_dim", "element_stride")
    )
    columns, images, rows = (spans // strides)[-3:]
    tap_rows = int(re.search(r"#define TAP_ROWS (\d+)", source)[1])
    room = int(re.search(r"#define RHS.*\+ \((\d+) \+", source)[1])
    assert tap_rows % (images * columns) == 0
    assert room // 2 < rows * images * columns <= room


@pytest.mark.parametrize("name", GIVEN)
def test_the_box_of_pixels_fits_its_stage(name):
    assert_the_box_is_the_tiles(main_launch(*with_tile(name)).source)


@pytest.mark.parametrize("sizes", [{"B": 4, "T": 5}, {"B": 3, "T": 50}], ids=str)
def test_a_tile_chosen_for_fewer_images_keeps_its_box(sizes):
    sources = [each.source for each in generate(plan_of(frames(sizes)), NVIDIA).launches]
    with_halo = [each for each in sources if re.search("#define TAP_ROWS [1-9]", each)]
    assert with_halo
    for source in with_halo:
        assert_the_box_is_the_tiles(source)


def test_no_tile_takes_the_last_kibibyte_of_shared_memory():
    """Three stages of 128x224 would fill 227 KiB exactly, which the driver refuses."""
    tiles = halo_tiles(convolution((5, 23, 22, 130), 55, (2, 3), ("u8", "s8"), pad=[0, 2, 2, 0]))
    assert 220 * 1024 < max(each.shared_bytes for each in tiles) < 227 * 1024


@pytest.mark.parametrize("more", [{"taps": 3, "stride": 2}, {"taps": (1, 3)}, {"taps": 3, "dilation": 5}], ids=str)
def test_windows_that_share_few_rows_get_none(more):
    assert not halo_tiles(convolution((4, 14, 14, 64), 64, dtype="f16", **more))


def test_a_deep_convolution_of_small_images_takes_it():
    (kernel,) = generate(plan_of(convolution((32, 7, 7, 512), 512, 3, "f16", pad=1)), NVIDIA).kernels
    assert kernel.settings["taps"] == 3


@pytest.mark.parametrize("name", GIVEN)
@pytest.mark.slow
def test_the_ptx_assembles(name, tmp_path):
    assert_assembles_cleanly(main_launch(*with_tile(name)), tmp_path)


@pytest.mark.gpu
@pytest.mark.parametrize("name", GIVEN)
def test_alone_and_as_a_step(gpu, name):
    assert_passes_alone_and_as_a_step(gpu, *with_tile(name))


@pytest.mark.gpu
def test_a_product_of_run_time_sizes(gpu):
    verified(frames({"B": 4, "T": 5}) | {"sweep": {"B": [2], "T": [2]}}, gpu)
