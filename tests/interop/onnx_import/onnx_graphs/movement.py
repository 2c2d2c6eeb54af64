"""Operators that move elements, and those that are accepted only on constants."""

import math

import numpy as np

_INT64 = np.iinfo(np.int64)


def _tensor(g, *shape):
    """The same type for all of one graph."""
    kind = (g.dtype, g.dtype, np.int64, np.int32)[g.opset % 4]
    return g.floats(*shape) if kind is g.dtype else g.operand(g.whole(-99, 99, shape, kind))


def _resized(shape, axis, size):
    sizes = list(shape)
    sizes[axis] = size
    return sizes


def _slice(g, x, shape):
    axes = g.random.sample(range(len(shape)), g.between(1, len(shape)))
    cuts = []
    for size in (shape[axis] for axis in axes):
        first, step = g.between(0, size - 1), g.pick(1, 1, 2, -1, -2) if g.opset >= 10 else 1
        far = (_INT64.max, size + 3) if step > 0 else (_INT64.min, -_INT64.max, -size - 1)
        near = g.between(first + 1, size) if step > 0 else g.between(-1, first - 1) - size
        starts = (first, first - size, *[-size - 2] * (first == 0), *[_INT64.max] * (first == size - 1 and step < 0))
        cuts.append((g.pick(*starts), g.pick(near, g.pick(*far)), step))
    starts, ends, steps = zip(*cuts, strict=True)
    if g.opset < 10:
        return g.Slice(x, starts=starts, ends=ends, axes=axes)
    return g.Slice(x, *(g.sizes(*each) for each in (starts, ends, axes, steps)))


def _pad(g, shape):
    mode = g.pick("constant", "constant", "edge", "reflect", *["wrap"] * (g.opset >= 19))
    pads = [g.between(0, min(size - 1, 2)) if mode != "constant" else g.between(-(size > 2), 2) for size in shape * 2]
    if g.opset < 11:
        return g.Pad(g.floats(*shape), pads=pads, mode=mode, value=1.5)
    return g.Pad(g.floats(*shape), g.sizes(*pads), g.pick(None, 1.5), mode=mode)


def view(g):
    operator = g.pick(
        *("Slice", "Slice", "Pad", "Unsqueeze", "Unsqueeze", "Squeeze", "Flatten", "Reshape", "Transpose", "Concat"),
        *("Split", "Tile", "Expand", "Trilu", "DepthToSpace", "SpaceToDepth"),
    )
    g.since(14 if operator == "Trilu" else 9)
    shape = g.shape(2 if operator == "Trilu" else 1)
    rank, axis = len(shape), g.axis(len(shape))
    match operator:
        case "Pad":
            return _pad(g, shape)
        case "DepthToSpace":
            return g.DepthToSpace(
                g.floats(1, 8, 2, 3), blocksize=2, mode=g.pick("DCR", "CRD") if g.opset > 10 else None
            )
        case "SpaceToDepth":
            return g.SpaceToDepth(g.floats(2, 2, 4, 6), blocksize=2)
    x = _tensor(g, *shape)
    match operator:
        case "Slice":
            return _slice(g, x, shape)
        case "Unsqueeze" | "Squeeze":
            axes = [at - (rank + 2) * (g.opset >= 11 and g.chance()) for at in g.random.sample(range(rank + 2), 2)]
            y = g.over("Unsqueeze", x, axes)
            return y if operator == "Unsqueeze" else g.over("Squeeze", y, g.pick(axes, axes[:1], axes[::-1], None))
        case "Flatten":
            return g.Flatten(x, axis=g.pick(axis, rank))
        case "Reshape":
            first = g.Gather(g.Shape(x), g.sizes(0))
            return g.Reshape(x, g.pick(g.sizes(0, -1), g.sizes(-1, shape[-1], 1), g.Concat(g.sizes(-1), first, axis=0)))
        case "Transpose":
            return g.Transpose(g.Transpose(x, perm=g.random.sample(range(rank), rank)))
        case "Concat":
            parts = [x, *(_tensor(g, *_resized(shape, axis, g.between(1, 3))) for _ in range(2))]
            return g.Concat(*g.random.choices(parts, k=g.pick(1, 2, 3, 3, 97, 200)), axis=axis)
        case "Split":
            x, sizes = g.Concat(x, x, axis=axis), [first := g.between(1, 2 * shape[axis] - 1), 2 * shape[axis] - first]
            if g.chance():
                return g.Split(x, axis=axis, num_outputs=2 if g.opset >= 18 else None, results=2)
            given = (g.sizes(*sizes), None) if g.opset >= 13 else (None, sizes)
            return g.Split(x, given[0], axis=axis, split=given[1], results=2)
        case "Tile":
            return g.Tile(x, g.sizes(*(g.between(1, 3) for _ in shape)))
        case "Expand":
            return g.Expand(x, g.sizes(*g.shape(0, 1), *(g.pick(1, size) if size > 1 else 3 for size in shape)))
    return g.Trilu(x, g.constant(np.int64(g.pick(0, 1, -1, 2, -7, 2**40))), upper=g.between(0, 1))


