"""Depthwise convolution and pooling, and views in a kernel of their own."""

import re

import pytest

from aclrun.generator.generate import generate
from aclrun.generator.problems import problem_name
from aclrun.generator.strategies.loop_nest import regular
from aclrun.planner.lowering import lower
from tests.support.assembler import assemble
from tests.support.devices import DESCRIBED, NVIDIA, changed, posing_as
from tests.support.products import forcing
from tests.support.running import op, plan_of, verified
from tests.support.windows import (
    IN_WORDS,
    VIEWS,
    WINDOWS,
    check_special_pixels,
    concat,
    depthwise,
    pool,
    settings_for,
    view,
)

CASES = WINDOWS | VIEWS
AVX2 = DESCRIBED["avx2"]


def launches(given, info):
    return generate(plan_of(given), info).launches


@pytest.mark.parametrize("name", CASES)
def test_on_the_cpu(device, name):
    verified(CASES[name], device)


@pytest.mark.parametrize("name", list(CASES)[::2])
def test_as_on_a_gpu(device, name):
    # A small one, for which these sizes are worth the large tiles.
    verified(CASES[name], changed(posing_as(device, "small_gpu"), compute_units=0))


@pytest.mark.parametrize("name", IN_WORDS)
def test_bytes_in_words(device, name):
    posing = changed(posing_as(device, "gpu"), integer_dot="bytes")
    settings = next(each for each in settings_for(IN_WORDS[name], posing.info) if each.in_words)
    verified(IN_WORDS[name], posing, choose=forcing(settings))


def test_nan_and_infinity(device):
    check_special_pixels(device)


@pytest.mark.parametrize("change", [{"weight_zero_point": 1}, {"input_zero_point": 256}, {"multiplier": 2}])
def test_words_are_only_for_plain_bytes(change):
    assert settings_for(depthwise((64, 56, 56, 32), dtype="u8"), NVIDIA)[0].in_words
    assert not any(each.in_words for each in settings_for(depthwise((64, 56, 56, 32), dtype="u8", **change), NVIDIA))


@pytest.mark.parametrize("info", [*DESCRIBED.values(), NVIDIA], ids=lambda info: info.name)
def test_every_candidate_keeps_to_the_devices_limits(info):
    for given in (WINDOWS["halves"], WINDOWS["nchw"], VIEWS["matrix"], VIEWS["ragged_concat"]):
        for settings in settings_for(given, info):
            for launch in generate(plan_of(given), info, forcing(settings)).launches:
                assert launch.local_size[0] <= info.max_work_group


@pytest.mark.parametrize("dtype", ["f16", "s8"])
def test_nvidias_tiles_stay_in_registers(dtype, tmp_path):
    _, report = assemble(launches(depthwise((64, 56, 56, 144), dtype=dtype, pad=1), NVIDIA)[-1], tmp_path)
    assert " 0 bytes spill stores" in report


def test_a_large_window_is_a_loop():
    small, large = (launches(pool((1, 600, 600, 8), size=size), AVX2)[0].source for size in (5, 500))
    assert len(large) < len(small)


@pytest.mark.parametrize(("before", "stride", "count"), [("relu", 1, 1), ("sigmoid", 1, 2), ("sigmoid", 3, 1)])
def test_a_costly_prologue_is_computed_once(before, stride, count):
    assert len(launches(depthwise((1, 9, 9, 8), before=before, stride=stride), AVX2)) == count


@pytest.mark.parametrize(
    ("channels", "layout", "along_x"), [(32, "nhwc", False), (3, "nhwc", True), (32, "nchw", True)]
)
def test_lanes_follow_the_layout(channels, layout, along_x):
    assert settings_for(pool((1, 64, 64, channels), layout=layout, size=3), AVX2)[0].along_x is along_x


@pytest.mark.parametrize(
    ("given", "sizes"),
    [
        (view((2, 3, 4, 5), op("relu")), [120]),
        (view((2, 3, 4, 5), op("transpose", perm=[0, 2, 3, 1])), [2, 20, 3]),
        (view((2, 3, 4, 5), op("pad", widths=[[0, 0], [1, 0], [0, 0], [0, 0]])), [2, 80]),
        (view((1, 7, 4, 5), op("resize", size=[8, 10], mode="nearest"), layout="nchw"), [28, 2, 5, 2]),
    ],
)
def test_axes_are_cut_only_where_an_index_jumps(given, sizes):
    assert [var.size for var in regular(lower(plan_of(given).groups[0])).coordinates] == sizes


def test_borders_between_vectors_need_no_single_lanes():
    assert not re.search(r"t\d\[", launches(concat(9, 16, 32, 8), NVIDIA)[0].source)


def test_a_cpu_has_no_interior_path_where_every_tile_is_at_an_edge():
    narrow, wide = (launches(depthwise((1, 9, width, 8), pad=1), AVX2)[0].source for width in (7, 28))
    assert "tile_of_pixels" in wide
    assert "tile_of_pixels" not in narrow


def test_a_transpose_has_its_own_strategy_and_records():
    turned, plain = (view((64, 64), op(name)) for name in ("transpose", "neg"))
    assert [settings_for(given, AVX2)[0].name for given in (turned, plain)] == ["transposing", "elementwise"]
    assert len({problem_name(lower(plan_of(given).groups[0])) for given in (turned, plain)}) == 2


def test_only_a_long_ragged_concat_stays_a_call_in_an_unrolled_loop(device):
    def before_softmax(*widths):
        given = concat(9, *widths)
        return given | {"ops": [*given["ops"], op("softmax")]}

    def has_a_call(given):
        return any("noinline" in launch.source for launch in generate(plan_of(given), DESCRIBED["avx2"]).launches)

    ragged = [3, 5] * 30
    assert has_a_call(before_softmax(*ragged))
    assert not any(map(has_a_call, [before_softmax(3, 5), before_softmax(*[64] * 60), concat(9, *ragged)]))
    verified(before_softmax(*ragged), device)
