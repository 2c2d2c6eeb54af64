"""Any strategy can be asked for by name."""

import pytest

import aclrun
from aclrun.generator.generate import check_settings, generate
from aclrun.generator.problems import problem_name
from aclrun.planner.lowering import lower
from aclrun.targets import built_in
from tests.support import quantized
from tests.support.attention import attention
from tests.support.convolutions import convolution
from tests.support.devices import STRATEGY_NAMES, posing_as
from tests.support.products import product
from tests.support.rows import softmax
from tests.support.running import op, plan_of, tensor, verified, workload

TURNED = workload({"x": tensor(40, 33)}, op("transpose", "x", perm=[1, 0]))
HALVES = product(2, 128, 128, dtype="f16")
UNUSUAL = {
    "elementwise": (TURNED, "avx2"),
    "across_rows": (softmax(5, 1001), "avx2"),
    "along_rows": (softmax(3, 50, 19, axis=1), "gpu"),
    "cpu_groups": (convolution((1, 6, 9, 5), 16, 3, after=None, pad=1), "avx2"),
    "gpu_attention": (attention(1, 2, 9, 17, 8), "avx2"),
}
"""Where they are not the first choice, or no choice at all."""
SERVED = UNUSUAL | {
    "transposing": (TURNED, "gpu"),
    "windows": (workload({"x": tensor(1, 9, 9, 8)}, op("pool2d", "x", size=3)), "gpu"),
    "f16_windows": (convolution((1, 9, 9, 8), 8, 3, "f16", groups=8, after=None, precision="mixed"), "mali-g52"),
    "cpu_attention": (attention(1, 2, 9, 17, 8), "neon"),
    "hopper_attention": (attention(1, 2, 9, 17, 8, dtype="f16"), "h100"),
    "mma_attention": (attention(1, 2, 9, 17, 8, dtype="f16"), "a100"),
    **dict.fromkeys(("hopper", "mma", "gpu_tiles", "row_sums", "portable_tile"), (HALVES, "h100")),
    "row_dots": (product(2, 128, 128, adj_rhs=True), "gpu"),
    "cpu_blocks": (HALVES, "avx2"),
    "panel_dots": (quantized.product("q4_0", 20), "avx2"),
    "mobile_tiles": (HALVES, "gpu"),
    "panel_tiles": (quantized.product("q4_0", 20), "mobile"),
    "sub_group_rows": (softmax(5, 9), "mali-g52"),
    "sub_group_attention": (attention(1, 2, 9, 17, 8), "mali-g610"),
    "panel_mma": (quantized.product("q4_0", 1, "s8"), "a100"),
    "panel_wgmma": (quantized.product("q4_0", 2, "s8", lhs="f16"), "h100"),
}


def asking(given, strategy):
    return given | {"ops": [*given["ops"][:-1], given["ops"][-1] | {"settings": {"strategy": strategy}}]}


@pytest.mark.parametrize("name", sorted(STRATEGY_NAMES))
def test_each_can_be_forced(name):
    given, target = SERVED[name]
    plan = plan_of(asking(given, name.upper()))
    assert [kernel.strategy for kernel in generate(plan, built_in()[target]).kernels] == [name]
    assert problem_name(lower(plan.groups[0])).endswith(f", on {name}")


@pytest.mark.parametrize("name", UNUSUAL)
def test_one_that_would_not_be_chosen_is_still_right(device, name):
    given, target = UNUSUAL[name]
    assert verified(asking(given, name), posing_as(device, target)).result.kernels[0].strategy == name


@pytest.mark.parametrize(
    ("given", "name", "cause"),
    [
        (HALVES, "hoper", "did you mean 'hopper'"),
        (
            HALVES,
            "windows",
            "windows is for depthwise_conv2d and pooling .*, and this operator's kernel takes .*gpu_tiles",
        ),
        (attention(1, 1, 4, 4, 8), "mma_attention", "takes f16 or bf16 operands"),
        (workload({"x": tensor(4)}, op("relu", "x")), "transposing", "reads along one long axis"),
        (product(9, 9, 9, after="gelu"), "elementwise", "is for elementwise kernels"),
        (softmax(4, 4), "", "no strategy is called ''"),
    ],
)
def test_one_that_cannot_serve_is_refused_without_a_device(given, name, cause):
    given = asking(given, name)
    with pytest.raises(aclrun.WorkloadError, match=cause) as caught:
        check_settings(plan_of(given).groups[0])
    assert caught.value.code == "setting"


def test_two_operators_of_one_kernel_must_agree():
    given = asking(softmax(4, 40), "along_rows")
    given["ops"].append(op("neg", settings={"strategy": "across_rows"}))
    with pytest.raises(aclrun.WorkloadError, match="another operator of the same kernel asks for along_rows"):
        check_settings(plan_of(given).groups[0])


def test_an_epilogue_can_ask_for_the_portable_tile():
    plan = plan_of(asking(product(9, 9, 9, after="gelu"), "portable_tile"))
    assert [kernel.strategy for kernel in generate(plan, built_in()["avx2"]).kernels] == ["portable_tile"]


def test_an_epilogue_cannot_ask_for_another_strategy_than_a_tile_does():
    given = asking(product(9, 9, 9, after="gelu"), "gpu_tiles")
    given["ops"][0]["settings"] = {"m0": 2}
    with pytest.raises(aclrun.WorkloadError, match="a tile or an image is for portable_tile"):
        check_settings(plan_of(given).groups[0])


def test_a_depthwise_conv2d_can_ask_for_its_usual_strategy():
    given = workload({"x": tensor(1, 8, 8, 8), "w": tensor(8, 3, 3, 1)}, op("conv2d", "x", "w", groups=8))
    program = generate(plan_of(asking(given, "windows")), built_in()["gpu"])
    assert [kernel.strategy for kernel in program.kernels] == ["windows"]


def test_a_sketch_knows_the_strategies():
    sketch = aclrun.Sketch()
    x = sketch.tensor("x", shape=(8, 8))
    assert sketch.is_supported_op("matmul", x, x, settings={"strategy": "gpu_tiles"})
    assert "takes f16" in sketch.is_supported_op("matmul", x, x, settings={"strategy": "hopper"}).reason
