"""Exports with tensor-core kernels pass their self-test on a real card."""

import pytest

from tests.support.convolutions import convolution
from tests.support.exports import assert_passes, export
from tests.support.running import op, tensor, workload
from tests.support.sized import TENSOR_CORE_WORKLOADS
from tests.support.tensor_cores import PRODUCTS, with_strategy

pytestmark = pytest.mark.gpu

SHAPES = {"w1": (392, 1000), "b": (1000,), "w2": (1000, 264)}
TWO_LAYERS = workload(
    {"x": tensor(300, 392, dtype="f16")} | {n: tensor(*shape, dtype="f16", const=True) for n, shape in SHAPES.items()},
    *(op("matmul", "x", "w1"), op("add", "_", "b"), op("gelu"), op("matmul", "_", "w2")),
)


@pytest.mark.parametrize("is_attached", [True, False], ids=["attached", "described"])
@pytest.mark.parametrize("given", [TWO_LAYERS, PRODUCTS["s8 by s8"]], ids=["f16", "s8"])
@pytest.mark.parametrize(("strategy", "instruction"), [("hopper", "wgmma"), ("mma", "mma.sync")])
def test_tensor_cores_pass(gpu, strategy, instruction, given, is_attached, tmp_path):
    if strategy not in gpu.info.matrix_units:
        pytest.skip(f"this card lacks {strategy}")
    where = {"device": gpu} if is_attached else {"target": gpu.info}
    folder = export(with_strategy(given, strategy), tmp_path / "out", **where)
    assert instruction in (folder / "program.h").read_text()
    assert_passes(folder, gpu)


@pytest.mark.parametrize("is_attached", [True, False], ids=["attached", "described"])
@pytest.mark.parametrize("name", ["dense f16", "dense s8", "attention f16", "cached attention"])
def test_sizes_and_state_pass(gpu, name, is_attached, tmp_path):
    where = {"device": gpu} if is_attached else {"target": gpu.info}
    said = assert_passes(export(TENSOR_CORE_WORKLOADS[name], tmp_path / "out", **where), gpu)
    assert said.count("each kernel at") >= 3


def test_split_k_finds_its_counters_zeroed(gpu, tmp_path):
    if "hopper" not in gpu.info.matrix_units:
        pytest.skip("this card lacks hopper")
    folder = export(convolution((1, 7, 7, 512), 512, 3, "f16", pad=1), tmp_path / "out", device=gpu)
    assert "sum_parts" in (folder / "program.h").read_text()
    assert_passes(folder, gpu)
