"""Parameters, expressions and sweeps."""

import math
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclrun import UsageError
from aclrun.cli.options import overrides
from aclrun.suite.collection import collect
from aclrun.workload.cases import Overrides
from aclrun.workload.parameters import spell
from aclrun.workload.reader import read_text
from tests.support.front_end import OPS, TENSORS, cases, checked, in_empty_folder, problems, write  # noqa: F401

PARAMS = "params: {D: 6, S: [2, 3], T: f16, E: $(D + 1), A: $B, B: $A}\n"
SIZED = "tensors:\n  x: {shape: [$M], dtype: $T}\n" + OPS


def shaped(shape):
    return f"{PARAMS}tensors:\n  x:\n    shape: {shape}\n{OPS}"


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("$S", (2, 3)),
        ("[$D, $E]", (6, 7)),
        ("[$(4 * D), $(D / 2), $(D // 4), $(D % 4), $(2 ** D), $(-(-D))]", (24, 3, 1, 2, 64, 6)),
        ("[$(1 if T == 'f16' and not D < 2 else 2), $(5 if 4 in S else 6)]", (1, 6)),
        ("['$(S[1])', '$(min(D, 4))', $(len(S)), $(int(D / 4))]", (3, 4, 2, 1)),
        ("$(S if true else null)", (2, 3)),
    ],
)
def test_values_take_the_place_of_references(shape, expected):
    (case,) = cases(shaped(shape))
    assert case.inputs["x"].tensor.shape == expected


@pytest.mark.parametrize(
    ("shape", "code", "cause"),
    [
        ("$d", "name", "did you mean 'D'?"),
        ("$A", "name", "defined through itself"),
        ("$D*2", "schema", "$(4 * D)"),
        ("${D}", "schema", "write $D"),
        ("$($D)", "schema", "write names without $"),
        ("$(D", "schema", "not closed"),
        ("$(D / 0)", "schema", "division by zero"),
        ("$(9 ** 9 ** 9)", "schema", "cannot evaluate"),
        ("$(T * 99)", "schema", "'f16' is not a number"),
        ("$(D.real)", "schema", "only arithmetic"),
        ("$(open(T))", "schema", "'open' not defined"),
        ("$(" + "1+" * 300 + "1)", "limit", "500 characters"),
        ("$(D / 4)", "schema", "must be a list, not 1.5"),
    ],
)
def test_a_bad_reference_is_shown_where_it_is_used(shape, code, cause):
    (problem,) = problems(shaped(shape))
    assert (problem.code, str(problem.location)) == (code, "w.yaml:4:12")
    assert cause in problem.message


def chain(link, last):
    links = "".join(f"  p{n}: {link.format(f'p{n + 1}')}\n" for n in range(10))
    return f"params:\n{links}  p10: {last}\n"


def test_a_parameter_is_worked_out_once_however_often_it_is_used():
    (case,) = cases(chain("$(" + "+".join(["{0}"] * 8) + ")", 1) + "tensors:\n  x: {shape: [$p0]}\n" + OPS)
    assert case.inputs["x"].tensor.shape == (8**10,)


def test_parameters_cannot_multiply_a_workload_past_the_limit():
    (problem,) = problems(chain("[" + ", ".join(["${0}"] * 8) + "]", 1) + "tensors:\n  x: {values: $p0}\n" + OPS)
    assert problem.code == "limit"


def test_a_null_key_is_absent_even_where_it_would_be_unknown():
    sweep = "sweep: [{OP: relu}, {OP: LEAKY_RELU, A: 0.5}]\n"
    relu, leaky = cases(sweep + TENSORS + "ops: [{op: $OP, in: x, alpha: $A}]")
    assert (relu.problems, relu.steps[0].attributes, leaky.steps[0].attributes) == ((), {}, {"alpha": 0.5})


GRID = "sweep: {M: [1, 17], T: [f32, f16]}\n"
ROWS = "params: {T: f32}\nsweep: [{M: 1}, {M: 17, T: f16}]\n"


@pytest.mark.parametrize(
    ("sweep", "pins", "labels"),
    [
        (GRID, {}, ["M=1,T=f32", "M=1,T=f16", "M=17,T=f32", "M=17,T=f16"]),
        (GRID, {"M": 5}, ["M=5,T=f32", "M=5,T=f16"]),
        (ROWS, {}, ["M=1,T=f32", "M=17,T=f16"]),
        (ROWS, {"M": 17}, ["M=17,T=f16"]),
        (ROWS, {"M": 5}, ["M=5,T=f32", "M=5,T=f16"]),
        ("params: {M: 9, T: f16}\nsweep: {M: [1, 1, 2]}\n", {"T": "f32"}, ["M=1", "M=2"]),
    ],
)
def test_sweeps_and_pins(sweep, pins, labels):
    assert [case.id for case in cases(sweep + SIZED, params=pins)] == [f"w.yaml[{label}]" for label in labels]


def test_a_pin_reaches_the_parameters_that_depend_on_it():
    (case,) = cases(shaped("[$E]"), params={"D": 1})
    assert case.inputs["x"].tensor.shape == (2,)


def test_an_unknown_pin_is_a_usage_error():
    with pytest.raises(UsageError, match="did you mean 'M'"):
        cases(GRID + SIZED, params={"m": 1})


def test_the_limit_on_cases():
    axes = ", ".join(f"P{n}: [1, 2]" for n in range(100))
    (problem,) = problems(f"sweep: {{{axes}}}\n" + TENSORS + OPS)
    assert (problem.code, problem.message) == ("limit", "the sweep has over 10,000 cases")


def test_a_name_that_set_could_not_pin_is_refused():
    (problem,) = problems("sweep: {a=b: [1, 2]}\n" + TENSORS + OPS)
    assert str(problem.location) == "w.yaml:1:9"


_TEXT = st.text(st.characters(codec="utf-8"), max_size=6)
_SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False) | _TEXT
_KEYS = _TEXT.filter(lambda key: key != "<<")


@given(st.recursive(_SCALARS, lambda inner: st.lists(inner) | st.dictionaries(_KEYS, inner), max_leaves=4))
@pytest.mark.slow
def test_a_spelt_value_reads_back_as_itself(value):
    assert spell(value).isprintable()
    assert repr(read_text(spell(value), "").data) == repr(value)


def test_nan_is_spelt_as_yaml_does():
    assert spell({"a": [math.nan]}) == "{a: [.nan]}"


@pytest.mark.parametrize(
    "sweep",
    [
        """{V: [1, 1.0, '1', true, null, '', 'a b', "it's; $(x)", [1, [2]], {a: .nan}, "\\e\\n"], W: [x, -1e-5]}""",
        "[{V: 1}, {V: 1, W: 2}, {V: 2, W: 2}, {W: [1, 2]}]",
    ],
)
def test_a_repro_command_selects_its_case_alone(sweep):
    path = write(f"sweep: {sweep}\n" + TENSORS + OPS, "-my file.yaml")
    results = checked(collect([path], Overrides()))
    assert len({result.id for result in results}) == len(results) > 3
    for result in results:
        program, file, *options = shlex.split(result.repro)
        assert (program, file, set(options[::2])) == ("aclrun", "./-my file.yaml", {"--set"})
        assert [again.id for again in checked(collect([file], overrides(options[1::2])))] == [result.id]
