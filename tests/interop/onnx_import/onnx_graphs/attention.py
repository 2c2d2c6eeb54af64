"""Attention as exporters spell it, with the masks, guards and repeats that come near to it."""

import numpy as np

LEAST = float(np.finfo(np.float32).min)


def _projected(g, x, batch, length, heads, depth):
    y = g.MatMul(x, g.constant(g.normal(6, heads * depth) / 2))
    y = g.Add(y, g.constant(g.normal(heads * depth))) if g.chance() else y
    return g.Transpose(g.reshape(y, (batch, length, heads, depth)), perm=[0, 2, 1, 3])


def _repeated(g, x, shape, count, way):
    """Each head for a group of queries, or all of them in turn, by an axis before the heads or after them."""
    batch, heads, *matrix = shape
    if count == 1:
        return x
    given, full = {
        "grouped": ((batch, heads, 1), (batch, heads, count)),
        "tiled": ((batch, 1, heads), (batch, count, heads)),
        "tiled by the batch": (
            (batch, heads, 1),
            (batch * count if batch == 1 else batch, heads, count ** (batch > 1)),
        ),
    }[way]
    wide = g.Expand(g.reshape(x, (*given, *matrix)), g.sizes(*full, *matrix))
    return g.reshape(wide, (batch, heads * count, *matrix))


def _kept(g, shape, may_be_empty):
    """Truths that broadcast to the scores. Unless a row may be empty, the first key stays."""
    batch, heads, queries, keys = shape
    kind = g.pick("padding", "padding", "causal", "any")
    if kind == "causal" and queries <= keys:
        return np.tri(queries, keys, keys - queries + g.pick(0, 0, 0, 1), bool), True
    sizes = (batch, g.pick(1, 1, heads), 1, keys) if kind == "padding" else (*g.broadcasting(shape[:3]), keys)
    kept = g.numbers.random(sizes) < g.pick(0.3, 0.7)
    kept[..., 0] |= not may_be_empty
    return kept, False


def _masked(g, scores, kept, truth, fill, way, dtype):
    def number(value):
        return g.constant(np.array(value, dtype))

    if way == "replaced":
        return g.Where(truth, scores, number(fill)) if g.chance() else g.Where(g.Not(truth), number(fill), scores)
    if way == "multiplied" and np.isfinite(fill):
        mask = g.Mul(g.Sub(number(1), g.cast(truth, dtype)), number(fill))
    elif way == "chosen":
        mask = g.Where(truth, number(0), number(fill))
    elif way == "chosen over a causal one":
        lower = np.tri(*(1, *kept.shape)[-2:], dtype=bool)
        mask = g.Where(truth, g.constant(np.where(lower, 0, fill).astype(dtype)), number(fill))
    else:
        mask = g.operand(np.where(kept, 0, fill).astype(dtype))
    return g.either_way("Add", scores, mask)


def _plan_masks(g, shape, dtype):
    """A finite term as small as -1e9 rounds the scores, so it leaves each row a key."""
    may_be_empty = g.chance(0.4)
    fills = (-np.inf, LEAST, LEAST, -1e9, -1e4) if dtype is np.float32 else (-np.inf, -np.inf, -1e4)
    planned = []
    for _ in range(count := g.pick(0, 1, 1, 1, 2, 2)):
        way = g.pick("replaced", "replaced", "replaced", "multiplied", "chosen", "chosen over a causal one", "given")
        is_exact = way == "replaced" and count == 1
        fill = g.pick(*(each for each in fills if is_exact or not may_be_empty or each <= LEAST))
        planned.append((*_kept(g, shape, may_be_empty), fill, way))
    return planned


