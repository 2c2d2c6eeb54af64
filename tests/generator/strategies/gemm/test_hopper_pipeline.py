"""What overlaps in the wgmma GEMM: work-groups that share an SM, an epilogue's loads, and its deferred part."""

import itertools
import re

import pytest

from aclrun.generator.strategies.gemm.nvidia.epilogue import Deferred
from aclrun.generator.strategies.gemm.nvidia.hopper import Hopper
from aclrun.generator.strategies.gemm.nvidia.tensor_cores import band
from tests.support.convolutions import convolution
from tests.support.hopper import assert_assembles_cleanly, assert_passes_alone_and_as_a_step, dense, main_launch
from tests.support.running import op, tensor
from tests.support.tensor_cores import byte_product

# An odd number of blocks along both axes, and more of them than a card has SMs.
M, N = 128 * 70 + 9, 128 * 4 + 72
GIVEN = {
    "residual": dense(M, 200, N, op("add", "_", "r"), op("relu"), r=tensor(M, N, dtype="f16")),
    "f32 residual": dense(M, 64, N, op("cast", to="f32"), op("add", "_", "r"), r=tensor(M, N)),
    "large lhs": dense(M, 520, 136),
    "heads": dense(
        3 * 197, 520, 320, op("reshape", shape=[3, 197, 5, 64]), op("transpose", perm=[0, 2, 1, 3]), dtype="bf16"
    ),
    "run-time rows": dense("T", 136, N, op("gelu")) | {"sizes": {"T": 700}, "sweep": {"T": [389]}},
    "convolution": convolution((5, 13, 15, 72), 136, 3, "f16", pad=1),
    "8 bits": byte_product(300, 400, 512, "s8", "s8", const=True, requantize=True),
}
TILES = {
    "resident": Hopper.filling_shared_memory(128, 128, resident=2),
    "moved registers": Hopper.filling_shared_memory(192, 192),
}
# With a main loop long enough to hide an epilogue.
BIAS = tensor(N, dtype="f16", const=True)
LONG = {
    "gelu": (dense(M, 776, N, op("add", "_", "b"), op("gelu", approximate=True), b=BIAS), (128, 256)),
    "residual": (dense(M, 776, N, op("add", "_", "r"), r=tensor(M, N, dtype="f16")), (192, 192)),
    "f32 results": (dense(M, 776, N - 2, op("cast", to="f32"), dtype="bf16"), (192, 128)),
    "run-time rows": (dense("T", 776, N, op("relu")) | {"sizes": {"T": M}, "sweep": {"T": [M - 700]}}, (128, 224)),
    "convolution": (convolution((9, 45, 47, 72), 136, 3, "f16", pad=1), (256, 64)),
    "8 bits": (byte_product(M, 640, 1552, "u8", "s8", const=True, requantize=True, lhs_zero_point=9), (128, 256)),
}


@pytest.mark.parametrize("name", GIVEN)
def test_a_residual_and_a_bias_are_fetched_ahead(name):
    source = main_launch(GIVEN[name], TILES["resident"]).source
    assert ("prefetch.global.L2" in source) == ("residual" in name)
    assert ("cp.async.ca" in source) == (name == "convolution")


def test_a_row_that_does_not_span_the_results_is_not_fetched_ahead():
    """That copy has no bounds, and could fault."""
    after = op("concat", "b", "c", axis=0, out="row"), op("matmul", "x", "w"), op("add", "_", "row")
    given = dense(300, 64, 256, b=tensor(8, dtype="f16"), c=tensor(248, dtype="f16"))
    assert "cp.async.ca" not in main_launch(given | {"ops": list(after)}, TILES["resident"]).source


def test_no_fence_follows_a_prefetch_of_a_descriptor():
    source = main_launch(GIVEN["residual"], TILES["resident"]).source
    assert re.findall(r"tensormap::generic.acquire|prefetch.tensormap", source) == [
        *["tensormap::generic.acquire"] * 2,
        *["prefetch.tensormap"] * 2,
    ]


