"""YAML 1.2 as people and editors write it, and the limits on a file."""

import math

import pytest

from aclrun import WorkloadError
from aclrun.core import limits
from aclrun.workload.reader import read_file, read_text
from tests.support.front_end import OPS, TENSORS, in_empty_folder, problems, write  # noqa: F401


def refusal(content):
    with pytest.raises(WorkloadError) as caught:
        read_file(write(content), "w.yaml")
    (problem,) = caught.value.problems
    return problem


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("1e-5", 1e-5), ("1E3", 1000.0), (".5", 0.5), ("+3", 3), ("010", 10), ("0x1F", 31), ("0o17", 15)],
        *[(".inf", math.inf), ("-.INF", -math.inf), ("True", True), ("FALSE", False), ("~", None), ("", None)],
        *[(word, word) for word in ("on", "no", "y", "1_000", "1:30", "2024-01-02", "nan")],
        *[("'1'", "1"), ('"true"', "true"), ("!!str 1", "1")],
    ],
)
def test_scalars_follow_yaml_1_2(text, value):
    read = read_text(f"a: {text}", "").data["a"]
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_data_and_positions_do_not_depend_on_how_a_file_is_saved(encoding, newline):
    source = read_file(write(f"a: é{newline}größe: [1, 2]{newline}".encode(encoding)), "w.yaml")
    assert source.data == {"a": "é", "größe": [1, 2]}
    where = source.locate(("größe", 1))
    assert (str(where), where.text) == ("w.yaml:2:12", "größe: [1, 2]")


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later():
    text = "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {p: 3, <<: [*a, *b]}"
    assert read_text(text, "").data["c"] == {"p": 3, "q": 1, "r": 2}


def test_a_mistake_in_a_merged_mapping_is_shown_where_it_stands():
    (problem,) = problems("x-base: &base {shape: [0]}\ntensors:\n  x: {<<: *base}\n" + OPS)
    assert str(problem.location) == "w.yaml:1:24"


def test_document_markers_and_comments_are_ignored():
    assert read_text("%YAML 1.2\n---\n# note\na: 1  # note\n...\n---\n", "").data == {"a": 1}


@pytest.mark.parametrize("text", ["a:\nb: 1", "{a: , b: 1}", "{a: null, b: 1}", "a:   # note\nb: 1", "{b: 1, a:\n}"])
def test_a_key_with_a_colon_may_be_empty(text):
    source = read_text(text, "")
    assert (source.data, source.problems) == ({"a": None, "b": 1}, ())


@pytest.mark.parametrize(
    ("entry", "column", "advice"),
    [
        ("{shape: [4], dtype:f16}", 19, "put a space after the colon"),
        ("{shape: [4], const}", 19, "'const' is a key without a value"),
        ("{shape: [4], fill: 0,5}", 27, "a comma ends a value"),
    ],
)
def test_a_key_without_a_colon_is_not_dropped_in_silence(entry, column, advice):
    (problem,) = problems(f"tensors:\n  x: {entry}\n" + OPS)
    assert str(problem.location) == f"w.yaml:2:{column}"
    assert advice in problem.message


def test_a_duplicate_key_names_both_lines():
    (problem,) = problems(TENSORS + "  x: {shape: [5]}\n" + OPS)
    assert (str(problem.location), problem.message) == ("w.yaml:3:3", "duplicate key 'x'; it first stands on line 2")


@pytest.mark.parametrize(
    ("content", "where", "cause"),
    [
        ("a:\n\tb: 1", "2:1", "not tabs"),
        ("a: [1, 2\nb: 3", "2:2", "starts on line 1"),
        ("a:\xa01\nb: 2", "2:2", "line 1 has a no-break space"),
        ("a: {b:[1]}", "1:6", "put a space after the colon"),
        ("a: *b", "1:4", "no finished anchor &b"),
        ("a: &a [*a]", "1:8", "no finished anchor &a"),
        ("a: !!python/object/apply:len [[]]", "1:4", "tag"),
        ("a: 1\n---\nb: 2", "3:1", "second YAML document"),
        ("[1]: 2", "1:1", "a key must be text"),
        ("<<: 1", "1:5", "merges a mapping"),
        ("a: 1\nb: é\x00", "2:5", "control characters"),
        ("a: 1\nb: é".encode("cp1252"), "2:4", "save the file as UTF-8"),
    ],
)
def test_broken_yaml_is_refused_with_its_place(content, where, cause):
    problem = refusal(content)
    assert (problem.code, str(problem.location)) == ("schema", f"w.yaml:{where}")
    assert cause in problem.message


_DOUBLING = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(20))
_DEEPENING = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40))
_OVER_A_LIMIT = {
    "16 MiB": lambda: b"#" * (limits.FILE_BYTES + 1),
    "nest over 32": lambda: "[" * 100_000,
    "nest over 32 deep": lambda: _DEEPENING,
    "1,000,000 values": lambda: _DOUBLING,
}


@pytest.mark.parametrize("cause", _OVER_A_LIMIT)
def test_limits_on_a_file(cause):
    problem = refusal(_OVER_A_LIMIT[cause]())
    assert problem.code == "limit"
    assert cause in problem.message


def test_nesting_up_to_the_limit_is_read():
    assert read_text("[" * limits.NESTING + "]" * limits.NESTING, "").data


def test_the_limit_on_operators():
    (problem,) = problems(TENSORS + "ops: [&relu {op: relu}" + ", *relu" * limits.OPERATORS + "]")
    assert (problem.code, problem.message) == ("limit", "there are 20,001 operators, and the limit is 20,000")
