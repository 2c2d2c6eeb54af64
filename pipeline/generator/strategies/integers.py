"""Turns an 8-bit product into one of 32-bit words, which a dot-product instruction multiplies.

The tiled main loops then need not know of integers. Zero points stay out of them:
sum((a - za) * (b - zb)) = sum(a * b) - zb * sum(a) - za * (sum(b) - K * zb).
"""

from dataclasses import dataclass, replace
from functools import reduce

from ...core import expr
from ...core.computation import Contraction, Quantized
from ...core.device import DeviceInfo
from ...core.dtypes import DType
from ...core.expr import Accumulator, Bound, Constant, Expr, Kind, Load, Store, apply
from ...core.index import Index, Var
from ...core.tensor import Tensor
from .. import dots
from ..dots import Arithmetic, Dot
from ..program import Launch
from . import convolution, operands
from .base import ceil_div
from .few_rows import RowDots, RowSums

_WIDENING_ROWS = 64
"""With fewer, widening a block of weights would take over a tenth of the time."""
_PANEL = 16
_ZERO = Constant(Kind.INT, 0)


def dot_for(problem: Contraction, device: DeviceInfo) -> Dot:
    if not problem.quantized:
        return dots.PLAIN
    # A CPU's plain 32-bit multiplication beats taking bytes apart. A GPU gains from the smaller tiles.
    return dots.BY_NAME.get(device.integer_dot, dots.PLAIN if device.is_cpu else dots.BYTES)


def widens_weights(problem: Contraction, device: DeviceInfo) -> bool:
    """Stored in 16 bits, as the instruction takes them, 8-bit weights would fill twice the memory."""
    return dot_for(problem, device).terms == 2 and expr.is_const(problem.rhs) and problem.m.size >= _WIDENING_ROWS


def words(problem: Contraction, device: DeviceInfo) -> int:
    """The length of K in the main loop."""
    terms = dot_for(problem, device).terms
    return convolution.padded_terms(problem, terms) // terms


@dataclass(frozen=True)
class _Side:
    name: str
    value: Expr
    kept: Var
    dtype: DType
    zero: Expr


def in_words(problem: Contraction, device: DeviceInfo, entry: str) -> tuple[Contraction, Arithmetic, list[Launch]]:
    """The product as its main loop runs it, and the launches to make first. Floats pass through."""
    dot = dot_for(problem, device)
    if dot is dots.PLAIN:
        return problem.with_zero_points_subtracted(), Arithmetic(problem.lhs.kind), []
    problem, launches = _with_fitted_image(problem, dot, device, entry)
    lhs, rhs = _sides(problem, dot)
    given = problem
    problem, sums = _corrected(problem, lhs, rhs, device, entry)
    launches += sums
    word = Var(problem.k.name, ceil_div(problem.k.size, dot.terms))
    left = _words(lhs, problem, word, dot, device, entry, launches)
    if widens_weights(given, device):
        right = _widened(given, word, device, entry, launches)
    else:
        right = _words(rhs, problem, word, dot, device, entry, launches)
    signed = (lhs.dtype is not DType.U8, rhs.dtype is not DType.U8)
    return replace(problem, k=word, lhs=left, rhs=right, patches=None), Arithmetic(Kind.INT, dot, signed), launches


def _with_fitted_image(
    problem: Contraction, dot: Dot, device: DeviceInfo, entry: str
) -> tuple[Contraction, list[Launch]]:
    """Converts a convolution's image once, where its windows would convert each pixel many times."""
    if not (patches := problem.patches):
        return problem, []
    assert problem.quantized
    side = _sides(problem, dot)[0]
    given = replace(problem.quantized[0], zero=patches.padding)
    image = _fitted("image", patches.pixel, problem.m, given, dot, dot.signed and dot.signed[0])
    fitted = replace(
        problem,
        patches=replace(patches, pixel=image.value, padding=image.zero),
        quantized=(Quantized(side.dtype, side.zero), problem.quantized[1]),
    )
    return convolution.with_stored_image(
        fitted, side.dtype, device, entry, dot.terms, convolution.has_few_channels(problem)
    )


def without_zero_points(problem: Contraction, device: DeviceInfo, entry: str) -> tuple[Contraction, list[Launch]]:
    """For a main loop that multiplies the bytes as they are. Floats pass through."""
    return _corrected(problem, *_sides(problem, dots.BYTES), device, entry) if problem.quantized else (problem, [])


def _sides(problem: Contraction, dot: Dot) -> tuple[_Side, _Side]:
    assert problem.quantized
    signs = dot.signed or (None, None)
    return (
        _fitted("lhs", problem.lhs, problem.m, problem.quantized[0], dot, signs[0]),
        _fitted("rhs", problem.rhs, problem.n, problem.quantized[1], dot, signs[1]),
    )


