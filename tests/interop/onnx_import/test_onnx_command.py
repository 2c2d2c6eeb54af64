"""`aclrun import`, from a model's file to a workload that runs."""

import sys
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
import yaml

from aclrun import compile as compiled
from tests.cli.test_cli import aclrun  # noqa: F401
from tests.support.front_end import in_empty_folder  # noqa: F401
from tests.support.onnx_models import by_onnx_runtime, model

# ruff: noqa: F811
SIGNATURE = "(int64[batch,length] ids, int64[batch,length] mask) => (float[batch,length,16] y)"
BODY = """e = Gather(table, ids); a = MatMul(e, w); b = Relu(a); c = MatMul(b, twin); d = Relu(c); f = MatMul(d, w);
    g = Relu(f); m = Cast<to=1>(mask); u = Unsqueeze(m, last); y = Mul(g, u)"""
IMPORT = "import m.onnx -o out/m.yaml --dim batch=2 --dim length=3 --no-check"


@pytest.fixture
def encoder():
    w = np.random.default_rng(0).uniform(-1, 1, (16, 16))
    made = model(SIGNATURE, BODY, table=(50, 16), w=w, twin=w, unused=(9, 9), last=[-1])
    onnx.save(onnx.ModelProto.FromString(made.SerializeToString()), "m.onnx", save_as_external_data=True)
    return made


@pytest.mark.parametrize(
    ("option", "dtype", "tolerance"),
    [("", "f4", 1e-5), ("--dtype f16", "f2", 2e-2), ("--dtype BF16", "bfloat16", 6e-2)],
)
def test_a_model_with_external_weights_runs_and_agrees(aclrun, encoder, device, option, dtype, tolerance):
    assert aclrun(f"{IMPORT} {option}").status == 0
    weights = safetensors.numpy.load_file("out/m.weights.safetensors")
    assert {name: array.dtype for name, array in weights.items()} == {"table": dtype, "w": dtype}
    inputs = {"ids": np.array([[0, 49, 7], [-1, 3, 3]]), "mask": np.array([[1, 1, 0], [1, 1, 1]])}
    wanted = by_onnx_runtime(encoder, inputs)["y"]
    np.testing.assert_allclose(compiled("out/m.yaml")(**inputs)["y"].astype("f4"), wanted, tolerance, tolerance)


def test_a_bfloat16_model_stays_so_and_is_checked_in_f32(aclrun, device):
    w = np.random.default_rng(0).uniform(-1, 1, (16, 16)).astype(ml_dtypes.bfloat16)
    numbers = {"root": 2**0.5, "one": 1, "half": 0.5}
    body = """t = Transpose(w); a = MatMul(x, t); b = Div(a, root); c = Erf(b); d = Add(c, one); e = Mul(a, d);
        f = Mul(e, half); wide = Cast<to=1>(f); g = Softmax(wide); y = Cast<to=16>(g)"""
    constants = {name: np.array(number, w.dtype) for name, number in numbers.items()}
    onnx.save(model("(bfloat16[4,16] x) => (bfloat16[4,16] y)", body, w=w, **constants), "m.onnx")
    ran = aclrun("import m.onnx -o m.yaml --layers layers")
    assert "Checked on default data" in ran.out
    assert "--dtype bf16 --keep-f32" in ran.out
    assert "op: gelu" in Path("m.yaml").read_text()
    assert "approximate" not in Path("m.yaml").read_text()
    (stored,) = safetensors.numpy.load_file("m.weights.safetensors").values()
    assert stored.tobytes() in (w.tobytes(), w.T.tobytes())


def test_dtype_takes_only_a_float(aclrun, encoder):
    assert "--dtype takes f32, f16 or bf16, not 's8'" in aclrun(f"{IMPORT} --dtype s8").err


def test_default_data_makes_sense(aclrun, encoder):
    aclrun("import m.onnx -o out/m.yaml --dim batch=1 --dim length=8 --no-check")
    tensors = yaml.safe_load(Path("out/m.yaml").read_text())["tensors"]
    assert tensors["ids"] == {"shape": [1, 8], "dtype": "s32", "uniform": [0, 49]}
    assert tensors["mask"]["values"] == [1, 1, 1, 1, 1, 1, 0, 0]


def test_layers_are_distinct_and_need_no_files(aclrun, encoder, device):
    assert aclrun(f"{IMPORT} --layers layers").status == 0
    layers = [yaml.safe_load(path.read_text()) for path in sorted(Path("layers").iterdir())]
    assert sum(entry["op"] == "matmul" for layer in layers for entry in layer["ops"]) == 3
    onnx.save(
        model("(float[4,8] x) => (float[4,8] y)", "a = MatMul(x, u); y = MatMul(a, w)", u=(8, 8), w=(8, 8)), "m.onnx"
    )
    aclrun("import m.onnx -o out/m.yaml --layers twins --no-check")
    (layer,) = Path("twins").iterdir()
    assert "Kernels 1, 2 " in layer.read_text()
    Path("out/m.weights.safetensors").unlink()
    assert aclrun("layers twins --jobs 1").status == 0


