"""Mistakes with images, rows, attention and views get a located error that gives the shapes. No device is needed."""

import pytest

from aclrun import Sketch, WorkloadError
from aclrun.case import check_case
from aclrun.core import limits
from aclrun.ops import OPERATORS
from aclrun.ops.pointwise import Pointwise
from aclrun.planner.graph import build_graph
from aclrun.planner.lowering import lower
from aclrun.report.operators import example_text
from aclrun.verifier.reference import end_to_end
from aclrun.workload.reader import read_text
from aclrun.workload.writer import to_text
from tests.support.front_end import cases, in_empty_folder, problems  # noqa: F401
from tests.support.running import op, plan_of, tensor, workload
from tests.workload.test_schema import complaints

TENSORS = """\
params: {TWO: 2, PAIR: [2, 1], WORD: Same}
tensors:
  x: {shape: [1, 6, 7, 4]}
  nhwc: {shape: [1, 6, 7, 4], layout: nhwc}
  nchw: {shape: [1, 6, 7, 4], layout: nchw}
  w: {shape: [8, 3, 3, 4]}
  narrow: {shape: [9, 3, 3, 2]}
  each: {shape: [3, 3, 6]}
  first: {shape: [1, 4, 6, 7]}
  first_w: {shape: [8, 4, 3, 3]}
  row: {shape: [4]}
  one: {shape: []}
  bytes: {shape: [1, 6, 7, 4], dtype: u8}
  byte_w: {shape: [8, 3, 3, 4], dtype: s8}
  ints: {shape: [4], dtype: s32}
  kv: {shape: [1, 4, 7, 4]}
ops:
"""
X = "[1, 6, 7, 4]"
MISTAKES = [
    ("conv2d, in: [x, narrow]", "shape", "narrow", [X, "read as nhwc", "4 channels", "[9, 3, 3, 2]", "takes 2"]),
    ("conv2d, in: [nchw, w]", "shape", "w", ["6 channels", "[O, C/groups, kh, kw]", "takes 3"]),
    ("conv2d, in: [x, narrow], groups: 2", "shape", "narrow", ["9 filters", "2 groups"]),
    ("conv2d, in: [x, w], groups: 0", "attribute", "0", ["at least 1"]),
    ("conv2d, in: [x, w, row]", "shape", "row", ["[4]", "8 channels"]),
    ("conv2d, in: [x, w], dilation: 3", "shape", "[x, w]", ["7x7", X, "6x7"]),
    ("conv2d, in: [x, nchw]", "layout", "nchw", [X, "nchw", "read as nhwc"]),
    ("conv2d, in: [row, w]", "shape", "row", ["[N, H, W, C]", "rank 1"]),
    ("conv2d, in: [x, 2]", "shape", "2", ["[O, kh, kw, C/groups]"]),
    ("conv2d, in: [x]", "schema", "[x]", ["1 operand under", "2 to 3", "bias?"]),
    ("conv2d, in: [x, w], stride: [1, 2, 3]", "attribute", "[1, 2, 3]", ["[h, w]"]),
    ("conv2d, in: [x, w], stride: 0", "attribute", "0", ["from 1"]),
    ("conv2d, in: [x, w], pad: [1, 1]", "attribute", "[1, 1]", ["[top, bottom, left, right]"]),
    ("conv2d, in: [x, w], pad: valid", "schema", "valid", ["a number, a list or the word same"]),
    ("conv2d, in: [first, first_w]", "shape", "first_w", ["has 7 channels", "`layout: nchw`"]),
    ("mean, in: x", "schema", "mean", ["`aclrun ops`"]),
    ("conv2d, in: [x, w], pad: 1000000", "limit", "{op", ["64 GiB"]),
    ("conv2d, in: [x, w], input_zero_point: 3", "attribute", "3", ["8-bit"]),
    ("conv2d, in: [bytes, w]", "dtype", "[bytes, w]", ["u8, f32"]),
    ("conv2d, in: [bytes, byte_w], input_zero_point: ints", "shape", "ints", ["summed axis"]),
    ("conv2d, in: [bytes, byte_w], weight_zero_point: ints", "shape", "ints", ["8 values"]),
    ("depthwise_conv2d, in: [x, each]", "shape", "each", [X, "4 channels", "[3, 3, 6]"]),
    ("depthwise_conv2d, in: [x, w]", "shape", "w", ["[kh, kw, C * multiplier]"]),
    ("pool2d, in: x", "attribute", "{op", ["size", "global"]),
    ("pool2d, in: x, size: 2, global: true", "attribute", "2", ["size", "global"]),
    ("pool2d, in: x, size: [2, 8]", "shape", "x", ["2x8", X]),
    ("pool2d, in: x, size: 2, pad: 2", "shape", "2", ["wholly in the padding"]),
    ("pool2d, in: bytes, size: 2, mode: avg", "dtype", "bytes", ["cast"]),
    ("resize, in: x", "schema", "{op", ["size"]),
    ("resize, in: bytes, size: 2", "dtype", "bytes", ["bilinear"]),
    ("resize, in: x, size: 2, align_corners: true", "attribute", "true", ["top_left"]),
    ("add, in: [nhwc, nchw]", "layout", "[nhwc, nchw]", [X, "as nhwc", "as nchw"]),
    ("concat, in: [nhwc, nchw]", "layout", "[nhwc, nchw]", [X, "as nhwc", "as nchw"]),
    ("softmax, in: x, axis: 4", "attribute", "4", [X, "-4 to 3"]),
    ("softmax, in: one", "attribute", "{op", ["no axis"]),
    ("softmax, in: x, beta: .inf", "attribute", ".inf", ["finite"]),
    ("layer_norm, in: [x, each]", "shape", "each", ["gamma", "[3, 3, 6]", X]),
    ("rms_norm, in: [x, row], epsilon: -1", "attribute", "-1", ["from 0"]),
    ("reduce, in: x, axes: [1, -3]", "attribute", "[1, -3]", ["twice"]),
    ("reduce, in: ints, mode: mean", "dtype", "ints", ["mean"]),
    ("attention, in: [x, kv, kv]", "shape", "kv", [X, "[1, 4, 7, 4]", "divide"]),
    ("attention, in: [x, x, kv]", "shape", "kv", [X, "[1, 4, 7, 4]", "share"]),
    ("attention, in: [x, x, x, row]", "shape", "row", ["mask", "[1, 6, 7, 7]"]),
    ("reshape, in: x, shape: [5, -1]", "shape", "[5, -1]", [X, "168 elements"]),
    ("reshape, in: x, shape: [-1, -1]", "attribute", "[-1, -1]", ["one may be -1"]),
    ("reshape, in: x, shape: [-1], layout: nchw", "layout", "nchw", ["rank 4"]),
    ("transpose, in: x, perm: [0, 1, 1, 2]", "attribute", "[0, 1, 1, 2]", [X, "once"]),
    ("slice, in: x, axis: 1, start: 6", "shape", "{op", [X, "nothing"]),
    ("slice, in: x, step: 0", "attribute", "0", ["step"]),
    ("concat, in: [x, w]", "shape", "w", [X, "[8, 3, 3, 4]"]),
    (f"concat, in: [{'x, ' * limits.OPERANDS}x]", "limit", "[x, x", [str(limits.OPERANDS)]),
    ("pad, in: x, widths: [[1, 1]]", "attribute", "[[1, 1]]", [X]),
    ("pad, in: row, widths: [[-1, 1]]", "attribute", "[[-1, 1]]", ["negative"]),
    ("pad, in: ints, widths: [[1, 1]], value: 0.5", "attribute", "0.5", ["s32"]),
    ("gather, in: [x, row]", "dtype", "[x, row]", ["f32, s32"]),
    ("gather, in: [x, 0.5]", "dtype", "0.5", ["s32"]),
]


