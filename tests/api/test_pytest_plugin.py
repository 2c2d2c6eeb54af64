"""Workloads as tests, in a pytest of their own."""

import runpy
import shlex
import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

import aclrun
from tests.support.front_end import in_empty_folder  # noqa: F401

RELU = "tensors: {x: {shape: [4], values: [-1, 2, -3, 4]}}\nops: [{op: relu, in: [x], out: y}]\n"
WRONG = "tensors: {x: {shape: [4]}}\nops: [{op: softmax, in: [x]}, {op: softmax}]\nexpect: {kernels: 1}\n"
FILES = {
    "swept.yaml": RELU.replace("values", "dtype: $T, values") + "tags: [smoke]\nsweep: {T: [f32, f16]}\n",
    "wrong one.YML": WRONG,
    "known.yaml": WRONG.replace("kernels: 1", "kernels: 1, known_failure: not yet"),
    "lacking.yaml": RELU + "kernel: {source: '', entry: k, args: [x, y], global: 4, requires: [cl_none]}",
    "broken.yaml": "ops: [",
    ".hidden.yaml": "ops: [",
    "test_own.py": "def test_own(): pass",
}


@pytest.fixture
def suite(tmp_path):
    (folder := tmp_path / "suite").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)

    def run(*words):
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--junitxml=out.xml", *words]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
        tests = ElementTree.parse(tmp_path / "out.xml").iter("testcase") if done.returncode < 4 else ()
        kinds = {"failure": "failed", "skipped": "skipped", "error": "error"}
        ends = {t.get("name"): next((kinds[e.tag] for e in t if e.tag in kinds), "passed") for t in tests}
        return ends, done.stdout + done.stderr

    return run


@pytest.mark.device
@pytest.mark.parametrize("more", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_each_case_is_a_test(suite, more):
    ends, text = suite("--aclrun", "suite", "-rs", *more)
    passed = dict.fromkeys(["swept[T=f32]", "swept[T=f16]", "test_own"], "passed")
    assert ends == passed | {"wrong one": "failed", "known": "skipped", "lacking": "skipped", "broken": "failed"}
    assert "1 xfailed" in text
    assert "SKIPPED [1] suite/lacking.yaml:1: " in text
    assert f"to repeat: aclrun {shlex.quote('suite/wrong one.YML')}" in text
    assert "suite/broken.yaml:" in text
    assert "pytest_plugin" not in text


@pytest.mark.device
def test_cases_are_chosen_by_id_and_by_tag(suite):
    assert suite("--aclrun", "suite", "-k", "smoke and not f32")[0] == {"swept[T=f16]": "passed"}
    assert suite("--aclrun", "suite/swept.yaml::swept[T=f32]")[0] == {"swept[T=f32]": "passed"}


@pytest.mark.device
def test_a_missing_device_or_target_is_named_without_a_traceback(suite):
    ends, text = suite("--aclrun", "suite/swept.yaml", "--aclrun-device", "abacus")
    assert set(ends.values()) == {"failed"}
    assert "abacus" in text
    assert "Error:" not in text
    _, text = suite("--aclrun", "suite", "--aclrun-target", "mali-g5")
    assert "did you mean 'mali-g52'" in text
    assert "\\n" not in text


@pytest.mark.slow
def test_without_the_option_nothing_is_collected_or_loaded(suite, tmp_path):
    (tmp_path / "suite/test_own.py").write_text("import sys\ndef test_own(): assert 'aclrun.suite' not in sys.modules")
    assert suite("suite")[0] == {"test_own": "passed"}


def test_pytest_6_loads_the_plugin_and_is_refused_only_the_option(monkeypatch):
    monkeypatch.setitem(sys.modules, "pytest", SimpleNamespace(UsageError=LookupError))
    configure = runpy.run_path(f"{aclrun.__path__[0]}/pytest_plugin/__init__.py")["pytest_configure"]
    configure(SimpleNamespace(getoption=lambda name: False))
    with pytest.raises(LookupError, match="needs pytest 7"):
        configure(SimpleNamespace(getoption=lambda name: True))


@pytest.mark.device
def test_assert_passes_returns_the_report_or_raises_with_the_diagnosis(tmp_path):
    (tmp_path / "right.yaml").write_text(RELU)
    (tmp_path / "wrong.yaml").write_text(WRONG)
    assert aclrun.assert_passes("right.yaml", repeat=1).cases[0].status == "passed"
    diagnosis = r"(?s)^failed wrong.yaml\n.*the plan has 2.*to repeat: aclrun wrong.yaml$"
    with pytest.raises(AssertionError, match=diagnosis):
        aclrun.assert_passes(".")
    with pytest.raises(AssertionError, match="no workloads were found"):
        aclrun.assert_passes(".", keyword="absent")
