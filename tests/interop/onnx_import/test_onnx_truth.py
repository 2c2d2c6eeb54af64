"""Models that a careless import gets wrong or refuses. Each runs on the device, and must give ONNX Runtime's values."""

import numpy as np
import pytest

from tests.interop.onnx_import.onnx_nodes import on_device
from tests.support.onnx_models import agreeing, model, operators

INT64 = np.iinfo(np.int64)
BLEND = "p = Softmax(z); y = MatMul(p, v)"


def drawn(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.fixture
def imported(device):
    """The operators of a model's workload, once that has agreed."""
    return lambda made, **given: operators(agreeing(made, on_device, **given))


def test_heads_that_are_tiled_are_not_taken_for_groups(imported):
    body = f"""a = Expand(k, twice); b = Reshape(a, heads); c = Expand(u, twice); v = Reshape(c, heads);
        t = Transpose<perm=[0,1,3,2]>(b); z = MatMul(q, t); {BLEND}"""
    signature = "(float[1,6,2,4] q, float[1,3,1,5,4] k, float[1,3,1,5,4] u) => (float[1,6,2,4] y)"
    assert "attention" in imported(model(signature, body, twice=[2, 3, 1, 5, 4], heads=[1, 6, 5, 4]))


def test_an_f32_bias_on_f16_scores_is_not_rounded(imported):
    signature = "(float16[2,3,8] q, float16[2,8,5] t, float16[2,5,8] v, float[2,1,5] bias) => (float16[2,3,8] y)"
    body = "s = MatMul(q, t); w = Cast<to=1>(s); z = Add(w, bias); p = Softmax(z); n = Cast<to=10>(p); y = MatMul(n, v)"
    assert "attention" in imported(model(signature, body), tolerance=2e-3, bias=3000 + drawn(2, 1, 5))


def masked(body, keep, **weights):
    signature = f"(float[2,3,8] q, float[2,8,4] t, float[2,4,8] v, bool{keep} keep) => (float[2,3,8] y)"
    return model(signature, f"s = MatMul(q, t); {body}", never=-np.inf, zero=0.0, **weights)


def test_a_where_hides_keys_that_are_nan(imported):
    keep = np.array([True, False, True, False])
    made = masked(f"z = Where(keep, s, never); {BLEND}", [4])
    assert "attention" in imported(made, keep=keep, t=np.where(keep, drawn(2, 8, 4), np.nan))


def test_a_where_that_hides_nan_from_only_some_queries_stays():
    t = drawn(2, 8, 4)
    t[:, :, 3] = np.nan
    made = masked(f"z = Where(keep, s, never); {BLEND}", [3, 4])
    assert "attention" not in operators(agreeing(made, keep=np.tri(3, 4, 1), t=t))


@pytest.mark.parametrize("fill", [-1e9, -3.4e38, -np.inf])
def test_a_row_with_every_key_replaced(imported, fill):
    """It gets the mean of v, or NaN."""
    made = masked(f"z = Where(keep, s, fill); {BLEND}", [2, 1, 4], fill=fill)
    assert "attention" in imported(made, keep=[[[1, 1, 0, 1]], [[0, 0, 0, 0]]], q=drawn(2, 3, 8) * 50, tolerance=1e-4)


def test_a_finite_causal_mask_leaves_later_keys_to_a_padded_row():
    body = f"c = Add(s, lower); m = Where(keep, zero, least); z = Add(c, m); {BLEND}"
    made = masked(body, [4], least=-3e38, lower=np.where(np.tri(3, 4, 1), 0, -3e38))
    assert "attention" in operators(agreeing(made, keep=[0, 0, 1, 1]))


def test_two_finite_masks_may_add_up_to_infinity(imported):
    body = f"c = Where(keep, s, least); m = Where(keep, zero, least); z = Add(c, m); {BLEND}"
    assert "attention" in imported(masked(body, [2, 1, 4], least=-3e38), keep=[[[1, 0, 0, 1]], [[0] * 4]])


@pytest.mark.parametrize("spoilt", ["q", "t", "v"])
def test_a_guard_removes_nan_from_the_weights_and_not_from_v(spoilt):
    data = {"q": drawn(2, 3, 8), "t": drawn(2, 8, 4), "v": drawn(2, 4, 8)}
    data[spoilt][0, 1, 2] = np.nan
    made = masked("p = Softmax(s); n = IsNaN(p); g = Where(n, zero, p); y = MatMul(g, v)", [1])
    assert "attention" in operators(agreeing(made, **data))


@pytest.mark.parametrize("fill", [-1e9, -3.4e38])
def test_self_attention_needs_no_steps_beside_it(fill):
    body = """q = MatMul(x, a); k = MatMul(x, b); v = MatMul(x, c); t = Transpose<perm=[0,2,1]>(k); s = MatMul(q, t);
        z = Where(keep, s, fill); p = Softmax(z); n = IsNaN(p); g = Where(n, zero, p); y = MatMul(g, v)"""
    weights = dict.fromkeys("abc", (4, 4))
    made = model("(float[2,3,4] x, bool[3,3] keep) => (float[2,3,4] y)", body, fill=fill, zero=0.0, **weights)
    found = operators(agreeing(made, keep=np.tri(3, 3, -1)))
    assert (found[-1], found.count("where"), "reduce" in found) == ("attention", 1, False)


def test_a_factor_that_widens_a_convolutions_one_channel(imported):
    made = model(
        "(float[1,3,4,4] x) => (float[1,5,3,3] y)", "c = Conv(x, w); y = Mul(c, g)", w=(1, 3, 2, 2), g=(5, 1, 1)
    )
    assert imported(made) == ["conv2d", "mul"]


def test_a_gain_that_widens_a_norms_one_column():
    body = "n = LayerNormalization(x, one); y = Add(n, bias)"
    made = model("(float[3,1] x) => (float[3,4] y)", body, one=[1.0], bias=(4,))
    assert operators(agreeing(made)) == ["layer_norm", "add"]


@pytest.mark.parametrize("before", ["c = Identity(x)", "c = Conv(x, w)"])
def test_batch_norm_in_f16_keeps_a_large_mean(imported, before):
    weights = {"g": [1.4, 0.6], "b": [0.3, -0.1], "m": [900, 900], "v": [1.2, 0.8], "w": np.eye(2).reshape(2, 2, 1)}
    made = model(
        "(float16[3,2,4] x) => (float16[3,2,4] y)",
        f"{before}; y = BatchNormalization(c, g, b, m, v)",
        **{name: np.float16(given) for name, given in weights.items()},
    )
    assert "mul" in imported(made, tolerance=2e-3, x=900 + drawn(3, 2, 4))


@pytest.mark.parametrize(("terms", "last"), [(33025, "dequantize"), (33026, "matmul")])
def test_a_sum_of_dequantized_products_is_in_s32_only_where_it_fits(imported, terms, last):
    body = "a = DequantizeLinear(x, s); b = DequantizeLinear(w, s); y = MatMul(a, b)"
    made = model(f"(uint8[1,{terms}] x) => (float[1,2] y)", body, s=0.01, w=np.full((terms, 2), 255, "u1"))
    assert imported(made, tolerance=1e-3, x=np.full((1, terms), 255))[-1] == last


def test_softplus_keeps_small_results_and_does_not_overflow(imported):
    made = model("(float[6] x) => (float[6] y)", "s = Softplus(x); y = Log(s)")
    assert imported(made, x=[-60, -20, -16, -9, 0.5, 1000]) == ["softplus", "log"]


@pytest.mark.parametrize(
    ("size", "wanted", "attributes"),
    [
        (5, 3, "kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1]"),
        (2, 1, "kernel_shape=[3,3], strides=[2,2]"),
    ],
)
@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_pooling_in_ceil_mode(imported, operator, size, wanted, attributes):
    signature = f"(float[1,3,{size},{size}] x) => (float[1,3,{wanted},{wanted}] y)"
    assert imported(model(signature, f"y = {operator}<{attributes}, ceil_mode=1>(x)", 18)) == ["pool2d"]


@pytest.mark.parametrize(
    ("opset", "folded"),
    [
        (19, "AveragePool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1, count_include_pad=1>(image)"),
        (11, "Unsqueeze<axes=[-2,-1]>(row)"),
        (11, "Unsqueeze<axes=[1,0]>(row)"),
        (9, "Squeeze<axes=[2,0]>(column)"),
        (18, "GatherElements<axis=1>(table, picks)"),
        (18, "Gather(row, turned)"),
    ],
)
def test_constants_that_onnxs_reference_gets_wrong(imported, opset, folded):
    weights = {"image": (1, 1, 6, 6), "row": (3,), "column": (1, 3, 1), "table": (3, 70), "picks": [[69, 0, 5]]}
    body = f"turned = Transpose(square); c = {folded}; y = Add(x, c)"
    made = model("(float[1,3,3,3] x) => (float[1,3,3,3] y)", body, opset, square=np.tri(3, dtype=int), **weights)
    assert imported(made) == ["add"]


@pytest.mark.parametrize(
    ("size", "scale", "wanted", "attributes"),
    [
        (9, 1 / 3, 3, 'coordinate_transformation_mode="asymmetric", nearest_mode="floor"'),
        (10, 0.7, 7, 'mode="linear"'),
        (4, 0.6, 2, 'mode="linear", coordinate_transformation_mode="align_corners"'),
        (2500, 2.0, 5000, 'mode="linear"'),
    ],
)
def test_resize_has_onnx_runtimes_sizes_and_coordinates(imported, size, scale, wanted, attributes):
    signature = f"(float[1,1,2,{size}] x) => (float[1,1,2,{wanted}] y)"
    assert imported(model(signature, f"y = Resize<{attributes}>(x, , scales)", 13, scales=[1, 1, 1, scale])) == [
        "resize"
    ]


def test_prelu_before_it_had_a_definition(imported):
    assert "where" in imported(model("(float[1,3,2,2] x) => (float[1,3,2,2] y)", "y = PRelu(x, a)", 9, a=(3, 1, 1)))


@pytest.mark.parametrize("rows", ["fixed", "given"])
def test_assignment_to_some_rows(imported, rows):
    signature = "(float[5,3] x, float[2,3] u, int64[2,1] given) => (float[5,3] y)"
    assert "gather" in imported(model(signature, f"y = ScatterND(x, {rows}, u)", fixed=[[1], [2]]), given=[[-1], [0]])


def test_integer_division_and_both_remainders(imported):
    signature = "(int64[6] a, int64[6] b) => (int64[6] q, int64[6] m, int64[6] f)"
    made = model(signature, "q = Div(a, b); m = Mod(a, b); f = Mod<fmod=1>(a, b)")
    assert "div" in imported(made, tolerance=0, a=[7, -7, 7, -7, -1, 2**31 - 1], b=[3, 3, -3, -3, 5, 7])


def test_a_concat_of_more_operands_than_a_kernel_takes(imported):
    parts = "".join(f"p{at} = Slice<starts=[{at}], ends=[{at + 1}]>(x);" for at in range(100))
    body = f"{parts} y = Concat<axis=0>({', '.join(f'p{at}' for at in range(99, -1, -1))})"
    assert imported(model("(float[100] x) => (float[100] y)", body, 9), tolerance=0).count("concat") == 3


def test_the_least_of_two_constants_beyond_s32():
    body = "m = Min(large, most); d = Div(m, step); y = Add(x, d)"
    made = model("(int64[2] x) => (int64[2] y)", body, large=2**40, most=INT64.max, step=2**30)
    assert agreeing(made, tolerance=0)["ops"] == [{"op": "add", "in": ["x", 1024], "out": "y"}]


def test_bounds_beyond_s32(imported):
    signature = "(int64[4] x) => (int64[4] c, int64[4] m, bool[4] l, bool[4] e)"
    body = "c = Clip(x, zero, most); m = Max(x, least); l = Less(x, mixed); e = Equal(x, most)"
    made = model(signature, body, zero=0, most=INT64.max, least=INT64.min, mixed=[INT64.min, 3, -1, INT64.max])
    assert "min" in imported(made, tolerance=0, x=[-(2**31), -5, 7, 2**31 - 1])
