"""The commands, as a user types them."""

import errno
import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from aclrun import UsageError
from aclrun.case import run_case
from aclrun.cli import main
from aclrun.core.files import replacing
from tests.support.front_end import OPS, ROOT, TENSORS, cases, in_empty_folder, write  # noqa: F401
from tests.support.suites import in_every_process

SWEPT = "sweep: {M: [4, 5]}\ntensors:\n  x: {shape: [$M]}\n" + OPS
WRONG = TENSORS + OPS + "expect: {values: {out: [9, 9, 9, 9]}}\n"


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def aclrun(monkeypatch, capsys):
    def call(line):
        monkeypatch.setattr(sys, "argv", ["aclrun", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Ran(stopped.value.code, *capsys.readouterr())

    return call


def report():
    return json.loads(Path("r.json").read_text())


def python(code):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.device
def test_init_writes_the_main_example_once_and_its_command_runs_it(aclrun):
    status, out, _ = aclrun("init check")
    assert (status, Path("check").read_text()) == (0, (ROOT / "workloads/dense.yaml").read_text())
    status, out, _ = aclrun(out.partition("with: aclrun")[2])
    assert status == 0
    for shown in ("passed check", "matmul add gelu", "GFLOP/s", "error / bound", "ok", "1 passed on"):
        assert shown in out
    assert aclrun("init check").status == 2


@pytest.mark.device
def test_the_json_report(aclrun):
    write(SWEPT)
    assert aclrun("w.yaml --set M=4 --seed 3 --repeat 1 --no-fuse --json r.json").status == 0
    assert (report()["version"], set(report()["device"])) == (1, {"name", "platform", "driver"})
    (case,) = report()["cases"]
    expected = {"id": "w.yaml[M=4]", "status": "passed", "code": None, "message": None, "warnings": []}
    assert case.items() >= (expected | {"repro": "aclrun w.yaml --set M=4 --seed 3 --no-fuse"}).items()
    assert min(case["time_ms"], case["compile_ms"]) >= 0
    (kernel,) = case["kernels"]
    assert kernel.keys() >= {"name", "strategy", "time_ms", "launches"}
    assert kernel["ops"] == ["relu"]


@pytest.mark.device
def test_input_and_save(aclrun):
    write(TENSORS + "ops: [{op: relu, in: x, out: file}]")
    np.save("x.npy", [-1, 2, -3, 4])
    assert aclrun("run w.yaml --input x=x.npy --save new/y.npz").status == 0
    with np.load("new/y.npz") as saved:
        assert repr(dict(saved)) == repr({"file": np.array([0, 2, 0, 4], "f4")})


@pytest.mark.device
def test_a_workloads_files_are_relative_to_it(aclrun):
    write("tensors: {x: {file: x.npy}}\n" + OPS + "expect: {values: {out: {file: y.npz, key: a}}}", "in/w.yaml")
    np.save("in/x.npy", [-1.0, 2, -3, 4])
    np.savez("in/y.npz", a=[0, 2, 0, 4], b=[0])
    assert aclrun("in").status == 0


@pytest.mark.device
def test_a_failure_outranks_an_invalid_workload_and_says_how_to_repeat_it(aclrun):
    write(WRONG, "a b.yaml")
    write("[", "c.yml")
    status, out, err = aclrun(". --json r.json")
    assert status == 1
    assert "expect.values is not met: 4 of 4" in out
    assert "to repeat: aclrun 'a b.yaml'" in out
    assert err.startswith("c.yml:")
    assert [(case["status"], case["code"]) for case in report()["cases"]] == [("failed", None), ("invalid", "schema")]


@pytest.mark.device
def test_a_tolerance_replaces_the_bound(aclrun):
    write(WRONG.replace("{values", "{tolerance: {atol: 9}, values"))
    assert aclrun("w.yaml").status == 0


def test_directories_are_searched_in_order_without_hidden_files_or_repeats(aclrun):
    for name in ("d/b.yml", "d/a/c.YAML", "d/.github/ci.yml", "d/._b.yml", "d/notes.txt"):
        write(TENSORS + OPS, name)
    assert aclrun("check d d/b.yml --json r.json") == (0, "2 valid\n", "")
    assert [case["id"] for case in report()["cases"]] == ["d/a/c.YAML", "d/b.yml"]


def test_running_nothing_is_not_a_pass(aclrun):
    assert aclrun(".") == (2, "no workloads were found\n", "")


def test_a_mistake_that_a_sweeps_cases_share_is_printed_once(aclrun):
    write(SWEPT.replace("relu", "rleu"))
    status, out, err = aclrun("check w.yaml")
    assert (status, out.count("invalid w.yaml["), err.count("error:")) == (2, 2, 1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("chek w.yaml", "did you mean 'check'?"),
        ("absent.yaml", "no file or directory is called 'absent.yaml'"),
        ("w.yaml --set M", "--set takes a name, = and a value"),
        ("w.yaml --set N=1", "no parameter is called 'N'"),
        ("w.yaml --set M=[1", "--set M: not valid YAML"),
        ("w.yaml --set 'M={a:1}'", "put a space after the colon"),
        ("w.yaml --set M=\udcff", "--set M: not valid YAML"),
        ("w.yaml --set M=big", "w.yaml:3:15: schema error"),
        ("w.yaml --input y=a.npy", "no input is called 'y'"),
        ("w.yaml --input x=a.npy", "cannot read a.npy"),
        ("w.yaml --seed -1", "--seed"),
        ("w.yaml --repeat 0", "--repeat"),
        ("w.yaml --no-fuze", "--no-fuse"),
        ("w.yaml --save y.npz", "--save takes one case, and there are 2"),
        ("w.yaml --set M=4 --save y.npy", "--save takes the .npz file"),
        ("w.yaml --set M=4 --save w.yaml/y.npz", "cannot write w.yaml/y.npz"),
        ("w.yaml --json .", "it is a directory"),
        ("w.yaml --json " + "r" * 300, "cannot write"),
        ("--json w.yaml w.yaml", "named like a workload"),
        ("check --json w.yaml w.yaml", "named like a workload"),
        ("w.yaml --junit w.yaml", "named like a workload"),
        ("w.yaml --json r --html ./r", "--json and --html both name r"),
        ("w.yaml --jobs 0", "--jobs"),
        ("w.yaml --timeout 0", "above 0"),
        ("w.yaml --timeout nan", "above 0"),
        ("w.yaml --shard 0/2", "a shard is I/N"),
        ("w.yaml --shard 3/2", "a shard is I/N"),
        ("w.yaml --shard 1", "a shard is I/N"),
        ("w.yaml --baseline absent.json", "cannot read the baseline absent.json"),
        ("w.yaml --baseline w.yaml", "is not a report"),
        ("w.yaml --max-slowdown 0.2", "a ratio from 1"),
        ("w.yaml --cluster ''", "address is empty"),
        ("w.yaml --cluster '' --jobs 2", "do not go together"),
        ("plan .", "name one workload"),
        ("reduce . -o small.yaml", "name one workload"),
        ("fuzz --replay .", "name one workload"),
        ("emit w.yaml --set M=0", "must be at least 1"),
        ("ops gleu", "did you mean 'gelu'?"),
        ("init w.yaml/a.yaml", "cannot write"),
        ("init " + "r" * 300, "cannot write"),
    ],
    ids=lambda text: ascii(text[:40]),
)
@pytest.mark.device
def test_a_bad_command_runs_nothing_and_changes_nothing(aclrun, line, cause):
    write(SWEPT)
    status, out, err = aclrun(line)
    assert (status, "passed" in out) == (2, False)
    assert cause in err
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"w.yaml": SWEPT}


