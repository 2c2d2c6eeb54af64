"""However a workload is damaged, the loader and the planner accept it or say where it is wrong."""

import copy
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aclrun.case import check_case
from aclrun.core.errors import WorkloadError
from aclrun.core.results import Status
from aclrun.ops import OPERATORS
from aclrun.workload import schema
from aclrun.workload.cases import Overrides, Workload
from aclrun.workload.objects import read_object
from aclrun.workload.reader import read_text
from tests.runner.test_own_kernel import SCALE
from tests.support.front_end import ROOT

TEXTS = [text for path in sorted((ROOT / "workloads").rglob("*.yaml")) if "hf://" not in (text := path.read_text())]
TEXTS += [SCALE] * 3
ATTRIBUTES = {each.name for operator in OPERATORS.values() for each in (*operator.attributes, *operator.settings)}
PARTS = (schema.OUTLINE, schema.TENSOR, schema.EXPECT, schema.KERNEL)
KEYS = sorted({*ATTRIBUTES, *(key for part in PARTS for key in part["properties"]), "in", "out", "op", "settings"})
WORDS = [*OPERATORS, "_", "x", "a", "b", "y", "u8", "s32", "f16", "nchw", "$M", "$(M / 0)", "$(9 ** 9 ** 9)", "\0", ""]
TOKENS = [*"[]{}:,-#'\"|>?!\n\t ", "&a ", "*a", "<<: ", "---\n", ".nan", "-.inf", "1e999", "9" * 30, "null", *WORDS]
SCALARS = st.one_of(st.none(), st.booleans(), st.integers(-2, 9), st.integers(), st.floats(), st.sampled_from(WORDS))
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(KEYS), inner), max_leaves=5
)


def check(read):
    try:
        workload = Workload(read())
        cases = [workload.case(swept, Overrides()) for swept in workload.combinations(Overrides())[:2]]
    except WorkloadError as error:
        messages = [str(error)]
    else:
        results = [check_case(case).result for case in cases]
        messages = [result.message for result in results if result.status is Status.INVALID]
    assert all(message.startswith("mutant") and " error: " in message for message in messages)


@settings(max_examples=400)
@given(
    st.sampled_from(TEXTS),
    st.randoms(use_true_random=True),
    st.lists(st.sampled_from(TOKENS) | st.text(max_size=3), min_size=1, max_size=3),
)
@pytest.mark.slow
def test_damaged_text(text, random, insertions):
    for insertion in insertions:
        start = random.randrange(len(text) + 1)
        text = text[:start] + insertion + text[start + random.choice((0, 1, 2, 5, 30)) :]
    check(lambda: read_text(text, "mutant", Path("no such folder")))


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list) and key != "values":
            yield from places(node[key])


@settings(max_examples=400)
@given(st.sampled_from(TEXTS), st.randoms(use_true_random=True), st.lists(VALUES, min_size=1, max_size=2))
@pytest.mark.slow
def test_damaged_structure(text, random, values):
    data = read_text(text, "").data
    for value in values:
        found = list(places(data))
        (node, key), (other, other_key) = random.choice(found), random.choice(found)
        match random.randrange(4):
            case 0:
                del node[key]
            case 1:
                node[key] = copy.deepcopy(other[other_key])
            case 2 if isinstance(node, dict):
                node[random.choice(KEYS)] = value
            case _:
                node[key] = value
    check(lambda: read_object(data, "mutant"))