@pytest.mark.parametrize("name", GIVEN)
def test_only_a_large_lhs_is_read_backwards(name):
    assert ("BLOCKS - 1 - number" in main_launch(GIVEN[name], TILES["resident"]).source) == (name == "large lhs")


@pytest.mark.parametrize(
    ("sizes", "streams"),
    [((2048, 4096, 11008), True), ((2048, 4096, 1024), False), ((8192, 8192, 8192), False), ((16, 4096, 4096), False)],
)
def test_large_weights_leave_the_cache_to_a_band_that_fits_it(sizes, streams):
    assert ("evict_first" in main_launch(dense(*sizes), Hopper.filling_shared_memory(128, 256)).source) == streams


@pytest.mark.parametrize(("blocks", "rows", "expected"), [(1, 64, 1), (11, 192, 11), (33, 192, 11), (33, 128, 17)])
def test_no_band_is_a_small_remainder(blocks, rows, expected):
    assert band(blocks, rows) == expected


@pytest.mark.parametrize("warpgroups", [2, 3, 4])
@pytest.mark.parametrize("lanes", [2, 8, 16])
def test_every_deferred_slice_has_a_step_of_its_own(warpgroups, lanes):
    plans = {steps: Deferred.fitting(256, lanes, warpgroups, 104, steps) for steps in range(1, 70)}
    assert not plans[11].columns
    assert plans[64].columns >= 64
    for steps, plan in plans.items():
        turns = [at * plan.spacing + own * plan.skew for at in range(plan.slices) for own in range(warpgroups)]
        assert len(set(turns)) == len(turns)
        assert all(turn < steps for turn in turns)
        assert plan.columns % (4 * lanes) == 0


@pytest.mark.parametrize("lanes", [2, 4, 8, 16])
def test_deferred_columns_lie_in_the_block_and_fit_the_spare_registers(lanes):
    for block_n, spare in itertools.product(range(32, 257, 32), range(32, 140)):
        columns = Deferred.fitting(block_n, lanes, 4, spare, 64).columns
        assert 0 <= columns <= min(block_n, 2 * spare)


@pytest.mark.parametrize("tile", TILES)
@pytest.mark.slow
def test_the_ptx_assembles(tile, tmp_path):
    assert_assembles_cleanly(main_launch(GIVEN["residual"], TILES[tile]), tmp_path)
    assert ("\n.minnctapersm 2" in (tmp_path / "kernel.ptx").read_text()) == (tile == "resident")


@pytest.mark.parametrize("name", LONG)
@pytest.mark.slow
def test_a_deferred_epilogue_leaves_the_wgmmas_asynchronous(name, tmp_path):
    given, block = LONG[name]
    launch = main_launch(given, Hopper.filling_shared_memory(*block))
    assert_assembles_cleanly(launch, tmp_path)
    assert "held[at] =" in launch.source


@pytest.mark.gpu
@pytest.mark.parametrize("name", GIVEN)
@pytest.mark.parametrize("tile", TILES)
def test_alone_and_as_a_step(gpu, name, tile):
    assert_passes_alone_and_as_a_step(gpu, GIVEN[name], TILES[tile])


@pytest.mark.gpu
@pytest.mark.parametrize("name", LONG)
def test_a_deferred_epilogue(gpu, name):
    given, block = LONG[name]
    assert_passes_alone_and_as_a_step(gpu, given, Hopper.filling_shared_memory(*block))


@pytest.mark.gpu
def test_bytes_too_wide_to_be_deferred(gpu):
    given = convolution((40, 28, 28, 256), 256, 3, ("s8", "s8"), pad=1)
    given["ops"].append(op("requantize", to="s8", scale=3e-4))
    assert_passes_alone_and_as_a_step(gpu, given, Hopper.filling_shared_memory(256, 128))
