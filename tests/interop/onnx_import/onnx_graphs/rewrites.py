"""The other forms that the importer rewrites, each with its near misses."""

import numpy as np


def _nearly(g, number):
    return number if g.chance(0.9) else number * g.pick(1.01, 1.5, -1)


def activation(g):
    shape, form = g.shape(0), g.pick("erf", "tanh", "silu")
    x = g.computed(np.asarray(g.normal(*shape) * 3, g.dtype))
    inner = x if g.chance(0.9) else g.floats(*g.broadcasting(shape))
    if form == "silu":
        gate = g.step(g.Sigmoid(inner if g.chance(0.8) else g.Mul(inner, 1.702)))
        return g.either_way("Mul", x, gate if g.chance(0.9) else g.Add(gate, 1e-3))
    if form == "erf":
        curve = g.Erf(g.Div(inner, _nearly(g, 2**0.5)) if g.chance() else g.Mul(inner, _nearly(g, 2**-0.5)))
    else:
        cube = g.Pow(inner, 3.0) if g.chance() else g.Mul(g.Mul(inner, inner), inner)
        curve = g.Tanh(g.Mul(g.Add(inner, g.Mul(cube, _nearly(g, 0.044715))), _nearly(g, (2 / np.pi) ** 0.5)))
    half = g.parameter(np.full(g.pick((), (), (1,), (*shape, 1, 2)[-2:] if not shape else ()), 0.5, g.dtype))
    factors = [x, g.either_way("Add", g.step(curve), _nearly(g, 1.0)), half]
    g.random.shuffle(factors)
    return g.Mul(g.Mul(*factors[:2]), factors[2])


def softmax(g):
    shape = g.shape(1)
    x, axes = g.floats(*shape), [g.axis(len(shape))]
    other = [g.axis(len(shape))] if g.chance(0.2) else axes
    shifted = g.Sub(x, g.over("ReduceMax" if g.chance(0.9) else "ReduceMin", x, other))
    weights = g.step(g.Exp(shifted))
    total = g.over("ReduceSum" if g.chance(0.9) else "ReduceMean", weights, axes if g.chance(0.9) else None)
    if g.chance():
        return g.Div(weights if g.chance(0.9) else shifted, total)
    return g.Sub(shifted if g.chance(0.9) else x, g.Log(total))


def norm(g):
    shape = (*g.shape(0, 3), g.pick(1, 3, 4, 8, 8))
    x, last = g.floats(*shape), [len(shape) - 1]

    def axes():
        return last if g.chance(0.88) else [g.axis(len(shape))]

    if g.opset >= 17 and g.chance(0.2):
        y = g.LayerNormalization(x, g.constant(np.ones(shape[-1], g.dtype)), epsilon=0.01)
    else:
        centred = g.Sub(x, g.over("ReduceMean", x, axes())) if g.chance() else x
        square = g.pick(lambda: g.Pow(centred, 2.0), lambda: g.Mul(centred, centred), lambda: g.Pow(centred, 4.0))()
        mean = g.step(g.over("ReduceMean" if g.chance(0.9) else "ReduceSum", square, axes()))
        radicand = g.either_way("Add", mean, g.parameter(np.full(g.pick((), (), (1,)), 0.01, g.dtype)))
        top = centred if g.chance(0.9) else x
        y = g.pick(
            lambda: g.Div(top, g.Sqrt(radicand)),
            lambda: g.Div(top, g.Pow(radicand, 0.5)),
            lambda: g.either_way("Mul", top, g.Reciprocal(g.Sqrt(radicand))),
            lambda: g.either_way("Mul", top, g.Pow(radicand, -0.5)),
        )()
    columns = shape[-1] if shape[-1] > 1 else g.pick(1, 3)
    for operator in g.pick((), ("Mul",), ("Mul", "Add"), ("Mul", "Add"), ("Add", "Mul"), ("Mul", "Mul", "Add", "Add")):
        sizes = g.pick((columns,), (columns,), (1, columns), (), g.broadcasting(shape), (2, *[1] * len(shape)))
        y = g.either_way(operator, g.step(y), g.parameter(g.normal(*sizes)))
    return y


def _batch_norm(g, x, channels, mean):
    gain, bias = (g.parameter(g.normal(channels)) for _ in range(2))
    centre, variance = g.parameter(g.normal(channels) + g.dtype(mean)), g.parameter(g.uniform(0.5, 2, channels))
    return g.BatchNormalization(x, gain, bias, centre, variance)


def batch_norm(g):
    shape, mean = (2, g.between(1, 4), *g.shape(0, 2)), g.pick(0, 1000 if g.dtype is np.float16 else 10)
    return _batch_norm(g, g.computed(g.normal(*shape) + g.dtype(mean)), shape[1], mean)