def fill_the_disk(_, path):
    with replacing(path) as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")


def test_a_failed_write_leaves_the_old_file():
    path = write("old", "r.json")
    with pytest.raises(UsageError, match="No space left"):
        fill_the_disk(None, path)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"r.json": "old"}


def test_a_rewritten_file_keeps_its_links_and_permissions():
    write("old", "r.json").chmod(0o600)
    Path("link").symlink_to("r.json")
    with replacing(Path("link")) as file:
        file.write(b"new")
    assert (Path("r.json").read_text(), Path("r.json").stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(("text", "status"), [(TENSORS + OPS, 2), (WRONG, 1)])
@pytest.mark.device
def test_a_failed_write_costs_neither_the_other_file_nor_the_verdict(aclrun, monkeypatch, text, status):
    write(text)
    monkeypatch.setattr("aclrun.report.json_report.write_json", fill_the_disk)
    ran = aclrun("w.yaml --json r.json --save y.npz")
    assert (ran.status, ran.err) == (status, "aclrun: cannot write r.json: No space left on device\n")
    assert Path("y.npz").exists()


@pytest.mark.parametrize("command", ["run", "plan", "emit"])
@pytest.mark.device
def test_users_text_stays_text(aclrun, command):
    name = "[red]\x1b[2J\n.yaml"
    write('tensors: {"\\e[2J*/": {shape: [4]}}\nops: [{op: relu, in: "\\e[2J*/"}]', name)
    status, out, err = aclrun(shlex.join([command, name]))
    assert status == 0
    assert r"[red]\x1b[2J\n.yaml" in out + err
    assert "\x1b" not in out + err
    assert command != "emit" or ("__kernel" in out and "2J" not in out)


@pytest.mark.device
def test_plan_says_why_neighbours_did_not_fuse(aclrun):
    write("tensors: {x: {shape: [8, 8]}}\nops: [{op: matmul, in: [x, x]}, {op: relu}, {op: matmul, in: [_, x]}]")
    assert all(text in aclrun("plan w.yaml").out for text in ("w.yaml: 2 kernels", "matmul relu", "not fused"))
    assert "w.yaml: 3 kernels" in aclrun("plan w.yaml --no-fuse").out


@pytest.mark.parametrize(
    ("line", "shown"),
    [("--version", "aclrun 0."), ("ops", "leaky_relu"), ("ops MatMul", "adj_rhs"), ("devices", "default")],
)
@pytest.mark.device
def test_commands_that_inform(aclrun, line, shown):
    status, out, _ = aclrun(line)
    assert status == 0
    assert shown in out


def test_help_cuts_no_commands_summary_short(aclrun, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    summaries = aclrun("--help").out.partition("Commands:")[2]
    assert "plan" in summaries
    assert "..." not in summaries


def test_schema_prints_the_published_file(aclrun):
    assert aclrun("schema").out == (ROOT / "schemas/workload.schema.json").read_text()
    assert aclrun("schema --report").out == (ROOT / "schemas/report.schema.json").read_text()


@pytest.mark.device
def test_a_device_that_matches_nothing_lists_those_there_are(aclrun, monkeypatch):
    write(TENSORS + OPS)
    status, _, err = aclrun("w.yaml --device abacus")
    assert status == 3
    assert "matches 'abacus'. The devices are:\n  0: " in err
    monkeypatch.setenv("ACLRUN_DEVICE", "abacus")
    assert aclrun("w.yaml").status == 3


@pytest.mark.parametrize("line", ["w.yaml", "plan w.yaml", "devices"])
@pytest.mark.device
def test_with_no_device_it_says_what_to_install(aclrun, monkeypatch, line):
    write(TENSORS + OPS)
    # For the workers, which are new processes.
    monkeypatch.setenv("PYTHONPATH", in_every_process("import pyopencl\npyopencl.get_platforms = list")["PYTHONPATH"])
    status, _, err = aclrun(line)
    assert status == 3
    assert "apt-get install pocl-opencl-icd" in err


def test_memory_is_refused_before_it_is_allocated(monkeypatch, device):
    (case,) = cases(TENSORS + OPS)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 8}))
    monkeypatch.delattr("aclrun.runner.executable.Executable.prepare")
    result = run_case(case, lambda: device).result
    assert result.status == "invalid"
    assert result.message.startswith("w.yaml:1:1: limit error: this case needs about")


