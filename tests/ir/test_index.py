"""The index algebra, against evaluation at every point."""

import operator

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from aclrun.generator.emit import syntax
from aclrun.ir.expr import Bound
from aclrun.ir.index import Index, Var, broadcast, ravel, unravel

VARIABLES = (Var("i", 12), Var("j", 5), Var("k", 8), Var("one", 1))
GRID = dict(zip(VARIABLES, np.indices([var.size for var in VARIABLES]), strict=True))
ZEROS = GRID[VARIABLES[0]] * 0

units = st.sampled_from((1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 40))
shapes = st.lists(st.integers(1, 5), max_size=5).map(tuple)


def evaluate(index, points=GRID):
    total = next(iter(points.values())) * 0 + index.constant
    for atom, factor in index.terms:
        if isinstance(atom, Var):
            value = points[atom]
        else:
            dividend = evaluate(atom.of, points)
            assert dividend.min() >= 0, "C and Python divide negative numbers differently"
            value = dividend // atom.divisor
            value = value % atom.modulus if atom.modulus else value
        total = total + value * factor
    return total


@st.composite
def indices(draw, depth=4):
    """An index, and its value at each point by numpy's own arithmetic."""
    step = draw(st.sampled_from(("+", "+", "-", "*", "//", "%", "shift", "rejoin", "leaf"))) if depth else "leaf"
    if step == "leaf":
        var = draw(st.sampled_from(VARIABLES))
        return var.index, GRID[var]
    index, values = draw(indices(depth - 1))
    if step in ("+", "-"):
        combine, (other, others) = operator.add if step == "+" else operator.sub, draw(indices(depth - 1))
        return combine(index, other), combine(values, others)
    if step == "shift":
        shift = draw(st.integers(-30, 30))
        return index + shift, values + shift
    unit = draw(units)
    if step == "*":
        return index * unit, values * unit
    lift = max(-index.low, 0)
    index, values = index + lift, values + lift
    if step == "rejoin":
        return index // unit * unit + index % unit, values
    return (index // unit, values // unit) if step == "//" else (index % unit, values % unit)


@settings(max_examples=600)
@given(indices())
@pytest.mark.slow
def test_simplifying_keeps_every_value_and_the_range_holds_them(pair):
    index, values = pair
    assert np.array_equal(evaluate(index), values)
    assert index.low <= values.min() <= values.max() <= index.high


@given(indices())
def test_the_generated_text_has_the_same_values(pair):
    index, values = pair
    names = {var.name: points for var, points in GRID.items()}
    assert np.array_equal(eval(syntax.index(index).replace("/", "//"), names) + ZEROS, values)


@settings(max_examples=300)
@given(indices(), indices(2), st.sampled_from(VARIABLES))
@pytest.mark.slow
def test_substitution_is_composition(outer, inner, var):
    replacement = (inner[0] + max(-inner[0].low, 0)) % var.size
    expected = evaluate(outer[0], GRID | {var: evaluate(replacement)})
    assert np.array_equal(evaluate(outer[0].substitute({var: replacement})), expected)


@given(indices(), st.sampled_from(range(3)))
def test_a_reported_stride_holds_at_every_point(pair, axis):
    stride = pair[0].stride(VARIABLES[axis])
    assume(stride is not None)
    assert (np.diff(pair[1], axis=axis) == stride).all()


@given(indices(), units, units)
def test_reported_alignment_holds_at_every_point(pair, scale, unit):
    index, values = pair[0] * scale, pair[1] * scale
    assert index.is_multiple_of(scale)
    assert not (index.is_multiple_of(unit) and (values % unit).any())


@given(indices(), st.integers(1, 60))
def test_a_bound_is_only_decided_if_every_point_agrees(pair, limit):
    bound, inside = Bound(pair[0], limit), (pair[1] >= 0) & (pair[1] < limit)
    assert inside.all() or not bound.always_holds
    assert not (inside.any() and bound.never_holds)


@given(shapes)
def test_unravel_agrees_with_numpy_and_ravel_undoes_it(shape):
    element = Var("element", int(np.prod(shape)))
    coordinates = unravel(element.index, shape)
    points = {element: np.arange(element.size)}
    assert [evaluate(each, points).tolist() for each in coordinates] == [
        axis.ravel().tolist() for axis in np.indices(shape)
    ]
    assert ravel(coordinates, shape) == element.index


@given(shapes, st.data())
def test_broadcast_reads_what_numpy_reads(shape, data):
    trailing = shape[data.draw(st.integers(0, len(shape))) :]
    small = tuple(data.draw(st.sampled_from((1, size))) for size in trailing)
    element = Var("element", int(np.prod(shape)))
    offset = ravel(broadcast(unravel(element.index, shape), small), small)
    expected = np.broadcast_to(np.arange(int(np.prod(small))).reshape(small), shape).ravel()
    assert np.array_equal(evaluate(offset, {element: np.arange(element.size)}), expected)


@pytest.mark.parametrize("lanes", [2, 4, 8])
def test_lanes_of_a_broadcast_row_are_proved_contiguous_and_aligned(lanes):
    vector, lane = Var("vector", 240 // lanes), Var("lane", lanes)
    column = (vector.index * lanes + lane.index) % 24
    assert column.stride(lane) == 1
    assert column.substitute({lane: Index()}).is_multiple_of(lanes)
