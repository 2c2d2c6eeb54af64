"""Programs for described devices: their limits, their buffers and their text. No device is needed."""

import math
import re

import pytest

from aclrun.generator.generate import generate
from aclrun.generator.strategies import candidates
from aclrun.planner.lowering import lower
from aclrun.targets import built_in
from tests.support import quantized
from tests.support.convolutions import convolution
from tests.support.devices import DESCRIBED, NVIDIA, STRATEGY_NAMES
from tests.support.products import forcing, product, strategies_for
from tests.support.running import op, plan_of, tensor, workload
from tests.support.simulated import WORKLOADS
from tests.support.sources import has_assembly

HALVES_BY_CODES = quantized.product("q4_0", 128, "mixed", lhs="f16")
HALF_WINDOWS = workload(
    {"x": tensor(1, 7, 11, 10, dtype="f16"), "w": tensor(3, 3, 10, dtype="f16")},
    op("depthwise_conv2d", "x", "w", precision="f16"),
)
DEVICES = [*DESCRIBED.values(), NVIDIA]
on_each_device = pytest.mark.parametrize("info", DEVICES, ids=lambda info: info.name)


def sources(given, info):
    return [launch.source for launch in generate(plan_of(given), info).launches]


def test_the_described_devices_reach_every_strategy():
    reached = {name for info in DEVICES for name in strategies_for(info)}
    others = [lower(plan_of(given).groups[-1]) for given in (*WORKLOADS, HALVES_BY_CODES, HALF_WINDOWS)]
    reached |= {
        found.name
        for info in (*DEVICES, built_in()["mali-g610"])
        for computation in others
        for found in candidates(computation, info)
    }
    assert reached == STRATEGY_NAMES


@on_each_device
@pytest.mark.parametrize("sizes", [(1, 1, 1), (1, 4096, 4096), (4099, 3, 517), (67, 131, 2053), (1024, 1024, 1024)])
@pytest.mark.parametrize("adj_rhs", [False, True])
def test_every_candidate_keeps_to_the_devices_limits(info, sizes, adj_rhs):
    plan = plan_of(product(*sizes, adj_rhs=adj_rhs, dtype="f16", after="gelu"))
    legal = candidates(lower(plan.groups[0]), info)
    assert legal
    for settings in legal[:: -(-len(legal) // 6)]:
        for launch in generate(plan, info, forcing(settings)).launches:
            assert math.prod(launch.local_size) <= info.max_work_group
            assert all(
                size > 0 and size % group == 0
                for size, group in zip(launch.global_size, launch.local_size, strict=True)
            )
            assert launch.requires <= info.capabilities
            assert "#define HAS_F16 1" not in launch.source
            assert info.inline_ptx or not has_assembly(launch.source)


@pytest.mark.parametrize("name", ["avx2", "avx512", "neon"])
def test_a_cpu_gets_vectors_of_its_own_width(name):
    info = DESCRIBED[name]
    for given in (product(256, 256, 256), workload({"x": tensor(4096)}, op("gelu", "x"))):
        assert f"float{info.vector_lanes} " in sources(given, info)[-1]


@on_each_device
@pytest.mark.parametrize("rows", [1, 300])
def test_names_and_descriptions_never_enter_the_source(info, rows):
    def named(x, w, y):
        ops = op("sigmoid", x), op("matmul", "_", w), op("exp", out=y)
        return workload({x: tensor(rows, 2048), w: tensor(2048, 300, const=True)}, *ops, description=y)

    assert sources(named("*/ zebra", 'é"\n#error', "{{ 7 }} float"), info) == sources(named("x", "w", "y"), info)


@on_each_device
@pytest.mark.parametrize(
    "given",
    [
        workload({"x": tensor(2**31 + 5, dtype="u8")}, op("add", "x", 1)),
        workload({"x": tensor(2**16, 1), "y": tensor(2**16)}, op("mul", "x", "y")),
        product(2**16, 2**16, 16),
        product(1, 2**16, 2**16),
        product(1, 2**16, 2**16, adj_rhs=True),
        product(64, 2**16, 2**16, const="b"),
    ],
    ids=["flat", "broadcast", "result", "rows", "columns", "constant"],
)
def test_huge_tensors_get_64_bit_indices(info, given):
    huge = [each for each in generate(plan_of(given), info).launches if max(t.size for t in each.arguments) >= 2**31]
    assert huge
    assert all(re.search(r"typedef\s+long\s+index;", launch.source) for launch in huge)


@pytest.mark.parametrize("name", ["avx2", "avx512"])
@pytest.mark.parametrize("width", [15, 32, 64, 96, 160])
def test_a_copy_of_few_channels_unrolls_few_vectors(name, width):
    """Some hundred gathered vectors take the compiler a minute."""
    program = generate(plan_of(convolution((1, width, width, 3), 16, 3, layout="nchw", pad=1)), built_in()[name])
    (copy,) = (each for each in program.launches if each.entry.endswith("_image"))
    assert 1 <= copy.source.count("finish(TENSORS") <= 8


def test_equal_layers_share_one_source():
    given = workload({"x": tensor(64, 64), "w": tensor(64, 64)}, op("matmul", "x", "x"), *[op("matmul", "_", "w")] * 2)
    _, second, third = generate(plan_of(given), DESCRIBED["gpu"]).kernels
    assert [launch.source for launch in second.launches] == [launch.source for launch in third.launches]


def test_a_constant_is_packed_once():
    launches = generate(plan_of(product(256, 256, 256, const="b")), DESCRIBED["avx2"]).launches
    assert [launch.once for launch in launches] == [True, False]


@pytest.mark.parametrize("name", ["avx2", "avx512", "neon"])
@pytest.mark.parametrize("k", [1, 2, 5, 64, 1024, 10**5])
@pytest.mark.parametrize("m", [12, 512])
def test_a_cpu_block_fits_a_thread_with_a_small_stack(name, m, k):
    for tile in candidates(lower(plan_of(product(m, 2**24 // k, k)).groups[0]), DESCRIBED[name]):
        sums = (tile.rows if tile.block_k >= k else tile.block_m) * tile.block_n
        operands = (tile.block_k | 1) * (tile.block_n + tile.rows)
        assert 4 * (sums + operands) <= 768 * 1024, tile
