"""What a user reads about an invalid workload, and what `expect` makes of it."""

import copy
import json

import pytest

from aclrun import WorkloadError
from aclrun.suite.collection import collect
from aclrun.workload.cases import Overrides
from tests.support.front_end import OPS, TENSORS, checked, in_empty_folder, problems, write  # noqa: F401


def result_of(text):
    (result,) = checked(collect([write(text)], Overrides()))
    return result


def test_independent_mistakes_come_together_in_order_and_their_consequences_do_not():
    text = """\
descripton: a
tensors:
  x: {shape: [4], dtyp: f32}
  z: {shape: [3]}
  w: {shape: [4]}
ops:
  - {op: relu, in: x}
  - {op: rleu}
  - {op: add, in: [z, w]}
  - {op: gelu}
"""
    expected = """\
w.yaml:1:1: schema error: a workload has no key 'descripton'; did you mean 'description'?
  descripton: a
  ^^^^^^^^^^
w.yaml:3:19: schema error: the tensor 'x' has no key 'dtyp'; did you mean 'dtype'?
    x: {shape: [4], dtyp: f32}
                    ^^^^
w.yaml:8:10: schema error: 'op' cannot be 'rleu'; did you mean 'relu'?
    - {op: rleu}
           ^^^^
w.yaml:9:19: shape error: add cannot broadcast 'z' [3] and 'w' [4]: from the last axis on, sizes must be equal or 1
    - {op: add, in: [z, w]}
                    ^^^^^^"""
    assert result_of(text).message == expected


@pytest.mark.parametrize(
    ("text", "where", "code", "cause"),
    [
        ("", "1:1", "schema", "`aclrun init` writes one"),
        (TENSORS, "1:1", "schema", "needs the key 'ops'"),
        ("version: 2\nnew_key: 1", "1:10", "schema", "has version 2, and this aclrun reads up to 1"),
        ("sweep: {M: 3}\n" + TENSORS + OPS, "1:12", "schema", "'M' must be a list, not 3"),
        ("tensors: {x: {shape: [4], dtype: f64}}\n" + OPS, "1:34", "schema", "choose from f32, f16, s8, u8, s16, s32"),
        ("tensors: {x: {shape: [4], const: yes}}\n" + OPS, "1:34", "schema", "true or false, not 'yes'"),
        (TENSORS + "ops: [relu]", "3:7", "schema", "must be a mapping, not 'relu'"),
        (TENSORS + "ops: [{op: relu}]", "3:7", "name", "the first operator has no previous result"),
        (TENSORS + "ops: [{op: relu, in: X}]", "3:22", "name", "did you mean 'x'?"),
        (TENSORS + "ops: [{op: relu, in: x, out: x}]", "3:30", "name", "the name 'x' is taken"),
        (TENSORS + "ops: [{op: relu, in: x, out: 2}]", "3:30", "schema", "put it in quotes"),
        (TENSORS + "ops: [{op: cast, in: x}]", "3:7", "schema", "cast needs the key 'to'"),
        (TENSORS + "ops: [{op: relu, in: x, settings: {a: 1}}]", "3:36", "setting", "no key 'a'"),
        (TENSORS + OPS + "outputs: [y]", "5:11", "name", "no tensor is called 'y'"),
        (TENSORS + OPS + "expect: {values: {y: [1]}}", "5:19", "name", "'y' is no output"),
        (TENSORS + OPS + "expect: {values: {out: [1]}}", "5:24", "shape", "[4] holds 4"),
        (TENSORS + OPS + "expect: {tolerance: {rtol: .nan}}", "5:28", "schema", "must be finite"),
    ],
)
def test_a_mistake_has_its_place_its_code_and_its_cause(text, where, code, cause):
    result = result_of(text)
    assert (result.status, result.code) == ("invalid", code)
    assert result.message.startswith(f"w.yaml:{where}: {code} error: ")
    assert cause in result.message


def test_a_flood_of_mistakes_is_cut_short():
    lines = result_of("tensors:\n  x: {shape: [" + "0, " * 5000 + "]}\n" + OPS).message.splitlines()
    assert len(lines) == 61
    assert max(map(len, lines)) < 130


def test_names_cannot_steer_the_terminal_or_forge_a_line():
    text = 'tensors:\n  "\\e[2J\\n\\u202e": {shape: [4]}\nops: [{op: relu, in: y}] # \u202e\n'
    headline, *excerpt = str(WorkloadError(problems(text))).split("\n")
    assert headline.endswith(r"\x1b[2J\n\u202e")
    assert [line.isprintable() for line in excerpt] == [True, True]


_HUGE_SWEEP = "sweep: {" + ", ".join(f"P{n}: [1, 2]" for n in range(20)) + "}\n"


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("expect: {error: NAME}\n" + TENSORS + "ops: [{op: relu, in: y}]", "passed"),
        ("expect: {error: schema}\n" + TENSORS, "passed"),
        ("expect: {error: limit}\n" + _HUGE_SWEEP + TENSORS + OPS, "passed"),
        ("expect: {error: shape}\n" + TENSORS, "failed"),
        ("expect: {error: shape}\n" + TENSORS + OPS, "failed"),
        ("expect: {kernels: 1}\n" + TENSORS + OPS, "passed"),
        ("expect: {kernels: 0}\n" + TENSORS + OPS, "failed"),
    ],
)
def test_expectations_that_need_no_device(text, status):
    assert result_of(text).status == status


FULL = {
    "version": 1,
    "tags": ["a"],
    "seed": 1,
    "params": {"N": 2, "T": "f32"},
    "sweep": [{"M": 2}],
    "tensors": {
        "x": {"shape": ["$M", "$(N)"], "dtype": "$T", "uniform": [0, 1]},
        "w": {"values": [[1, 2], [3, 4]], "const": True},
        "n": {"shape": [2], "dtype": "s8", "fill": 1},
        "r": {"shape": [1, 1, 1, 1], "layout": "nhwc", "normal": [0, 1]},
    },
    "ops": [
        {"op": "matmul", "in": ["x", "w"], "adj_rhs": True, "out": "y", "settings": {}},
        {"op": "max", "in": ["n", 1]},
        {"op": "clamp", "min": 0},
        {"op": "cast", "to": "f16", "out": "z"},
    ],
    "outputs": ["y", "z"],
    "expect": {"kernels": 2, "values": {"z": [1, 1]}, "tolerance": {"rtol": 0.1}},
}
STRAYS = [None, True, -1, 1e300, float("inf"), "", "$N", [], [[]], [None], {}, {"file": "a"}]


def paths(value, path=()):
    for step, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*path, step)
        if isinstance(item, dict | list):
            yield from paths(item, (*path, step))


@pytest.mark.parametrize("key", FULL)
@pytest.mark.slow
def test_no_stray_value_gives_a_traceback(key):
    assert result_of(json.dumps(FULL)).status == "passed"
    for *steps, last in (path for path in paths(FULL) if path[0] == key):
        for stray in STRAYS:
            workload = parent = copy.deepcopy(FULL)
            for step in steps:
                parent = parent[step]
            parent[last] = stray
            for result in checked(collect([workload], Overrides())):
                assert result.status == "passed" or result.message