def _spoil(g, q, k, v, masks, is_guarded):
    """Puts NaN or infinity into a key that a Where drops, or anywhere if no mask is causal."""
    bad = g.pick(np.nan, np.nan, np.inf)
    if masks and all(way == "replaced" and fill <= -1e4 for _, _, fill, way in masks):
        kept = masks[0][0]
        unseen = ~kept.reshape(-1, kept.shape[-1])[: g.pick(1, None)].any(axis=0)
        k[:, :, unseen] = bad
    elif not any(is_causal or (is_guarded and kept.shape[-2:-1] == (1,)) for kept, is_causal, _, _ in masks):
        spoilt = g.pick(q, k, v)
        spoilt.flat[g.random.randrange(spoilt.size)] = np.nan


def attention(g):
    g.since(13)
    batch, shared, count = g.pick(1, 1, 2), g.pick(1, 2, 2, 3), g.pick(1, 1, 2, 3)
    queries, depth, width = g.between(1, 5), g.pick(2, 4, 8), g.pick(3, 4)
    is_self = g.chance(0.35)
    keys, heads = queries if is_self or g.chance(0.3) else g.between(2, 6), shared * count
    shape, guard = (batch, heads, queries, keys), g.pick(None, None, None, "nan", "nan", "rows", "elements")
    wide = np.float32 if g.chance() else g.dtype
    masks = _plan_masks(g, shape, wide)
    sizes = (heads, queries, depth), (shared, keys, depth), (shared, keys, width)
    if is_self:
        x = g.floats(batch, queries, 6)
        q, k, v = (_projected(g, x, batch, length, each, last) for each, length, last in sizes)
    else:
        arrays = [g.normal(batch, *each) for each in sizes]
        if g.chance(0.4) and guard != "rows":
            _spoil(g, *arrays, masks, guard)
        q, k, v = map(g.computed, arrays)
    way = g.pick("grouped", "grouped", "tiled", "tiled by the batch")
    k = _repeated(g, k, (batch, *sizes[1]), count, way)
    v = _repeated(g, v, (batch, *sizes[2]), count, way if g.chance(0.8) else "tiled")
    scaling, is_flat = g.pick("scores", "scores", "divided", "q", "both", "late", "negative", None), g.chance(0.15)
    q = g.Mul(q, 0.6) if scaling in ("q", "both") else q
    k = g.Transpose(k, perm=[0, 1, 3, 2])
    k = g.Mul(k, 0.6) if scaling == "both" else k
    if is_flat:
        q, k = g.reshape(q, (-1, queries, depth)), g.reshape(k, (-1, depth, keys))
    scores = g.step(g.MatMul(q, k))
    scores = g.reshape(scores, shape) if is_flat else scores
    if scaling in ("scores", "negative", "divided"):
        scores = g.Div(scores, 2.0) if scaling == "divided" else g.Mul(scores, 0.4 if scaling == "scores" else -0.4)
    scores = scores if wide is g.dtype else g.cast(scores, wide)
    if g.chance(0.3):
        offset = 3000 if wide is not g.dtype and not any(fill == -1e4 for _, _, fill, _ in masks) else 0
        scores = g.Add(scores, g.operand(np.asarray(g.numbers.normal(offset, 1, g.broadcasting(shape)), wide)))
    for kept, is_causal, fill, way in masks:
        scores = _masked(g, scores, kept, g.constant(kept) if is_causal else g.operand(kept), fill, way, wide)
    scores = g.Mul(scores, g.constant(np.array(0.5, wide))) if scaling == "late" else scores
    weights = g.step(g.Softmax(scores, axis=2 if not masks and g.chance(0.2) else -1))
    if guard:
        rows = (*g.broadcasting(shape[:3]), 1 if guard == "rows" else keys)
        truth = g.IsNaN(weights) if guard == "nan" else g.operand(g.numbers.random(rows) < 0.4)
        weights = g.Where(truth, g.constant(np.array(0, wide)), weights)
    weights = weights if wide is g.dtype else g.cast(weights, g.dtype)
    if is_flat:
        weights, v = g.reshape(weights, (-1, queries, keys)), g.reshape(v, (-1, keys, width))
    return g.MatMul(weights, v)
