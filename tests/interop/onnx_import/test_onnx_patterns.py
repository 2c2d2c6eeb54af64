"""Spelt-out forms become one operator, near misses do not, and either way the results are ONNX Runtime's."""

import numpy as np
import onnx
import pytest

from aclrun.ir.dtypes import DType
from tests.support.onnx_models import agreeing, model, operators

ROWS = "(float[2,3,8] x) => (float[2,3,8] y)"
NUMBERS = {"half": 0.5, "one": 1.0, "two": 2.0, "three": 3.0, "eps": 1e-3, "root2": 2**0.5}
NUMBERS |= {"cubic": 0.044715, "slope": (2 / np.pi) ** 0.5, "near": 1.42}
ERF = "a = Div(x, root2); b = Erf(a); c = Add(b, one);"
CENTRED = "m = ReduceMean<axes=[-1]>(x); d = Sub(x, m);"
ROOT = "v = ReduceMean<axes=[-1]>(s); e = Add(v, eps); r = Sqrt(e);"
NORM = f"{CENTRED} s = Pow(d, two); {ROOT} n = Div(d, r); p = Mul(n, gain); y = Add(p, bias)"
SHIFTED = "m = ReduceMax<axes=[1]>(x); d = Sub(x, m); e = Exp(d); a = Constant<value_ints=[1]>(); s = ReduceSum(e, a);"
FORMS = {
    "softmax": (f"{SHIFTED} y = Div(e, s)", ["softmax"]),
    "log-softmax": (f"{SHIFTED} l = Log(s); y = Sub(d, l)", ["softmax"]),
    "gelu": (f"{ERF} d = Mul(x, c); y = Mul(d, half)", ["gelu"]),
    "gelu, halved first": (f"{ERF} d = Mul(half, x); y = Mul(c, d)", ["gelu"]),
    "gelu of a product": (f"u = Mul(x, x); {ERF.replace('(x', '(u')} d = Mul(c, half); y = Mul(u, d)", ["mul", "gelu"]),
    "tanh gelu": (
        "a = Pow(x, three); b = Mul(a, cubic); c = Add(x, b); d = Mul(c, slope); e = Tanh(d); f = Add(e, one);"
        "g = Mul(x, half); y = Mul(g, f)",
        ["gelu"],
    ),
    "silu": ("a = Sigmoid(x); y = Mul(a, x)", ["silu"]),
    "layer norm": (NORM, ["layer_norm"]),
    "layer norm without a gain": (f"{CENTRED} s = Mul(d, d); {ROOT} y = Div(d, r)", ["layer_norm"]),
    "rms norm": (f"s = Pow(x, two); {ROOT} i = Div(one, r); n = Mul(x, i); y = Mul(gain, n)", ["rms_norm"]),
    "a bias before the gain": (
        f"s = Mul(x, x); {ROOT} n = Div(x, r); p = Add(n, bias); y = Mul(p, gain)",
        ["rms_norm", "mul"],
    ),
}
NEAR_MISSES = {
    "a maximum along another axis": f"{SHIFTED.replace('axes=[1]', 'axes=[2]')} y = Div(e, s)",
    "another constant": f"{ERF.replace('root2', 'near')} d = Mul(x, c); y = Mul(d, half)",
    "a second reader": f"{ERF} d = Mul(x, c); e = Mul(d, half); y = Add(e, b)",
    "another axis": NORM.replace("[-1]", "[1]"),
    "another power": NORM.replace("Pow(d, two)", "Abs(d)"),
    "a norm's second reader": NORM.replace("(p, bias)", "(p, v)"),
}


def rows(body):
    return model(ROWS, body, gain=(8,), bias=(8,), **NUMBERS)


@pytest.mark.parametrize("form", FORMS)
def test_activations_and_norms(form):
    body, wanted = FORMS[form]
    assert operators(agreeing(rows(body), x=np.linspace(-5, 5, 48).reshape(2, 3, 8) ** 3 / 25)) == wanted


@pytest.mark.parametrize("form", NEAR_MISSES)
def test_near_misses_stay_spelt_out(form):
    assert not {"gelu", "layer_norm", "rms_norm", "softmax"} & set(operators(agreeing(rows(NEAR_MISSES[form]))))