def test_all_unsupported_nodes_are_listed_and_nothing_is_written(aclrun):
    body = """[first] a = Tan(x); [second] b = local.Magic(a); [third] c = Atan(b);
        [fourth] d = MaxPool<kernel_shape=[2], dilations=[2]>(a); [dead] e = Asin(x); y = Add(c, d)"""
    onnx.save(model("(float[1,1,4] x) => (float[1,1,4] y)", body), "m.onnx")
    ran = aclrun("import m.onnx -o out/m.yaml")
    assert (ran.status, Path("out").exists()) == (2, False)
    wanted = [("Tan", "first"), ("local.Magic", "second"), ("Atan", "third"), ("dilations", "fourth")]
    for line, (what, name) in zip(ran.err.splitlines()[1:], wanted, strict=True):
        assert what in line
        assert f"'{name}'" in line


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("import m.onnx -o m.yaml", "batch, length"),
        ("import m.onnx -o m.yaml --dim batch=1 --dim lenght=2", "did you mean 'length'"),
        ("import m.onnx -o m.yaml --dim batch=-1", "whole number"),
        ("import m.onnx -o m.yaml --dim batch=2000000000 --dim length=2000000000", "larger than"),
        ("import m.onnx -o m.onnx", ".yaml"),
        ("import none.onnx -o m.yaml", "cannot read none.onnx"),
        ("import junk.onnx -o m.yaml", "cannot read junk.onnx: it is no ONNX model, or"),
        ("import damaged.onnx -o m.yaml", "UTF-8"),
        ("import empty.onnx -o m.yaml", "no ONNX model"),
    ],
)
def test_bad_commands(aclrun, encoder, line, message):
    Path("junk.onnx").write_text("not a model")
    Path("damaged.onnx").write_bytes(encoder.SerializeToString().replace(b"Relu", b"Rel\xff"))
    Path("empty.onnx").touch()
    before = set(Path().iterdir())
    ran = aclrun(line)
    assert (ran.status, message in ran.err, set(Path().iterdir())) == (2, True, before), ran.err


@pytest.mark.parametrize("pointer", ["e.onnx", "e.data"])
def test_a_git_lfs_pointer_is_named_as_one(aclrun, encoder, pointer):
    stored = onnx.load_from_string(encoder.SerializeToString())
    onnx.save(stored, "e.onnx", save_as_external_data=True, location="e.data", size_threshold=0)
    Path(pointer).write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 90868376\n")
    ran = aclrun("import e.onnx -o e.yaml")
    assert (ran.status, pointer in ran.err, "it is a Git LFS pointer" in ran.err) == (2, True, True), ran.err


def test_layers_that_would_not_fit_in_memory_are_refused(aclrun, encoder, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    before = set(Path().iterdir())
    ran = aclrun("import m.onnx -o m.yaml --dim batch=1 --dim length=4 --layers layers")
    assert (ran.status, "of host memory" in ran.err, set(Path().iterdir())) == (2, True, before), ran.err


def test_the_missing_extra_is_named(aclrun, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "`onnx` extra" in aclrun(IMPORT).err


def test_weights_that_overflow_f16_are_refused(aclrun):
    onnx.save(model("(float[2] x) => (float[2] y)", "y = Mul(x, big)", big=[1.0, 1e5]), "m.onnx")
    assert "'big' holds 100000" in aclrun("import m.onnx -o m.yaml --dtype f16").err


def test_a_quantized_model_is_not_converted_to_f16(aclrun):
    onnx.save(model("(int8[2] x) => (float[2] y)", "y = DequantizeLinear(x, scale)", scale=0.5), "m.onnx")
    assert "for float models" in aclrun("import m.onnx -o m.yaml --dtype f16").err


def renamed(given, made):
    body = "y = Relu(x); twin = Identity(y); same = Identity(x); fixed = Shape(x)"
    result = model("(float[2] x) => (float[2] y, float[2] twin, float[2] same, int64[1] fixed)", body)
    for node in result.graph.node:
        node.input[:] = [{"x": given, "y": made}[name] for name in node.input]
    result.graph.input[0].name, result.graph.output[0].name, result.graph.node[0].output[0] = given, made, made
    onnx.save(result, "m.onnx")


@pytest.mark.parametrize(("given", "made"), [("a: b, [c]\n", "1e5"), ("17", "null"), ("größe#1", "x")])
def test_inputs_and_outputs_keep_their_names(aclrun, device, given, made):
    renamed(given, made)
    assert aclrun("import m.onnx -o '$m.yaml' --no-check").status == 0
    results = {name: array.tolist() for name, array in compiled("$m.yaml")(**{given: [-1, 2]}).items()}
    assert results == {made: [0, 2], "twin": [0, 2], "same": [-1, 2], "fixed": [2]}


@pytest.mark.parametrize(("given", "made"), [("_", "y"), ("x", "$y")])
def test_names_that_a_workload_cannot_hold_are_refused(aclrun, given, made):
    renamed(given, made)
    assert "is called" in aclrun("import m.onnx -o m.yaml").err
