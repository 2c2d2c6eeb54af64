"""Faults planted in working kernels are caught with no tolerance given, and explained."""

import pytest

from aclrun.core.results import Status
from aclrun.fuzz.trials import Trial
from tests.support.running import op, tensor, workload

M, N, K = 9, 13, 256
THROUGH_F16 = """
float through_f16(float x) { ushort bits; vstore_half(x, 0, (half *)&bits); return vload_half(0, (half *)&bits); }
"""
GELU = "0.5f * x * (1 + erf(x * 0.70710678f))"
TERM = "a[m * K + k] * b[k * N + n]"
DENSE = f"""{THROUGH_F16}
__kernel void run(__global float *a, __global float *b, __global float *bias, __global float *y) {{
  const int m = get_global_id(1), n = get_global_id(0);
  float x = 0;
  for (int k = 0; k < K; k++) x += {TERM};
  x += bias[n];
  y[m * N + n] = {GELU};
}}"""
QUANTIZED = """
__kernel void run(__global const uchar *a, __global const char *b, __global int *y) {
  const int m = get_global_id(1), n = get_global_id(0);
  int sum = 0;
  for (int k = 0; k < K; k++) sum += (a[m * K + k] - 7) * b[k * N + n];
  y[m * N + n] = sum;
}"""
QUANTIZE = """
__kernel void run(__global const float *x, __global char *y) {
  const int at = get_global_id(1) * N + get_global_id(0);
  y[at] = convert_char_sat(rint(x[at] / 0.006f));
}"""
HALVES = """
__kernel void run(__global const float *x, __global half *y) {
  const int at = get_global_id(1) * N + get_global_id(0);
  vstore_half_rte(x[at] < 0 ? 0 : x[at], at, y);
}"""
BF16_PRODUCT = """
float wide(ushort bits) { return as_float((uint)bits << 16); }
ushort narrow(float x) { return (as_uint(x) + 0x7fff + (as_uint(x) >> 16 & 1)) >> 16; }
__kernel void run(__global const ushort *a, __global const ushort *b, __global ushort *y) {
  const int m = get_global_id(1), n = get_global_id(0);
  float x = 0;
  for (int k = 0; k < K; k++) x += wide(a[m * K + k]) * wide(b[k * N + n]);
  y[m * N + n] = narrow(x);
}"""
DEFINITIONS = {
    DENSE: workload(
        {"a": tensor(M, K), "b": tensor(K, N), "bias": tensor(N)},
        *(op("matmul", "a", "b"), op("add", "_", "bias"), op("gelu", out="y")),
    ),
    QUANTIZED: workload(
        {"a": tensor(M, K, dtype="u8"), "b": tensor(K, N, dtype="s8")},
        op("matmul", "a", "b", lhs_zero_point=7, out="y"),
    ),
    QUANTIZE: workload({"x": tensor(M, N)}, op("quantize", "x", to="s8", scale=0.006, out="y")),
    HALVES: workload(
        {"x": {"shape": [M, N], "values": [float("nan"), *(at / 7 - 3 for at in range(1, M * N))]}},
        *(op("relu", "x"), op("cast", to="f16", out="y")),
    ),
    BF16_PRODUCT: workload(
        {"a": tensor(M, K, dtype="bf16"), "b": tensor(K, N, dtype="bf16")}, op("matmul", "a", "b", out="y")
    ),
}
WRONG = "disagrees with numpy"
STORE = "y[m * N + n] ="
FAULTS = {
    "last term dropped": (DENSE, "k < K", "k < K - 1", WRONG),
    "first term counted twice": (DENSE, "float x = 0", "float x = a[m * K] * b[n]", WRONG),
    "f16 accumulator": (DENSE, f"x += {TERM}", f"x = through_f16(x + {TERM})", "lower precision"),
    "inputs cut to f16": (DENSE, "a[m * K + k]", "through_f16(a[m * K + k])", "lower precision"),
    "result cut to f16": (DENSE, GELU, f"through_f16({GELU})", "lower precision"),
    "bias doubled": (DENSE, "bias[n]", "2 * bias[n]", WRONG),
    "bias along the wrong axis": (DENSE, "bias[n]", "bias[m]", WRONG),
    "tanh GELU": (DENSE, "erf(x * 0.70710678f)", "tanh(0.79788456f * (x + 0.044715f * x * x * x))", WRONG),
    "operand transposed": (DENSE, "b[k * N + n]", "b[n * K + k]", WRONG),
    "edge unwritten": (DENSE, STORE, f"if (n < N - 3) {STORE}", "only the last 3 columns; never written"),
    "result read before it is written": (DENSE, STORE, "y[m * N + n] +=", WRONG),
    "one NaN": (DENSE, STORE, f"{STORE} m + n == 0 ? NAN :", "at [0, 0], got nan"),
    "write past the end": (DENSE, STORE, f"y[M * N + 1] = {STORE}", "past the end of 'y', by 2 elements"),
    "write before the start": (DENSE, STORE, f"y[-1] = {STORE}", "before the start of 'y', by 1 element"),
    "write past an input": (DENSE, STORE, f"bias[N] = {STORE}", "past the end of 'bias'"),
    "input changed": (DENSE, STORE, f"if (!m && !n) a[0] += 0x1p-22f; {STORE}", "changes its input 'a'"),
    "read past the end, times zero": (DENSE, "bias[n]", "bias[n] + 0 * bias[n + 1]", "only the last column"),
    "zero point's sign": (QUANTIZED, "- 7", "+ 7", WRONG),
    "signed read as unsigned": (QUANTIZED, "const char", "const uchar", WRONG),
    "16-bit accumulator": (QUANTIZED, "int sum", "short sum", WRONG),
    "sum starts at one": (QUANTIZED, "sum = 0", "sum = 1", "off by one, too high"),
    "one lane negated": (QUANTIZED, "= sum", "= n % 4 == 1 ? -sum : sum", "in 4, from column 1; the sign is wrong"),
    "quantize truncates": (QUANTIZE, "rint", "trunc", "off by one"),
    "quantize wraps": (QUANTIZE, "convert_char_sat(", "(char)(int)(", WRONG),
    "f16 store truncates": (HALVES, "_rte", "_rtz", WRONG),
    "bf16 store truncates": (BF16_PRODUCT, "narrow(x)", "as_uint(x) >> 16", "lower precision"),
    "bf16 accumulator": (BF16_PRODUCT, "x += ", "x = wide(narrow(x)) + ", WRONG),
    "ReLU loses NaN": (HALVES, "x[at] < 0 ? 0 : x[at]", "fmax(x[at], 0)", "expected nan"),
}


