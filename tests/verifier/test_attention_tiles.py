"""Cutting attention into tiles, and leaving out weightless keys, changes neither its bound nor its margins."""

import numpy as np
import pytest

from aclrun.ir.dtypes import DType
from aclrun.verifier import tiles
from aclrun.verifier.attention import attended
from aclrun.verifier.interval import Interval
from aclrun.verifier.long_sums import long_sum
from aclrun.verifier.sums import Summing
from aclrun.verifier.tiles import Head, Tile
from tests.support.running import op, plan_of, tensor, workload

QUERIES, KEYS, DEPTH = 700, 900, 8
FORMS = {"plain": {}, "causal": {"causal": True}, "some queries see nothing": {"causal": True, "offset": -70}}
SUMMINGS = {
    "f32": Summing(),
    "tensor cores": Summing(rounds_to=DType.F16),
    "wide": Summing(wide=True),
    "sparse": Summing(sparse=True, rounds_to=DType.BF16),
}


def drawn(random):
    return [random.uniform(-2, 2, shape) for shape in ((1, 2, QUERIES, DEPTH), *[(1, 1, KEYS, DEPTH)] * 2)]


def probe(random):
    """Each query reads one column of k, where few keys are not silent. In one column the first key is silent too."""
    q, k, v = drawn(random)
    k = np.where(random.random(k.shape) < 0.03, k / 16, -400.0)
    k[:, :, 0, 1:] = 0
    return [16.0 * (q.argmax(-1)[..., None] == np.arange(DEPTH)), k, v]


def masked(random):
    return [*drawn(random), random.choice([0, -3, -np.inf], (QUERIES, KEYS))]


def planted(make, position, special):
    def changed(random):
        arrays = make(random)
        arrays[position][0, 0, 600, 3] = special
        return arrays

    return changed


DATA = {
    "random": drawn,
    "probe": probe,
    "masked": masked,
    "NaN in k": planted(drawn, 1, np.nan),
    "infinity in q": planted(drawn, 0, np.inf),
    "infinity in a probe's v": planted(probe, 2, np.inf),
}


def prepared(data, form, slack=0):
    arrays = DATA[data](np.random.default_rng(0))
    tensors = {name: tensor(*array.shape) for name, array in zip(("q", "k", "v", "mask"), arrays, strict=False)}
    node = plan_of(workload(tensors, op("attention", *tensors, **FORMS[form]))).groups[0].root
    operands = [Interval(each, each - slack, each + slack) if slack else Interval.exact(each) for each in arrays]
    return node, operands + [Interval.exact(np.array(each.value)) for each in node.call.operands[len(arrays) :]]


@np.errstate(all="ignore")
def evaluated(node, operands, summing):
    result = attended(node.operator, node.call, operands, summing)
    return result, [each.terms for each in long_sum(node, DType.F16, operands).margins(operands, result)]


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("summing", "slack"), [*((name, 0) for name in SUMMINGS), ("tensor cores", 1e-5)])
def test_tiles_give_what_the_whole_matrix_of_scores_does(monkeypatch, data, form, summing, slack):
    node, operands = prepared(data, form, slack)
    monkeypatch.setattr(tiles, "TILE_SCORES", 2**14)
    result, margins = evaluated(node, operands, SUMMINGS[summing])
    monkeypatch.setattr(Head, "blocks", lambda head, *_: [Tile(slice(0, QUERIES), slice(0, len(head.k.value)))])
    monkeypatch.setattr(Head, "tiles", lambda _, block: [block])
    whole, whole_margins = evaluated(node, operands, SUMMINGS[summing])
    with np.errstate(all="ignore"):
        value = node.operator.reference(node.call, [each.value for each in operands])
        np.testing.assert_allclose(result.radius, whole.radius, rtol=1e-8)
    np.testing.assert_allclose(result.value, value, rtol=0, atol=1e-12)
    np.testing.assert_array_equal(result.marks, whole.marks)
    np.testing.assert_allclose(margins, whole_margins, rtol=1e-6)


@pytest.mark.parametrize(("data", "is_thinned"), [("probe", True), ("random", False)])
def test_only_a_probes_keys_are_thinned_out(data, is_thinned):
    node, operands = prepared(data, "plain")
    head = next(Head.each(node.operator, node.call, operands))
    scores = sum(head.products(block).size for block in head.blocks(Summing(), may_skip=True))
    assert scores < QUERIES * KEYS / 2 if is_thinned else scores == QUERIES * KEYS