def scaled_convolution(g):
    groups, axes = g.pick(1, 1, 1, 2, 3), g.pick(1, 2, 2)
    channels, made = groups * g.pick(1, 2), groups * g.pick(1, 1, 2, 3)
    x, weights = g.floats(g.pick(1, 2), channels, *[4] * axes), g.normal(made, channels // groups, *[2] * axes)
    y = g.Conv(x, g.parameter(weights), g.parameter(g.normal(made)) if g.chance() else None, group=groups)
    for _ in range(g.pick(1, 1, 2, 3)):
        if (operator := g.pick("norm", "norm", "Mul", "Mul", "Add")) == "norm":
            y = _batch_norm(g, g.step(y), made, 0)
            continue
        wanted = made if made > 1 else g.pick(1, 4)
        sizes = g.pick(*[(wanted, *[1] * axes), (1, wanted, *[1] * axes)] * 2, (), (3,), (3, *[1] * (axes - 1)))
        made = max(made, (1, 1, 1, 1, *sizes)[-1 - axes])
        y = g.either_way(operator, g.step(y), g.parameter(g.normal(*sizes)))
    return y


def _dequantized(g, shape, place, axis=None, is_full=False):
    dtype = np.uint8 if is_full else g.pick(np.uint8, np.int8)
    info, sizes = np.iinfo(dtype), () if axis is None else (shape[axis],)
    data = g.whole(240 if is_full else info.min, info.max, shape, dtype)
    zero = None if is_full or g.chance(0.3) else g.parameter(g.whole(info.min, info.max, sizes, dtype))
    return g.DequantizeLinear(place(data), g.parameter(g.uniform(0.002, 0.02, *sizes)), zero, axis=axis)


def quantized_product(g):
    g.since(13)
    g.dtype = g.dtype if g.opset >= 19 else np.float32
    is_long = g.dtype is np.float32 and g.chance(0.15)
    terms = g.pick(33025, 36000, 40000) if is_long else g.between(1, 4)

    def side(shape, place, share):
        return _dequantized(g, shape, place, g.axis(len(shape)) if g.chance(share) else None, is_long)

    if g.chance(0.35):
        groups = 1 if is_long else g.pick(1, 1, terms)
        x, made = side((1, terms, 2, 2), g.operand, 0.1), groups * g.between(1, 3)
        weights = side((made, terms // groups, 1, 1 if is_long else 2), g.parameter, 0.6)
        return g.Conv(x, weights, g.parameter(g.normal(made)) if g.chance() else None, group=groups)
    rows, columns = g.between(1, 3), g.pick(2, 3 if is_long else terms)
    if g.chance():
        x = side((*g.pick((), (2,)), rows, terms), g.operand, 0.1)
        return g.MatMul(g.step(x), side(g.pick((terms, columns), (2, terms, columns), (terms,)), g.parameter, 0.6))
    left, right = g.between(0, 1), g.between(0, 1)
    x = side((rows, terms)[:: 1 - 2 * left], g.operand, 0.1)
    weights = side((terms, columns)[:: 1 - 2 * right], g.parameter, 0.6)
    return g.Gemm(x, weights, g.parameter(g.normal(columns)), transA=left, transB=right)


def sibling_products(g):
    rows, depth, is_quantized = g.shape(0, 2), g.between(1, 5), g.opset >= 11 and g.chance(0.3)
    g.dtype = np.float32 if is_quantized else g.dtype
    rows = rows or (2,) * is_quantized
    x, shared = g.floats(*rows, depth), g.floats(*g.broadcasting(rows), 1)
    x, scale, zero = g.DynamicQuantizeLinear(x, results=3) if is_quantized else (x, None, None)

    def product(width):
        if is_quantized:
            weights = g.constant(g.whole(0, 255, (depth, width), np.uint8))
            own = g.parameter(g.whole(0, 255, g.pick((), (width,)), np.uint8))
            sums = g.cast(g.MatMulInteger(x, weights, zero, own), np.float32)
            return g.Mul(sums, g.Mul(scale, g.constant(g.uniform(0.002, 0.02, *g.pick((), (width,))))))
        if len(rows) == 1 and g.opset >= 11 and g.chance():
            return g.Gemm(x, g.parameter(g.normal(width, depth)), transB=1)
        return g.MatMul(x, g.parameter(g.normal(depth, width)))

    def follower():
        return g.pick("Add", "Add", "Mul", "Sub", "Max", "Tanh", "LeakyRelu", "shared", "reversed")

    def followed(y, width, operator):
        if operator in ("Tanh", "LeakyRelu"):
            return g.Tanh(y) if operator == "Tanh" else g.LeakyRelu(y, alpha=g.pick(0.1, 0.1, 0.3))
        if operator == "shared":
            return g.Mul(y, shared)
        other = g.parameter(g.normal(*g.pick((width,), (width,), (), (1,), g.broadcasting((*rows, width)))))
        return g.Sub(other, y) if operator == "reversed" else g.node(operator, y, other)

    common, results = [follower() for _ in range(g.between(0, 3))], []
    widths = [g.pick(1, 3, 3, 4) for _ in range(g.between(2, 3))]
    for width in widths:
        y = product(width)
        for operator in common:
            y = followed(g.step(y), width, operator if g.chance(0.85) else follower())
        results.append(y)
    return [g.Add(*results[:2]), *results[2:]] if widths[0] == widths[1] and g.chance() else list(map(g.Neg, results))
