"""No command replaces a file that it reads."""

from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import aclrun
from aclrun.targets import built_in
from aclrun.targets.descriptions import save_description
from tests.support.front_end import OPS, in_empty_folder, write  # noqa: F401
from tests.support.suites import PASSING, command

FROM_A_FILE = "tensors:\n  x: {file: w.npz}\n" + OPS


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture(autouse=True)
def files(in_empty_folder):  # noqa: F811
    np.savez("w.npz", x=np.ones(4, "f4"))
    write(FROM_A_FILE, "reads.yaml")
    write(PASSING, "plain.txt")
    Path("link.npz").symlink_to("w.npz")
    Path("link.json").symlink_to("reads.yaml")


@pytest.mark.parametrize(
    "line",
    [
        "reads.yaml --save w.npz",
        "reads.yaml --save link.npz",
        "plain.txt --input x=w.npz --save ./w.npz",
        "plain.txt --junit plain.txt",
        "check reads.yaml --json link.json",
        "reduce reads.yaml -o w.npz",
        "reduce reads.yaml -o reads.yaml",
    ],
)
@pytest.mark.device
def test_a_command_refuses(line):
    before = contents()
    status, output = command(*line.split())
    assert (status, "would overwrite" in output, contents()) == (2, True, before), output


@pytest.mark.device
def test_run_refuses_and_still_replaces_its_own_results():
    with pytest.raises(aclrun.UsageError, match=r"would overwrite w\.npz"):
        aclrun.run("reads.yaml", save="w.npz")
    assert aclrun.run("plain.txt", save="w.npz").passed
    assert list(np.load("w.npz")) == ["out"]


@pytest.mark.parametrize(("model", "weights"), [("m.onnx", "m.weights.safetensors"), ("m.yaml", "m.data")])
@pytest.mark.device
def test_import_spares_the_model_and_its_weights(model, weights):
    graph = "g (float[400] x) => (float[400] y) { y = Add(x, w) }"
    made = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 18]> {graph}')
    made.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(400, dtype="f4"), "w"))
    onnx.save(made, model, format="protobuf", save_as_external_data=True, location=weights)
    before = contents()
    status, output = command("import", model, "-o", "m.yaml")
    assert (status, "would overwrite" in output, contents()) == (2, True, before), output


@pytest.mark.parametrize("report", ["card.json", "tuning.json"])
def test_a_report_spares_the_target_and_the_tuning_records(report, monkeypatch):
    save_description(built_in()["avx2"], Path("card.json"))
    write('{"version": 1, "records": []}', "tuning.json")
    monkeypatch.setenv("ACLRUN_TUNING", "tuning.json")
    before = contents()
    status, output = command("plain.txt", "--target", "card.json", "--json", report)
    assert (status, "would overwrite" in output, contents()) == (2, True, before), output
    with pytest.raises(aclrun.UsageError, match="would overwrite"):
        aclrun.run("plain.txt", target="card.json", json=report)