HEADS = "(float[2,4,5,8] q, float[2,4,5,8] k, float[2,4,5,8] v, bool[2,1,1,5] keep) => (float[2,4,5,8] y)"
KEYS = "t = Transpose<perm=[0,1,3,2]>(k);"
SCORES = f"{KEYS} s = MatMul(q, t);"
BLEND = "p = Softmax<axis=-1>(z); y = MatMul(p, v)"
KEEP = np.array([[1, 1, 0, 1, 0], [1, 0, 1, 1, 1]]).reshape(2, 1, 1, 5)
ATTENTIONS = {
    "plain": f"{KEYS} z = MatMul(q, t); {BLEND}",
    "divided and masked": f"{SCORES} d = Div(s, three); f = Cast<to=1>(keep); i = Sub(one, f); m = Mul(i, least);"
    f"z = Add(d, m); {BLEND}",
    "masked, then scaled": f"{SCORES} d = Add(table, s); z = Mul(d, half); {BLEND}",
    "replaced scores": f"{SCORES} d = Where(keep, s, least); z = Add(d, table); {BLEND}",
    "split scale and NaN guard": f"{KEYS} a = Mul(q, half); b = Mul(t, half); s = MatMul(a, b);"
    "m = Where(keep, zero, never); z = Add(s, m); p = Softmax<axis=-1>(z); n = IsNaN(p); g = Where(n, zero, p);"
    "y = MatMul(g, v)",
    "one batch axis": "a = Reshape(q, flat); b = Reshape(k, flat); c = Reshape(v, flat);"
    "t = Transpose<perm=[0,2,1]>(b);"
    "s = MatMul(a, t); u = Reshape(s, square); m = Where(keep, zero, least); w = Add(u, m); z = Reshape(w, squares);"
    "p = Softmax<axis=-1>(z); o = MatMul(p, c); y = Reshape(o, heads)",
    "causal": f"{SCORES} z = Where(lower, s, least); {BLEND}",
}


def heads(body):
    shapes = {"flat": [8, 5, 8], "square": [2, 4, 5, 5], "squares": [8, 5, 5], "heads": [2, 4, 5, 8]}
    masks = {"least": -3.4e38, "never": -np.inf, "zero": 0.0, "table": (4, 5, 5), "lower": np.tri(5, dtype=bool)}
    return model(HEADS, body, **NUMBERS, **shapes, **masks)


@pytest.mark.parametrize("form", ATTENTIONS)
def test_attention(form):
    workload = agreeing(heads(ATTENTIONS[form]), keep=KEEP)
    (entry,) = (entry for entry in workload["ops"] if entry["op"] in ("attention", "softmax", "matmul"))
    assert (entry["op"], entry.get("causal", False)) == ("attention", form == "causal")


@pytest.mark.parametrize(
    "body",
    [
        f"{KEYS} z = MatMul(q, t); {BLEND.replace('-1', '2')}",
        f"{SCORES} z = Where(keep, s, half); {BLEND}",
        f"{KEYS} z = MatMul(q, t); p = Softmax<axis=-1>(z); o = MatMul(p, v); m = ReduceMax(p); y = Add(o, m)",
    ],
)
def test_what_is_not_quite_attention_stays_spelt_out(body):
    assert "attention" not in operators(agreeing(heads(body), keep=KEEP))


@pytest.mark.parametrize(("floats", "hiding"), [(None, -1e30), (DType.F16, -1e30)])
def test_a_mask_stays_finite(floats, hiding):
    workload = agreeing(heads(ATTENTIONS["divided and masked"]), floats=floats, tolerance=3e-3, keep=KEEP)
    assert ["_", hiding] in [entry.get("in") for entry in workload["ops"]]


@pytest.mark.skipif(not onnx.defs.has("Attention"), reason="this release of onnx has no Attention")
def test_heads_are_shared_and_not_repeated():
    signature = "(float[2,4,5,8] q, float[2,2,7,8] k, float[2,2,7,8] v) => (float[2,4,5,8] y)"
    workload = agreeing(model(signature, "y = Attention(q, k, v)", opset=23))
    assert [(entry["op"], entry["in"]) for entry in workload["ops"]] == [("attention", ["q", "k", "v"])]


