"""`aclrun compare`, and the comparison that ends `aclrun import`."""

import json
import math
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml

from aclrun import UsageError
from aclrun.interop.comparison import comparing
from aclrun.interop.comparison.distance import distance
from aclrun.workload.cases import Overrides
from tests.cli.test_cli import aclrun  # noqa: F401
from tests.support.front_end import in_empty_folder, write  # noqa: F401
from tests.support.onnx_models import model

# ruff: noqa: F811
NAN, INF = math.nan, math.inf
ROWS = "(float[4,16] x) => (float[4,16] y)"
LAYERS = "[dense] a = MatMul(x, w); [scaling] b = Mul(a, k); [bend] c = Tanh(b); y = Neg(c)"


def workload(name, factor=2, x="{shape: [8]}", last="neg", top=""):
    ops = f"[{{op: abs, in: [x], out: a}}, {{op: mul, in: [_, {factor}], out: b}}, {{op: {last}, out: y}}]"
    Path(name).write_text(f"{top}\ntensors: {{x: {x}}}\nops: {ops}\n")


def distances(*files, **overrides):
    """In this process, which is quicker."""
    workloads, models = ([Path(file) for file in files if file.endswith(end)] for end in (".yaml", ".onnx"))
    request = comparing.Request(tuple(workloads), next(iter(models), None), overrides=Overrides(**overrides))
    return {row.name: row.distance.ratio for row in comparing.compare(request).rows}


@pytest.mark.parametrize(
    ("reference", "other", "ratio", "note"),
    [
        ([3, 4], [3, 4.5], 0.1, ""),
        ([0, 0], [0, 0], 0, ""),
        ([0, 0], [0, 1e-9], INF, "the reference is zero"),
        ([3e38, 3e38], [-3e38, -3e38], 2, ""),
        ([NAN, -INF, 2], [NAN, -INF, 3], 0.5, "the same NaN or infinity in 2 of 3"),
        ([1, 2], [1, NAN], INF, "on one side only, in 1 of 2"),
        ([INF, NAN], [-INF, INF], INF, "on one side only, in 2 of 2"),
        ([1, 1], [[1, 1]], INF, "the shapes are [2] and [1, 2]"),
    ],
)
def test_distances(reference, other, ratio, note):
    found = distance(np.float32(reference), np.float32(other))
    assert (found.ratio, note in found.note) == (pytest.approx(ratio), True)


def test_integers_against_floats_are_pointed_out():
    assert distance(np.float32([0.5]), np.uint8([200])).note == "uint8 against float32"


def test_the_first_tensor_that_differs_is_named(aclrun, device):
    workload("a.yaml")
    workload("b.yaml", 2.02)
    ran = aclrun("compare a.yaml b.yaml")
    rows = [line.split()[:2] for line in ran.out.splitlines()[1:4]]
    assert (ran.status, rows) == (1, [["a", "0"], ["b", "1.0e-02"], ["y", "1.0e-02"]])
    assert "The first beyond 0.001 is 'b'" in ran.out
    assert aclrun("compare a.yaml b.yaml --tolerance 0.02").status == 0


def test_only_outputs_decide_the_status(aclrun, device):
    workload("a.yaml", 2, last="abs")
    workload("b.yaml", -2, last="abs")
    ran = aclrun("compare a.yaml b.yaml")
    assert (ran.status, "is 'b', at 2.0e+00" in ran.out) == (0, True)


def test_both_sides_get_the_same_inputs(device):
    workload("a.yaml")
    workload("b.yaml", x="{shape: [8], dtype: f16, normal: [5, 1]}", top="seed: 3")
    assert distances("a.yaml", "b.yaml") == distances("b.yaml", "b.yaml") == {"a": 0, "b": 0, "y": 0}


def test_each_side_keeps_its_own_weights_from_one_seed(device):
    for name, data, top in (("a", "", ""), ("b", "", "seed: 3"), ("c", ", fill: 0", "")):
        workload(f"{name}.yaml", x=f"{{shape: [8], const: true{data}}}", top=top)
    assert (distances("a.yaml", "b.yaml")["y"], distances("a.yaml", "c.yaml")["y"]) == (0, 1)


def test_parameters_inputs_and_seeds(device):
    workload("a.yaml", last="tanh")
    workload("b.yaml", "$K", last="tanh", top="sweep: {K: [2, 3]}")
    np.save("x.npy", np.zeros(8))
    assert distances("a.yaml", "b.yaml", params={"K": 2})["y"] == 0
    assert distances("a.yaml", "b.yaml", params={"K": 3}, inputs={"x": "x.npy"})["y"] == 0
    assert len({distances("a.yaml", "b.yaml", params={"K": 3}, seed=seed)["y"] for seed in (1, 2, 2)}) == 2
    with pytest.raises(UsageError, match="pin K"):
        distances("a.yaml", "b.yaml")