def text_with(entry):
    return f"{TENSORS}  - {{op: {entry}}}\n"


@pytest.mark.parametrize(("entry", "code", "marked", "words"), MISTAKES, ids=[each[0][:60] for each in MISTAKES])
def test_a_mistake_is_located_and_explained(entry, code, marked, words):
    (problem,) = problems(text_with(entry))
    where = problem.location
    assert (problem.code, where.line) == (code, TENSORS.count("\n") + 1)
    assert where.text[where.column - 1 :].startswith(marked)
    assert [word for word in words if word not in problem.message] == []


@pytest.mark.parametrize(
    ("entry", "shape"),
    [
        ("Conv2D, in: [x, w, 0.5], stride: [$TWO, 1], pad: SAME", (1, 3, 7, 8)),
        ("conv2d, in: [x, w], stride: $PAIR, pad: $WORD, dilation: 1.0", (1, 3, 7, 8)),
        ("conv2d, in: [x, w], stride: 1000000, dilation: 500000, pad: 1000000", (1, 2, 2, 8)),
        ("pool2d, in: nchw, mode: AVG, size: Global", (1, 6, 1, 1)),
        ("resize, in: nchw, size: [$(3 * TWO), 5], mode: Nearest, sampling: TOP_LEFT", (1, 6, 6, 5)),
        ("layer_norm, in: [x, 1, 0]", (1, 6, 7, 4)),
        ("attention, in: [x, x, x, 0]", (1, 6, 7, 4)),
        ("reduce, in: x, axes: []", (1, 6, 7, 4)),
        ("reshape, in: x, shape: [$TWO, -1, 1, 1], layout: NCHW", (2, 84, 1, 1)),
        ("slice, in: row, start: -9000000000000000000, step: 9000000000000000000", (1,)),
        ("pad, in: row, widths: [$PAIR]", (7,)),
        ("gather, in: [x, -1], axis: 1", (1, 7, 4)),
    ],
)
def test_what_the_format_allows_is_taken_by_us_and_by_the_published_schema(entry, shape):
    (case,) = cases(text_with(entry))
    graph = build_graph(case)
    values = end_to_end(graph, {each.tensor: each.data() for each in case.inputs.values()})
    assert graph.outputs["out"].shape == values[graph.outputs["out"]].shape == shape
    assert complaints(text_with(entry)) == []


