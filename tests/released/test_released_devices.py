"""Released device descriptions still export, and released tuning records still decide."""

import pytest

from aclrun.generator.generate import generate
from aclrun.generator.problems import problem_name
from aclrun.planner.lowering import lower
from aclrun.runner.records import tuned_choice
from aclrun.targets.descriptions import read_description
from tests.released.samples import V1, lost, stored
from tests.support.exports import command
from tests.support.running import plan_of


@pytest.fixture(scope="module")
def plan():
    return plan_of(V1 / "tuned.yaml")


@pytest.mark.parametrize(
    ("name", "instruction"), [("cpu", "vpdpbusd"), ("nvidia", "wgmma"), ("mobile", "arm_dot"), ("minimal", "__local")]
)
def test_a_description_gets_the_kernels_of_its_device(name, instruction, tmp_path):
    target = V1 / "devices" / f"{name}.json"
    assert command("export", V1 / "bytes.yaml", "--target", target, "-o", tmp_path / "c") == 0
    assert instruction in "".join(path.read_text() for path in (tmp_path / "c").rglob("*.[ch]*"))


def test_problems_keep_their_keys(plan):
    keys = {record["problem"] for record in stored("tuning.json")["records"]}
    assert keys <= {problem_name(lower(group)) for group in plan.groups}


@pytest.mark.parametrize("name", ["cpu", "nvidia", "mobile"])
def test_records_are_still_chosen(plan, name, monkeypatch):
    monkeypatch.setenv("ACLRUN_TUNING", str(V1 / "tuning.json"))
    kernels = generate(plan, read_description(V1 / "devices" / f"{name}.json"), tuned_choice).kernels
    today = {
        output: {kernel.strategy: dict(kernel.settings)}
        for kernel in kernels
        for output, tensor in plan.graph.outputs.items()
        if tensor in kernel.group.stored
    }
    released = {output: {strategy: settings} for output, (strategy, settings) in stored("chosen.json")[name].items()}
    assert not lost(released, today)