def _corrected(
    problem: Contraction, lhs: _Side, rhs: _Side, device: DeviceInfo, entry: str
) -> tuple[Contraction, list[Launch]]:
    launches: list[Launch] = []
    total: Expr = Accumulator(Kind.INT)
    if not expr.is_zero(rhs.zero):
        total = total - rhs.zero * _sums(lhs, problem, device, entry, launches)
    if not expr.is_zero(lhs.zero):
        total = total - lhs.zero * (_sums(rhs, problem, device, entry, launches) - rhs.zero * problem.k.size)
    stores = expr.substitute_stores(problem.stores, {}, accumulator=total)
    return replace(problem, lhs=lhs.value, rhs=rhs.value, stores=stores, quantized=None), launches


def _fitted(name: str, value: Expr, kept: Var, quantized: Quantized, dot: Dot, signed: bool | None) -> _Side:
    """The operand in the dtype that the instruction takes."""
    zero = quantized.zero
    if dot.terms == 2:
        if _is_small(zero):
            return _Side(name, value if expr.is_zero(zero) else value - zero, kept, DType.S16, _ZERO)
        return _Side(name, value, kept, DType.S16, zero)
    if signed in (None, quantized.dtype is DType.S8):
        return _Side(name, value, kept, quantized.dtype, zero)
    # Moving the values and their zero point together changes nothing.
    step, dtype = (-128, DType.S8) if signed else (128, DType.U8)
    return _Side(name, value + step, kept, dtype, zero + step)


def _is_small(zero: Expr) -> bool:
    """Whether any byte minus this zero point fits 16 bits, so that it can be subtracted on the way in."""
    if isinstance(zero, Constant):
        return abs(zero.value) < 2**15 - 256
    return isinstance(zero, Load) and zero.dtype.itemsize == 1


def _sums(side: _Side, problem: Contraction, device: DeviceInfo, entry: str, launches: list[Launch]) -> Expr:
    """The operand summed over K: its product with a row of ones."""
    batch = operands.own_batch(side.value, problem.batch)
    tensor = Tensor(f"sums of {side.name}", (batch.size, side.kept.size), DType.S32, const=expr.is_const(side.value))
    offset = tensor.offset([batch.index, side.kept.index])
    store = Store(tensor, offset, Accumulator(Kind.INT))
    summing = Contraction(batch, Var("one", 1), side.kept, problem.k, Constant(Kind.INT, 1), side.value, (store,))
    strategy = [*RowDots.candidates(summing, device), *RowSums.candidates(summing, device)][0]
    launches += strategy.launches(summing, device, f"{entry}_{side.name}_sums")
    return expr.load(tensor, offset)


def _widened(problem: Contraction, word: Var, device: DeviceInfo, entry: str, launches: list[Launch]) -> Expr:
    """rhs as pairs of 16-bit values, made of pairs of bytes that are stored once in panels."""
    assert problem.quantized
    k, given = problem.k, problem.quantized[1]
    bias = 128 if given.dtype is DType.S8 else 0
    low, high = (
        expr.guard([Bound(position, k.size)], expr.substitute(problem.rhs, {k: position})) + bias
        for position in (word.index * 2, word.index * 2 + 1)
    )
    pairs = apply("wrap_s16", low + high * 256)
    stored = operands.stored_in_panels(pairs, problem.batch, word, problem.n, _PANEL, device, f"{entry}_rhs", DType.S16)
    launches.append(stored.launch)
    zero = given.zero + bias if _is_small(given.zero) else Constant(Kind.INT, bias)
    low, high = (apply("and", byte, 255) - zero for byte in (stored.load, apply("shift_right", stored.load, 8)))
    return apply("and", low, 0xFFFF) + apply("shift_left", high, 16)


def _words(
    side: _Side, problem: Contraction, word: Var, dot: Dot, device: DeviceInfo, entry: str, launches: list[Launch]
) -> Expr:
    """The operand with `dot.terms` consecutive values of K in each word, and zeros past the end of K."""
    k, value = problem.k, side.value

    def at(position: Index) -> Expr:
        return expr.guard([Bound(position, k.size)], expr.substitute(side.value, {k: position}))

    # A CPU's register tile reads whole rows of lhs, so it wants them stored.
    is_in_words = operands.lies_in_units(value, side.dtype, k, dot.terms)
    if not (is_in_words or operands.runs_along(value, k) or (device.is_cpu and side.name == "lhs")):
        bits = 32 // dot.terms
        fields = [apply("and", at(word.index * dot.terms + term), 2**bits - 1) for term in range(dot.terms)]
        return reduce(Expr.__add__, (apply("shift_left", field, bits * term) for term, field in enumerate(fields)))
    if not is_in_words:
        k = Var("padded", word.size * dot.terms)
        value = expr.guard([Bound(k.index, problem.k.size)], expr.substitute(value, {problem.k: k.index}))
        stored = operands.stored_plainly(value, problem.batch, side.kept, k, device, f"{entry}_{side.name}", side.dtype)
        launches.append(stored.launch)
        value = stored.load
    first = expr.substitute(value, {k: word.index * dot.terms})
    assert isinstance(first, Load)
    return replace(first, offset=first.offset // dot.terms, as_words=True)