@pytest.mark.parametrize(
    ("groups", "bias", "wanted"), [(1, "", "conv2d"), (2, ", b", "conv2d"), (4, ", b", "depthwise_conv2d")]
)
def test_batch_norm_goes_into_the_convolution(groups, bias, wanted):
    body = f"c = Conv<group={groups}, pads=[1,0,0,1]>(x, w{bias}); y = BatchNormalization(c, g, o, m, v)"
    weights = {"w": (8, 4 // groups, 3, 2), "v": np.linspace(0.1, 2, 8), **dict.fromkeys("bgom", (8,))}
    workload = agreeing(model("(float[2,4,6,5] x) => (float[2,8,5,5] y)", body, **weights))
    assert [entry["op"] for entry in workload["ops"]] == [wanted]
    assert workload["tensors"]["x"]["layout"] == "nchw"
    assert len(workload["tensors"]) == 3


SIBLINGS = "(float[2,3,8] x) => (float[2,3,4] y, float[2,3,6] z)"
ENDS = "p = Add(bp, a); q = Add(b, bq); y = Tanh(p); z = Relu(q)"


@pytest.mark.parametrize("ends", [ENDS, ENDS.replace("Add(b, bq)", "Identity(b)")])
def test_products_of_one_input_are_merged(ends):
    made = model(SIBLINGS, f"a = MatMul(x, u); b = MatMul(x, w); {ends}", u=(8, 4), w=(8, 6), bp=(4,), bq=(6,))
    assert operators(agreeing(made)) == ["matmul", "add", "slice", "tanh", "slice", "relu"]


def test_products_that_meet_in_one_operator():
    body = "a = MatMul(x, u); b = MatMul(x, w); y = Add(a, b)"
    made = model("(float[3,8] x) => (float[3,1] y)", body, u=(8, 1), w=(8, 1))
    assert operators(agreeing(made)) == ["matmul", "slice", "slice", "add"]


def test_dynamically_quantized_products_are_merged_with_their_scales():
    random = np.random.default_rng(1)
    body = "i, s, zero = DynamicQuantizeLinear(x);" + "".join(
        f"m{n} = MatMulInteger(i, w{n}, zero, z{n}); c{n} = Cast<to=1>(m{n});"
        f"t{n} = Mul(s, s{n}); {n} = Mul(c{n}, t{n});"
        for n in "ab"
    )
    weights = {"wa": random.integers(0, 255, (8, 4), "u1"), "wb": random.integers(0, 255, (8, 6), "u1")}
    weights |= {
        "za": np.uint8(120),
        "zb": np.arange(100, 106, dtype="u1"),
        "sa": 0.01,
        "sb": np.linspace(0.01, 0.02, 6),
    }
    found = operators(agreeing(model(SIBLINGS, body + ENDS, bp=(4,), bq=(6,), **weights)))
    assert found[found.index("matmul") :] == ["matmul", "cast", "mul", "mul", "add", "slice", "tanh", "slice", "relu"]


@pytest.mark.parametrize(
    ("product", "shape", "axis", "on_integers"),
    [("MatMul", (4, 4), 1, True), ("MatMul", (4, 4), 0, False), ("Conv<pads=[1,1,1,1]>", (4, 4, 3, 3), 0, True)],
)
def test_a_product_of_dequantized_values_runs_on_integers(product, shape, axis, on_integers):
    body = f"a = DequantizeLinear(x, s, z); b = DequantizeLinear<axis={axis}>(w, t, o); y = {product}(a, b)"
    weights = {"w": np.random.default_rng(0).integers(-128, 127, shape, "i1"), "o": np.arange(4, dtype="i1")}
    made = model(
        "(uint8[1,4,4,4] x) => (float[1,4,4,4] y)", body, s=0.02, z=np.uint8(99), t=np.arange(1, 5) / 500, **weights
    )
    assert (operators(agreeing(made))[-1] == "dequantize") == on_integers
