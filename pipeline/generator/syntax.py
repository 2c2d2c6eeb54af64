"""How types, literals, indices and primitives are spelt in OpenCL C."""

import math
from collections.abc import Iterable

import numpy as np

from ..core.dtypes import DType, to_f32
from ..core.expr import Bound, Kind
from ..core.index import Atom, Index, Var

STORAGE = {
    DType.F32: "float",
    DType.F16: "half",
    DType.S8: "char",
    DType.U8: "uchar",
    DType.S16: "short",
    DType.S32: "int",
}


OUTSIDE_HOOKS = {Kind.FLOAT: "float", Kind.INT: "uint"}
"""The types of a main loop, whose integer sums must wrap."""


def suffix(lanes: int) -> str:
    return str(lanes) if lanes > 1 else ""


def vector(element: str, lanes: int) -> str:
    return element + suffix(lanes)


def lane(value: str, position: int, lanes: int) -> str:
    return f"{value}.s{position:x}" if lanes > 1 else value


def literal(value: float, kind: Kind) -> str:
    if kind is Kind.INT:
        # In C, -2147483648 is the negation of a long.
        return "INT_MIN" if value == -(2**31) else str(int(value))
    rounded = to_f32(value)
    if math.isfinite(rounded):
        # The shortest digits that read back as the same f32.
        return f"{np.float32(rounded)!s}f"
    return "NAN" if math.isnan(rounded) else "INFINITY" if rounded > 0 else "-INFINITY"


def index(value: Index) -> str:
    parts = [_term(atom, factor) for atom, factor in value.terms]
    if value.constant or not parts:
        parts.append(str(value.constant))
    return " + ".join(parts).replace("+ -", "- ")


def _term(atom: Atom, factor: int) -> str:
    if not isinstance(atom, Var):
        text = index(atom.of)
        text = text if text.isidentifier() else f"({text})"
        text += f" / {atom.divisor}" if atom.divisor > 1 else ""
        text += f" % {atom.modulus}" if atom.modulus else ""
    elif factor % atom.step:
        text = f"{atom.name} / {atom.step}"
    else:
        text, factor = atom.name, factor // atom.step
    return text if factor == 1 else f"{text} * {factor}"


def condition(bounds: Iterable[Bound]) -> str:
    tests = []
    for bound in bounds:
        if bound.never_holds:
            return "false"
        tests += [f"{index(bound.index)} >= 0"] if bound.index.low < 0 else []
        tests += [f"{index(bound.index)} < {bound.limit}"] if bound.index.high >= bound.limit else []
    return " && ".join(dict.fromkeys(tests))


def _wrapping(sign: str) -> str:
    # Signed overflow is undefined in OpenCL C.
    return f"as_int{{n}}(as_uint{{n}}({{0}}) {sign} as_uint{{n}}({{1}}))"


PRIMITIVES: dict[tuple[str, Kind], str] = {
    ("add", Kind.FLOAT): "{0} + {1}",
    ("sub", Kind.FLOAT): "{0} - {1}",
    ("mul", Kind.FLOAT): "{0} * {1}",
    ("div", Kind.FLOAT): "{0} / {1}",
    ("neg", Kind.FLOAT): "-{0}",
    ("abs", Kind.FLOAT): "as_float{n}(as_uint{n}({0}) & 0x7fffffffu)",
    ("log", Kind.FLOAT): "log({0})",
    ("log1p", Kind.FLOAT): "log1p({0})",
    ("pow", Kind.FLOAT): "pow({0}, {1})",
    ("sqrt", Kind.FLOAT): "sqrt({0})",
    ("rsqrt", Kind.FLOAT): "rsqrt({0})",
    # fmin and fmax would drop NaN.
    ("min", Kind.FLOAT): "(({0} < {1}) | ({0} != {0})) ? {0} : {1}",
    ("max", Kind.FLOAT): "(({0} > {1}) | ({0} != {0})) ? {0} : {1}",
    **{("if_less", kind): "{0} < {1} ? {2} : {3}" for kind in Kind},
    **{("if_equal", kind): "{0} == {1} ? {2} : {3}" for kind in Kind},
    ("to_float", Kind.FLOAT): "convert_float{n}({0})",
    ("add", Kind.INT): _wrapping("+"),
    ("sub", Kind.INT): _wrapping("-"),
    ("mul", Kind.INT): _wrapping("*"),
    ("min", Kind.INT): "{0} < {1} ? {0} : {1}",
    ("max", Kind.INT): "{0} > {1} ? {0} : {1}",
    ("and", Kind.INT): "{0} & {1}",
    ("shift_left", Kind.INT): "as_int{n}(as_uint{n}({0}) << as_uint{n}({1}))",
    ("shift_right", Kind.INT): "{0} >> {1}",
    ("wrap_u8", Kind.INT): "{0} & 0xff",
    ("wrap_s16", Kind.INT): "(({0} & 0xffff) ^ 0x8000) - 0x8000",
}
"""By name and result. `{n}` is the lane count. Any other primitive is a function in kernels/math/."""

AGAINST_A_NUMBER = {"min": "{0} > {1} ? {1} : {0}", "max": "{0} < {1} ? {1} : {0}"}
"""Single instructions that still pass NaN on, if the second argument is not NaN."""

GPU_ONLY = {"exp": "exp({0})", "decay": "exp({0})", "sigmoid": "1.0f / (exp(-{0}) + 1.0f)"}
"""GPUs have hardware behind these."""

WITH_PTX = {"sigmoid": "sigmoid_ptx"}
"""Functions of kernels/math/ that take a primitive's place on NVIDIA's cards."""

HELPER_NEEDS = {"exp": ("exp_rest",), "decay": ("exp_rest",), "sigmoid": ("exp_rest", "exp")}

CPU_ONLY = {"rounded_div": "{0} / {1}"}
"""A CPU's division is correctly rounded."""
