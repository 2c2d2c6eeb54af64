"""The published JSON Schema, as an editor applies it."""

import json

import pytest
from jsonschema import Draft7Validator

from aclrun.report.workload_schema import workload_schema
from aclrun.workload.reader import read_file, read_text
from tests.support.front_end import OPS, ROOT, TENSORS, cases, in_empty_folder  # noqa: F401

SCHEMA = json.loads((ROOT / "schemas/workload.schema.json").read_text())
EDITOR = Draft7Validator(SCHEMA)


def complaints(text):
    return [error.message for error in EDITOR.iter_errors(read_text(text, "").data)]


def test_it_is_a_valid_schema():
    Draft7Validator.check_schema(SCHEMA)


def test_it_is_current():
    assert workload_schema() == SCHEMA, "run: python -m aclrun.report.workload_schema > schemas/workload.schema.json"


def test_it_accepts_every_shipped_workload_that_is_meant_to_be_well_formed():
    paths = sorted((ROOT / "workloads").rglob("*.yaml"))
    assert paths
    for path in paths:
        data = read_file(path, path.name).data
        if data.get("expect", {}).get("error") not in ("schema", "setting"):
            assert EDITOR.is_valid(data), path


PARAMS = "params: {S: [4], N: 4, T: f16, OP: relu, B: true, X: x, D: {shape: [4]}, E: {op: relu, in: x}}\n"


@pytest.mark.parametrize(
    "text",
    [
        "tensors: {x: {shape: $S, dtype: $T, const: $B}}\n" + OPS,
        "tensors: {x: {shape: [$N, $(2 * N)], uniform: [0, $N]}}\n" + OPS,
        "tensors: {x: $D, y: null}\nops: [$E]",
        "tensors: {x: {shape: [1, 1, 1, 1], dtype: Float16, layout: NCHW, fill: null}}\n" + OPS,
        "tensors: {x: {values: [[1, $N]]}, y: {values: 1}}\n" + OPS,
        TENSORS + "ops: [{op: $OP, in: $X}, {op: ADD, in: [_, 1.5]}, {op: Cast, to: $T}, {op: gelu, approximate: $B}]",
        TENSORS + "ops: [{op: relu, in: [x], out: y, settings: {}}]\noutputs: y",
        TENSORS + "ops: [{op: leaky_relu, in: x, alpha: null}]",
        TENSORS + OPS + "expect: {kernels: $N, tolerance: {atol: 1e-5}, values: {out: {file: a.npz, key: b}}}",
        TENSORS + OPS + "expect: {error: Shape}",
        TENSORS + OPS + "version: 1\nseed: 3\ntags: [a]\ndescription: a\nx-anything: [1]\nsweep: {N: [1]}",
        TENSORS + OPS + "sweep: [{N: 1}]\nexpect:\ntags:\n",
    ],
)
def test_it_accepts_what_the_format_allows(text):
    assert complaints(PARAMS + text) == []
    assert [case.problems for case in cases(PARAMS + text)] == [()]


@pytest.mark.parametrize(
    "text",
    [
        TENSORS,
        TENSORS + OPS + "ouputs: [x]",
        TENSORS + OPS + "version: 2",
        TENSORS + OPS + "sweep: {N: 1}",
        TENSORS + OPS + "expect: {kernel: 1}",
        TENSORS + OPS + "expect: {error: shapes}",
        "tensors: {x: {shap: [4]}}\n" + OPS,
        "tensors: {x: {shape: [0]}}\n" + OPS,
        "tensors: {x: {shape: [N]}}\n" + OPS,
        "tensors: {x: {shape: [4], dtype: f64}}\n" + OPS,
        TENSORS + "ops: [{op: rleu}]",
        TENSORS + "ops: [{op: RELU, alpha: 1}]",
        TENSORS + "ops: [{op: cast}]",
        TENSORS + "ops: [{op: matmul, adj_rhs: yes}]",
    ],
)
def test_it_rejects_slips(text):
    assert complaints(text)
