"""Released workloads and saved fuzz cases keep their meaning."""

import numpy as np
import pytest

import aclrun
from aclrun.fuzz.trials import Variant, read_trials
from aclrun.generator.generate import generate
from aclrun.planner.fusion import make_plan
from aclrun.planner.graph import build_graph
from aclrun.suite.collection import every_entry
from aclrun.targets.descriptions import read_description
from aclrun.verifier.answers import known_answers
from aclrun.verifier.reference import end_to_end
from aclrun.workload.cases import Overrides
from tests.released.samples import V1
from tests.support.devices import for_cpu_kernels


def cases(name):
    return [entry.case() for entry in every_entry(V1 / "workloads" / f"{name}.yaml", Overrides())]


@pytest.mark.parametrize(("name", "number"), [("operators", 0), ("keys", 0), ("own_kernel", 0), ("own_kernel", 1)])
def test_the_reference_gives_the_released_results(name, number):
    case = cases(name)[number]
    graph = build_graph(case)
    answers = known_answers(case, graph.outputs)
    assert set(answers) == set(graph.outputs.values())
    values = end_to_end(graph, {each.tensor: each.data() for each in case.inputs.values()})
    for label, tensor in graph.outputs.items():
        np.testing.assert_allclose(values[tensor], answers[tensor], rtol=1e-6, atol=1e-7, err_msg=label)


def test_settings_select_what_they_did():
    cpu, nvidia = (read_description(V1 / "devices" / f"{name}.json") for name in ("cpu", "nvidia"))
    names = ["hopper", "mma", "gpu_tiles", "cpu_blocks", "row_dots", "row_sums", "portable_tile", "portable_tile"]
    for case, name in zip(cases("settings"), names, strict=True):
        (kernel,) = generate(make_plan(build_graph(case)), cpu if name == "cpu_blocks" else nvidia).kernels
        assert kernel.strategy == name
    assert {"m0": 2, "n0": 4, "k0": 8}.items() <= kernel.settings.items()


@pytest.mark.device
def test_every_key_runs():
    report = aclrun.run([V1 / "workloads/keys.yaml", V1 / "workloads/own_kernel.yaml"], repeat=1)
    assert [case.status for case in report.cases] == ["passed"] * 4, [case.message for case in report.cases]


@pytest.mark.parametrize("pose", ["gpu", "small_gpu", "mobile", "avx512", "neon"])
def test_a_saved_fuzz_case_replays(device, pose):
    (trial,) = read_trials(V1 / "fuzz" / f"{pose}.yaml", Overrides())
    assert trial.variant == Variant(pose, 3, False)
    assert trial.run(for_cpu_kernels(device)).status == "passed"
