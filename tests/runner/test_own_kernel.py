"""A workload's own kernel."""

import numpy as np
import pytest

import aclrun
from aclrun.case import run_case
from aclrun.core.results import Status
from aclrun.fuzz.reduction import Reduction
from aclrun.fuzz.trials import read_trials
from aclrun.runner.discovery import select
from aclrun.workload.cases import Overrides
from tests.support.front_end import cases, in_empty_folder, write  # noqa: F401

SCALE = """\
params: {N: 8}
tensors:
  x: {shape: [$N]}
ops:
  - {op: exp, in: x, out: e}
  - {op: mul, in: [_, 3], out: y}
kernel:
  source: |
    __kernel void scale(__global const float *e, __global float *y, float by, __local float *spare) {
      const int at = get_global_id(0);
      spare[get_local_id(0)] = e[at];
      y[at] = spare[get_local_id(0)] * by * ONE;
    }
  entry: scale
  args: [e, y, {f32: 3}, {local: 64}]
  global: $N
  local: [1]
  defines: {ONE: 1.0}
"""


def result_of(text):
    (case,) = cases(text)
    return run_case(case, select).result


@pytest.mark.device
def test_it_gets_an_intermediate_and_is_timed_beside_the_generated_kernel():
    result = result_of(SCALE)
    assert result.status is Status.PASSED, result.message
    assert [(kernel.strategy, kernel.ops) for kernel in result.kernels] == [("own", ("mul",))]
    assert None not in (result.time_ms, result.generated_time_ms)


@pytest.mark.device
def test_a_model_runs_it_on_new_inputs():
    model = aclrun.compile(write(SCALE.replace("ONE: 1.0", "ONE: 2")))
    declared = model()["y"]
    assert model(x=np.zeros(8))["y"].tolist() == [6] * 8
    np.testing.assert_array_equal(model()["y"], declared)


@pytest.mark.device
def test_a_model_runs_one_that_takes_only_inputs():
    model = aclrun.compile(write(SCALE.replace("args: [e,", "args: [x,").replace("ONE: 1.0", "ONE: 5")))
    assert model(x=np.arange(8))["y"].tolist() == list(range(0, 120, 15))


@pytest.mark.device
def test_a_failure_names_the_lines_and_the_factor():
    message = result_of(SCALE.replace("ONE: 1.0", "ONE: 2")).message
    assert "k1_scale (w.yaml:6) disagrees" in message
    assert "2 times the expected value" in message


@pytest.mark.device
def test_it_may_stand_for_several_products_packed_operands_and_shapes():
    result = result_of("""
tensors: {a: {shape: [4, 4]}, b: {shape: [4, 4]}, v: {shape: [4]}}
ops:
  - {op: reshape_rhs, in: b, out: columns}
  - {op: matmul, in: [a, _], out: c}
  - {op: matmul, in: [c, v], out: y}
outputs: [c, y]
kernel:
  source: |
    __kernel void both(__global float4 *a, __global float4 *columns, __global float4 *v, __global float4 *c,
                       __global float *y) {
      const int m = get_global_id(0);
      c[m] = (float4)(dot(a[m], columns[0]), dot(a[m], columns[1]), dot(a[m], columns[2]), dot(a[m], columns[3]));
      y[m] = dot(c[m], v[0]);
    }
  entry: both
  args: [a, columns, v, c, y]
  global: [4]
""")
    assert result.status is Status.PASSED, result.message


def with_file(source):
    write(source, "k.cl")
    return result_of(SCALE[: SCALE.index("  source")] + "  file: k.cl\n" + SCALE[SCALE.index("  entry") :])


@pytest.mark.device
def test_a_build_error_points_at_the_users_lines():
    inline = result_of(SCALE.replace("* by *", "* bye *"))
    assert (inline.status, "w.yaml:12:40" in inline.message, "* bye *" in inline.message) == (Status.ERROR, True, True)
    assert "k.cl:2:25" in with_file("// A comment.\n__kernel void scale() { oops; }\n").message


@pytest.mark.device
def test_an_error_in_a_macro_is_shown_once():
    message = with_file("#define TWICE(x) x; x;\n#define BAD oops\n__kernel void scale() { TWICE(BAD) }\n").message
    assert message.count("undeclared identifier 'oops'") == 1
    assert "Spelling" not in message


@pytest.mark.device
def test_a_kernel_that_the_preprocessor_drops_is_not_called_unknown():
    message = with_file("#ifdef SCALE\n__kernel void scale() {}\n#endif\n__kernel void other() {}\n").message
    assert "an #if around it" in message


@pytest.mark.parametrize(
    ("right", "wrong", "code", "words"),
    [
        ("[e, y,", "[ee, y,", "name", "w.yaml:15:10"),
        ("[e, y,", "[e, x,", "name", "args lacks 'y'"),
        ("entry: scale", "entry: scal", "name", "did you mean 'scale'"),
        (", {local: 64}", "", "schema", "takes 4 arguments"),
        ("{f32: 3}", "{s32: 3}", "schema", "needs {f32: X}"),
        ("[e, y,", "[{local: 4}, y,", "schema", "needs a tensor's name"),
        ("{f32: 3}", "{f32: 3, s32: 3}", "schema", "an argument is"),
        ("local: 64", "local: 2000000000", "limit", "local memory"),
        ("local: [1]", "local: [1, 1]", "schema", "local has 2 sizes"),
        ("ONE: 1.0", 'ONE: "1\\n#error"', "schema", "one line"),
        ("ONE: 1.0", "O N E: 1", "schema", "no name in OpenCL C"),
        ("  entry:", "  file: k.cl\n  entry:", "schema", "either file or source"),
    ],
)
@pytest.mark.device
def test_a_mistake_is_located(right, wrong, code, words):
    result = result_of(SCALE.replace(right, wrong))
    assert (result.status, result.code) == (Status.INVALID, code)
    assert words in result.message


def test_reduction_shrinks_its_parameters_and_keeps_its_definition(device):
    (trial,) = read_trials(write(SCALE.replace("* ONE", "* (at == 2 ? 2 : ONE)")), Overrides())
    reduction = Reduction(trial, trial.run(device), lambda each: each.run(device))
    assert list(reduction.steps())
    assert (reduction.trial.workload["params"], len(reduction.trial.workload["ops"])) == ({"N": 3}, 2)