@pytest.mark.parametrize(
    "entry", ["conv2d, pad: valid", "conv2d, stride: [1.5, 1]", "pad, widths: [1, 1]", "reshape, shape: 4", "resize"]
)
def test_the_published_schema_rejects_slips(entry):
    assert complaints(text_with(entry))


ODD = [
    0,
    -1,
    2**20,
    2**31,
    2**63,
    10**400,
    1e300,
    float("nan"),
    [],
    [2**20] * 2,
    [2**70, 1],
    [[0, 2**70], [0, 0]],
    [[]],
]


@pytest.mark.parametrize("name", [name for name, each in OPERATORS.items() if not isinstance(each, Pointwise)])
def test_any_value_of_an_attribute_and_a_number_for_any_operand_is_planned_or_refused(name):
    given = read_text(example_text(OPERATORS[name]), "").data
    (entry,) = given["ops"]
    changes = [{each.name: value} for each in OPERATORS[name].attributes if not each.words for value in ODD]
    for at in range(len(entry["in"])):
        changes += [{"in": [*entry["in"][:at], number, *entry["in"][at + 1 :]]} for number in (1, 10**400)]
    for change in changes:
        try:
            plan = plan_of(workload(given["tensors"], entry | change))
        except WorkloadError as error:
            message = str(error)
            assert " error: " in message
        else:
            assert [store.tensor for store in lower(plan.groups[0]).stores] == [plan.graph.outputs["out"]]


def test_a_sketch_takes_lists_tuples_and_optional_operands():
    sketch = Sketch()
    x, w = sketch.tensor("x", shape=(1, 4, 6, 7), layout="nchw"), sketch.tensor("w", shape=(8, 4, 3, 3))
    assert "4 channels" in sketch.is_supported_op("conv2d", x, w, groups=2).reason
    y = sketch.create_op("conv2d", x, w, stride=(2, 1), pad=[1, 1, 0, 0])
    assert (y.shape, y.layout) == ((1, 8, 3, 5), "nchw")
    assert "one main loop" in sketch.validate_op("pool2d", y, size=2).reason
    assert "another place" in sketch.validate_op("slice", y, axis=1, stop=2).reason
    assert sketch.validate_op("reshape", y, shape=(8, -1))
    padded = sketch.create_op("pad", y, widths=((0, 0), (0, 0), (1, 1), (0, 2)))
    assert sketch.validate_op("layer_norm", padded, 2.0)
    assert sketch.create_op("concat", padded, padded, padded, axis=-1).shape == (1, 8, 5, 21)
    assert check_case(cases(sketch.to_yaml())[0]).result.status == "passed"


def test_a_packed_matrix_is_refused_by_a_view():
    given = workload({"a": tensor(4, 4)}, op("interleave4x4", "a"), op("transpose"))
    assert [problem.code for problem in problems(to_text(given))] == ["layout"]