def test_outputs_come_from_the_fused_program(device):
    """Storing the product would round it to infinity."""
    for name, dtype in (("a", "f32"), ("b", "f16")):
        ops = "[{op: mul, in: [x, 1024], out: big}, {op: reduce, mode: mean, out: m}, {op: div, in: [_, 1024], out: y}]"
        write(f"tensors: {{x: {{shape: [8], dtype: {dtype}, fill: 512}}}}\nops: {ops}", f"{name}.yaml")
    assert distances("a.yaml", "b.yaml") == {"big": INF, "m": INF, "y": 0}


def test_bf16_and_f32_get_the_same_inputs(device):
    for dtype in ("f32", "bf16"):
        write(f"tensors: {{x: {{shape: [64], dtype: {dtype}}}}}\nops: [{{op: neg, in: x, out: y}}]", f"{dtype}.yaml")
    assert distances("f32.yaml", "bf16.yaml") == distances("bf16.yaml", "f32.yaml") == {"y": 0}


def test_a_large_model_is_run_in_shares(device, monkeypatch):
    workload("a.yaml")
    workload("b.yaml", 3)
    monkeypatch.setattr(comparing, "_MOST_ELEMENTS_AT_ONCE", 8)
    assert distances("a.yaml", "b.yaml") == pytest.approx({"a": 0, "b": 0.5, "y": 0.5})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (("a.yaml", "long.yaml"), r"'x' is \[8\] in a.yaml, and \[9\] in long.yaml"),
        (("a.yaml", "whole.yaml"), "cannot hold"),
        (("a.yaml", "other.yaml"), "no output's name in common"),
        (("a.yaml", "none.yaml"), "no file or directory"),
        (("a.yaml", "none.onnx"), "cannot read none.onnx"),
        (("a.yaml", "more.onnx"), "takes the input 'z'"),
        (("a.yaml", "long.onnx"), "ONNX Runtime cannot run long.onnx"),
    ],
)
def test_files_that_cannot_be_compared(files, message):
    workload("a.yaml")
    workload("long.yaml", x="{shape: [9]}")
    write("tensors: {x: {shape: [8], dtype: s32}}\nops: [{op: add, in: [x, 1], out: y}]", "whole.yaml")
    write("tensors: {x: {shape: [8]}}\nops: [{op: abs, in: [x], out: z}]", "other.yaml")
    onnx.save(model("(float[8] x, float[8] z) => (float[8] y)", "y = Add(x, z)"), "more.onnx")
    onnx.save(model("(float[9] x) => (float[9] y)", "y = Abs(x)"), "long.onnx")
    with pytest.raises(UsageError, match=message):
        distances(*files)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("compare a.yaml", 2, "Missing argument"),
        ("compare a.onnx b.onnx", 2, "at most one ONNX model"),
        ("compare a.yaml a.yaml --tolerance nan", 2, "tolerance"),
        ("compare a.yaml a.yaml --timeout 0", 2, "timeout"),
        ("compare a.yaml bad.yaml", 2, "bad.yaml:3"),
        ("compare a.yaml a.yaml --device no-such-device", 3, "no OpenCL device matches"),
        ("import a.onnx -o m.yaml --keep-f32 a", 2, "--dtype"),
    ],
)
@pytest.mark.device
def test_bad_commands(aclrun, line, status, message):
    workload("a.yaml")
    workload("bad.yaml", last="nag")
    ran = aclrun(line)
    assert (ran.status, message in ran.err) == (status, True), ran.err


def test_a_folder_called_compare_is_still_run(aclrun, device):
    Path("compare").mkdir()
    workload("compare/a.yaml")
    for line in ("compare", "compare --jobs 1 --repeat 1"):
        assert "passed compare/a.yaml" in aclrun(line).out
    assert "Every output is within" in aclrun("compare --seed 1 compare/a.yaml compare/a.yaml").out


def test_an_edited_workload_against_its_model_in_either_order(aclrun, device):
    onnx.save(model(ROWS, LAYERS, w=(16, 16), k=0.5), "m.onnx")
    assert "Checked on default data" in aclrun("import m.onnx -o m.yaml").out
    write(Path("m.yaml").read_text().replace("0.5", "0.75"), "m.yaml")
    ran = aclrun("compare m.onnx m.yaml")
    assert (ran.status, "is 'scaling' (tensor 'b'), at 5.0e-01" in ran.out) == (1, True)
    assert aclrun("compare m.yaml m.onnx") == ran


def test_a_written_workload_meets_a_model_by_its_tensors_names(device):
    workload("a.yaml")
    onnx.save(model("(float[8] x) => (float[8] y)", "[n1] a = Abs(x); [n2] b = Mul(a, k); y = Neg(b)", k=4.0), "m.onnx")
    assert distances("a.yaml", "m.onnx") == {"a": 0, "b": 0.5, "y": 0.5}


def test_large_weights_integers_and_empty_inputs_reach_the_model(aclrun, device):
    signature = "(int64[n] ids, float[past,512] cache, bool[n,1] on) => (float[all,512] y)"
    body = "e = Gather(table, ids); f = Where(on, e, zero); y = Concat<axis=0>(cache, f)"
    onnx.save(model(signature, body, table=(600, 512), zero=0.0), "m.onnx")
    aclrun("import m.onnx -o m.yaml --dim n=8 --dim past=0 --no-check")
    assert distances("m.yaml", "m.onnx") == {"e": 0, "y": 0}