def _from_either_end(g, indices, sizes):
    return g.computed(np.asarray(indices - sizes * (g.numbers.random(indices.shape) < 0.3 * (g.opset >= 11))))


def indexing(g):
    """Without a reduction, no two updates go to one place."""
    operator = g.pick("Gather", "GatherElements", "GatherND", "ScatterND", "ScatterND", "ScatterElements", "OneHot")
    g.since(9 if operator in ("Gather", "ScatterElements") else 11)
    shape = g.shape(1, 3)
    x, axis = _tensor(g, *shape), g.axis(len(shape))
    reduction = g.pick(None, *["add"] * (g.opset >= 16), *["min", "max"] * (g.opset >= 18))
    if operator == "OneHot":
        depth = g.constant(np.full(g.pick((), (1,)), 4))
        return g.OneHot(g.operand(g.whole(-5, 4, shape)), depth, g.operand(np.float32([0.5, 2])), axis=axis)
    if operator == "Gather":
        return g.Gather(x, _from_either_end(g, g.whole(0, shape[axis] - 1, g.shape(0, 2)), shape[axis]), axis=axis)
    if operator.endswith("Elements"):
        sizes = [g.pick(size, size, g.between(1, size)) for size in shape]
        distinct = g.numbers.random(_resized(sizes, axis, shape[axis])).argsort(axis).take(range(sizes[axis]), axis)
        may_repeat = reduction or operator == "GatherElements"
        indices = _from_either_end(g, g.whole(0, shape[axis] - 1, sizes) if may_repeat else distinct, shape[axis])
        if operator == "GatherElements":
            return g.GatherElements(x, indices, axis=axis)
        return g.node(
            operator if g.opset >= 11 else "Scatter", x, indices, _tensor(g, *sizes), axis=axis, reduction=reduction
        )
    leading = shape[: g.between(1, len(shape))]
    count = g.between(1, places := math.prod(leading))
    outer = g.pick((count,), (1, count), (count, 1))
    rows = g.numbers.choice(places, outer, replace=bool(reduction))
    indices = _from_either_end(g, np.stack(np.unravel_index(rows, leading), -1), np.array(leading))
    if operator == "GatherND":
        return g.GatherND(x, indices)
    return g.ScatterND(x, indices, _tensor(g, *outer, *shape[len(leading) :]), reduction=reduction)


def only_on_constants(g):
    """These have no converter, or need 64 bits, so ONNX's reference works them out."""
    g.since(11)
    g.dtype, shape = np.float32, g.shape(2, 3)
    x, axis = g.constant(g.uniform(-0.9, 0.9, *shape)), g.axis(len(shape))
    large, small = g.constant(g.whole(-(2**60), 2**60, shape)), g.constant(g.whole(1, 9, shape) * g.pick(1, -1))

    def scalars(dtype, *values):
        return (g.constant(np.array(each, dtype)) for each in values)

    def modest(wide):
        return g.Mod(wide, g.sizes(1000))

    return g.pick(
        lambda: g.node(g.pick("Tan", "Atan", "Asin", "Acos", "Sinh", "Cosh", "Asinh", "Atanh"), x),
        lambda: g.over("ReduceProd", g.pick(x, small), [axis], keepdims=g.between(0, 1)),
        lambda: g.TopK(x, g.sizes(g.between(1, shape[axis])), axis=axis, largest=g.between(0, 1), results=2),
        lambda: g.NonZero(g.constant(np.arange(math.prod(shape)).reshape(shape) % 3 == 0)),
        lambda: g.Range(*scalars(g.pick(np.int64, np.int32, np.float32), *g.pick((0, 7, 2), (5, -4, -3), (1, 2, 1)))),
        lambda: g.EyeLike(g.constant(g.normal(3, 4)), k=g.between(-2, 2)),
        lambda: g.Mod(x, g.pick(0.25, -0.25), fmod=1),
        lambda: g.Compress(x, g.constant(np.arange(shape[axis]) % 2 == 0), axis=axis),
        lambda: g.Det(g.constant(g.normal(2, 3, 3))),
        lambda: g.ConstantOfShape(g.sizes(*shape)),
        lambda: g.Conv(g.constant(g.normal(1, 2, 4, 4, 4)), g.constant(g.normal(2, 2, 2, 3, 2)), pads=[1, 0, 0] * 2),
        lambda: modest(g.Div(large, small)),
        lambda: g.Mod(large, small),
        lambda: modest(g.node(g.pick("Min", "Max"), g.Abs(large), g.sizes(_INT64.max // 16))),
        lambda: modest(g.Max(g.Neg(g.Abs(large)), g.sizes(_INT64.min))),
        lambda: modest(g.over("Unsqueeze", large, [-1, 0])),
        lambda: modest(g.GatherElements(large, g.constant(g.whole(0, shape[axis] - 1, shape)), axis=axis)),
        lambda: modest(_slice(g, large, shape)),
        lambda: modest(g.CumSum(g.constant(g.whole(2**29, 2**30, shape)), *scalars(np.int64, axis))),
        lambda: g.cast(g.Exp(g.Div(g.cast(x, np.float64), *scalars(np.float64, 3))), np.float32),
    )()