def run_own(device, kernel, source):
    given = DEFINITIONS[kernel]
    launch = {"entry": "run", "args": [*given["tensors"], "y"], "global": [N, M], "defines": {"M": M, "N": N, "K": K}}
    return Trial("", given | {"kernel": launch | {"source": source}}).run(device)


@pytest.mark.parametrize("kernel", DEFINITIONS, ids=["dense", "quantized", "quantize", "halves", "bf16"])
def test_the_kernels_pass_without_a_fault(device, kernel):
    result = run_own(device, kernel, kernel)
    assert (result.status, result.message, result.warnings, result.error_map) == (Status.PASSED, None, (), None)


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(device, name):
    kernel, right, wrong, explanation = FAULTS[name]
    assert kernel.count(right) == 1
    result = run_own(device, kernel, kernel.replace(right, wrong))
    assert (result.status, result.kernels[0].passed) == (Status.FAILED, False)
    assert explanation in result.message


def test_the_error_map_shows_where(device):
    found = run_own(device, DENSE, DENSE.replace(*FAULTS["edge unwritten"][1:3])).error_map
    assert (found.tensor, found.shape, found.grid) == ("y", (M, N), ((0,) * (N - 3) + (1,) * 3,) * M)


@pytest.mark.parametrize(
    ("given", "warning"),
    [
        (workload({"x": tensor(64, uniform=[-2, -1])}, op("relu", "x")), "zeros would pass"),
        (workload({"x": tensor(64, fill=3)}, op("relu", "x")), "one constant, 3,"),
        (workload({"x": tensor(64, fill=float("nan"))}, op("relu", "x")), "is NaN"),
        (workload({"x": tensor(64)}, op("relu", "x"), expect={"tolerance": {"rtol": 0.05}}), "an error of 1%"),
        (workload({"x": tensor(64)}, op("quantize", "x", to="s8", scale=1e-4)), "saturated"),
    ],
    ids=["zeros", "constant", "NaN", "loose", "saturated"],
)
def test_a_weak_test_passes_with_a_warning(device, given, warning):
    result = Trial("", given).run(device)
    assert result.status is Status.PASSED
    assert [warning in each for each in result.warnings] == [True]


@pytest.mark.parametrize(
    ("answer", "known", "status"),
    [
        (5, "a reason", Status.XFAILED),
        (1, "a reason", Status.FAILED),
        (5, {"reason": "a reason", "device": "no such device"}, Status.FAILED),
        (1, {"reason": "a reason", "device": "no such device"}, Status.PASSED),
        (5, {"reason": "a reason", "device": None}, Status.XFAILED),
    ],
    ids=str,
)
def test_a_known_failure(device, answer, known, status):
    if isinstance(known, dict):
        known = known | {"device": known["device"] or device.info.name[1:].upper()}
    expect = {"values": {"out": [answer]}, "known_failure": known}
    assert Trial("", workload({"x": {"values": [1]}}, op("relu", "x"), expect=expect)).run(device).status is status