@pytest.mark.parametrize(
    ("words", "unwanted"), [(["--help"], {"numpy", "yaml", "pyopencl"}), (["check", "w.yaml"], {"pyopencl", "jinja2"})]
)
def test_quick_commands_import_only_what_they_need(words, unwanted):
    write(TENSORS + OPS)
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    done = python(f"{listing}; sys.argv[1:] = {words}; import aclrun.__main__")
    assert done.returncode == 0
    assert not unwanted & set(done.stderr.split())


@pytest.mark.parametrize("line", ["m.onnx", "plan m.onnx", "export m.onnx -o out"])
def test_a_model_in_place_of_a_workload_is_sent_to_import(aclrun, line):
    Path("m.onnx").write_bytes(b"\x08\x09\xff")
    status, _, err = aclrun(line)
    assert (status, "`aclrun import`" in err) == (2, True)


def test_a_sizes_name_may_hold_an_equals_sign(aclrun):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 17]> g (float[n] x) => (float[n] y) {y = Relu(x)}'
    )
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "a=b"
    onnx.save(model, "m.onnx")
    assert aclrun("import m.onnx -o m.yaml --dim a=b=3 --no-check").status == 0
    assert "x: {shape: [3]}" in Path("m.yaml").read_text()


def test_ctrl_c_during_the_first_import_gives_no_traceback():
    code = """
import sys

class Interrupting:
    def find_spec(name, path, target=None):
        if name.startswith("aclrun.") and name != "aclrun.cli":
            raise KeyboardInterrupt

sys.meta_path.insert(0, Interrupting)
from aclrun.cli import main
main()
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr) == (130, "")