def test_import_warns_of_a_mismatch_with_its_first_node(aclrun, device):
    """Arithmetic wraps at 32 bits, and the model's does not."""
    body = "[fine] a = Mul(x, k); [wraps] b = Mul(a, k); y = Cast<to=1>(b)"
    onnx.save(model("(int64[16] x) => (float[16] y)", body, k=100_000), "m.onnx")
    ran = aclrun("import m.onnx -o m.yaml")
    assert (ran.status, "warning" in ran.out, "first beyond 0.001 is 'wraps'" in ran.out) == (0, True, True)
    assert "ONNX Runtime" not in aclrun("import m.onnx -o m.yaml --no-check").out


def test_the_suggested_nodes_mend_an_overflow(aclrun, device):
    body = "[wide] a = MatMul(x, w); [wider] b = MatMul(a, w); y = LayerNormalization(b, gain)"
    weights = np.random.default_rng(0).normal(0, 300, (16, 16))
    onnx.save(model(ROWS, body, w=weights, gain=(16,)), "m.onnx")
    ran = aclrun("import m.onnx -o m.yaml --dtype f16")
    advice = ran.out.rpartition("add: ")[2]
    assert (ran.status, "warning" in ran.out, shlex.split(advice)) == (0, True, ["--keep-f32", "wider"])
    assert "Checked on default data" in aclrun(f"import m.onnx -o m.yaml --dtype f16 {advice}").out


@pytest.mark.parametrize(
    ("option", "reason"), [("--timeout 0.01", "timed out"), ("--device no-such-device", "no OpenCL device")]
)
@pytest.mark.device
def test_a_check_that_cannot_end_leaves_the_import(aclrun, option, reason):
    onnx.save(model(ROWS, "y = Abs(x)"), "m.onnx")
    ran = aclrun(f"import m.onnx -o m.yaml {option}")
    assert (ran.status, "Not checked" in ran.out, reason in ran.out) == (0, True, True)
    assert aclrun("check m.yaml").status == 0


def test_a_crash_of_the_check_leaves_the_import(aclrun, device, monkeypatch):
    write("import os\nos._exit(9)", "broken/onnxruntime.py")
    monkeypatch.syspath_prepend("broken")
    onnx.save(model(ROWS, "y = Abs(x)"), "m.onnx")
    ran = aclrun("import m.onnx -o m.yaml")
    assert (ran.status, "Not checked against ONNX Runtime: the worker process crashed" in ran.out) == (0, True)
    assert aclrun("check m.yaml").status == 0


def names(made, aclrun):
    onnx.save(made, "m.onnx")
    assert aclrun("import m.onnx -o m.yaml --no-check").status == 0
    return [entry["out"] for entry in yaml.safe_load(Path("m.yaml").read_text())["ops"]]


def test_results_are_called_after_their_nodes(aclrun):
    body = "[a] t = Abs(x); [twin] a = Exp(t); [twin] u = HardSigmoid(a); v = Sin(u); [call] w = local.F(v); y = Neg(w)"
    function = '<domain: "local", opset_import: ["" : 17]> F (i) => (o) { [inner] t = Cos(i) o = Abs(t) }'
    made = model(ROWS, body, functions=function)
    wanted = ["a_2", "twin", "twin.mul", "twin.add", "twin_2", "v", "call/inner.cos", "call", "y"]
    assert names(made, aclrun) == wanted


def test_a_rewritten_value_stands_for_the_tensor_that_it_replaces(aclrun, device):
    made = model(ROWS, "[gate] s = Sigmoid(x); [silu] a = Mul(x, s); [same] b = Identity(a); y = Neg(b)")
    assert names(made, aclrun) == ["silu", "y"]
    assert distances("m.yaml", "m.onnx") == pytest.approx({"silu": 0, "y": 0}, abs=1e-6)


def test_kernels_show_their_nodes_as_text_and_source_has_none(aclrun, device):
    made = model(ROWS, LAYERS, w=(16, 16), k=0.5)
    odd = "*/ <b>[red]dense, #1"
    made.graph.node[0].name, made.graph.node[1].name, made.graph.node[2].name = odd, "\x1b[2Jclear\n", "$bend"
    assert names(made, aclrun) == [odd, "2Jclear", "bend", "y"]
    assert odd in aclrun("m.yaml --json r.json --html r.html --junit r.xml").out
    assert json.loads(Path("r.json").read_text())["cases"][0]["kernels"][0]["label"] == odd
    for report in ("r.html", "r.xml"):
        assert "*/ &lt;b&gt;[red]dense" in Path(report).read_text()
    assert f"{odd}, 2Jclear, bend, y" in aclrun("plan m.yaml").out
    assert "dense" not in aclrun("emit m.yaml").out
