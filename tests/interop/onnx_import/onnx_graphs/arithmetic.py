"""Operators that compute: elementwise, along rows, products, and on quantized values."""

import numpy as np

_INT64 = np.iinfo(np.int64)
_UNARY = {
    9: (
        *("Abs", "Ceil", "Cos", "Elu", "Erf", "Exp", "Floor", "HardSigmoid", "IsNaN", "LeakyRelu", "Neg", "Relu"),
        *("Selu", "Shrink", "Sigmoid", "Sign", "Sin", "Softsign", "Tanh", "Softplus", "Log", "Sqrt", "Reciprocal"),
    ),
    10: ("ThresholdedRelu",),
    11: ("Round",),
    12: ("Celu",),
    14: ("HardSwish",),
    18: ("Mish",),
    20: ("Gelu",),
}
_COMPARISONS = ("Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual")


def unary(g):
    if g.chance(0.15):
        # The logarithm shows a relative error.
        g.dtype = np.float32
        return g.Log(g.Softplus(g.computed(g.uniform(-30, 30, 3, 4))))
    operator = g.pick(*(name for opset, names in _UNARY.items() if opset <= g.opset for name in names))
    data = np.asarray(g.normal(*g.shape(0)) * 3, g.dtype)
    data = np.asarray(np.round(data * 2) / 2, g.dtype) if g.chance(0.3) else data
    alpha = g.pick(None, 0.3, 2.0) if operator in ("Elu", "Celu", "LeakyRelu", "HardSigmoid", "Selu") else None
    return g.node(operator, g.computed(data), alpha=alpha)


def binary(g):
    shape = g.shape(0)
    operator = g.pick("Add", "Sub", "Mul", "Div", "Min", "Max", "Sum", "Mean", "Pow", "PRelu", "Clip", "Where", "Less")

    def side():
        sizes = g.broadcasting(shape)
        x = g.computed(np.full(sizes, g.pick(0, 1), g.dtype) if g.chance(0.2) else g.normal(*sizes))
        return g.Expand(x, g.sizes(*shape)) if g.chance(0.2) else x

    match operator:
        case "Pow":
            kind = g.pick(g.dtype, np.float32, np.int32) if g.opset >= 12 else g.dtype
            exponent = np.asarray(g.pick(2, 3, 0.5, 1, 0, -1, 1.7, g.numbers.uniform(-2, 2, shape)), kind)
            return g.Pow(g.computed(g.uniform(0.2, 3, *shape)), g.operand(exponent))
        case "PRelu":
            return g.PRelu(g.floats(*shape), side())
        case "Clip":
            low, high = (g.pick(None, -0.5, 0.25, 1.0) for _ in range(2))
            if g.opset < 11:
                return g.Clip(side(), min=min(low or 0.0, high or 0.0), max=high)
            return g.Clip(side(), *(each and g.operand(np.array(each, g.dtype)) for each in (low, high)))
        case "Where":
            return g.Where(g.operand(g.numbers.random(g.broadcasting(shape)) < 0.5), side(), side())
        case "Less":
            g.since(12)
            a, b = (g.node(g.pick(*_COMPARISONS), side(), side()) for _ in range(2))
            return g.node(g.pick("And", "Or", "Xor"), a, g.Not(b))
    count = g.pick(1, 2, 3, 100) if operator in ("Min", "Max", "Sum", "Mean") else 2
    operands = [side() for _ in range(min(count, 3))]
    return g.node(operator, *(operands * 34)[:count])


def integers(g):
    g.since(g.pick(12, 14))
    shape = g.shape(0)
    dtype = g.pick(np.int64, np.int64, np.int32, *[np.int8, np.uint8, np.int16] * (g.opset >= 14))
    low, high = max(np.iinfo(dtype).min + 1, -(2**30)), min(np.iinfo(dtype).max, 2**30)

    def side(most=2**30):
        most = min(most, g.pick(9, most))
        return g.whole(max(low, -most), min(high, most), g.broadcasting(shape), dtype)

    def bound(*beyond):
        return g.constant(np.array(g.pick(*beyond), dtype)) if dtype is np.int64 else g.operand(side().flat[0])

    # ONNX Runtime 1.30 clips wrongly at 2^31 itself.
    x, huge = g.operand(side()), (_INT64.max, 2**32, 2**40)
    match operator := g.pick("Div", "Div", "Mod", "Mod", "Add", "Sub", "Mul", "Clip", "Min", "Less", "Pow", "Cast"):
        case "Div" | "Mod":
            divisor = side(1000)
            fmod = g.between(0, 1) if operator == "Mod" else None
            return g.node(operator, x, g.operand(np.where(divisor == 0, dtype(3), divisor)), fmod=fmod)
        case "Clip":
            return g.Clip(x, bound(_INT64.min, 0), bound(*huge))
        case "Min":
            return g.either_way("Max", g.either_way("Min", x, bound(*huge)), bound(_INT64.min, -_INT64.max))
        case "Less":
            return g.either_way(g.pick(*_COMPARISONS), x, bound(*huge, 2**31, _INT64.min, 3))
        case "Pow":
            return g.Pow(g.operand(side(30)), g.constant(np.array(g.between(1, 4), dtype)))
        case "Cast":
            return g.cast(x, g.pick(np.int8, np.uint8, np.int16, np.int32, np.int64, np.float32, bool))
    return g.node(operator, g.operand(side(30000)), g.operand(side(30000)))


def reduction(g):
    shape = g.shape(1)
    axes = g.random.sample(range(len(shape)), g.between(1, len(shape)))
    axes = [axis - len(shape) * (g.opset >= 11 and g.chance()) for axis in axes] if g.chance(0.85) else None
    name = g.pick("Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp")
    if name in ("Sum", "Mean", "Max", "Min", "L1") and g.chance(0.4):
        x = g.operand(g.whole(-50, 50, shape, g.pick(np.int32, np.int64)))
    else:
        x = g.computed(g.uniform(0.1, g.pick(3, 60000), *shape)) if name == "LogSum" else g.floats(*shape)
    return g.over(f"Reduce{name}", x, axes, keepdims=g.between(0, 1))


def rows(g):
    shape = g.shape(2)
    operator = g.pick(
        *("Softmax", "LogSoftmax", "Hardmax", "ArgMax", "ArgMin", "CumSum", "LpNormalization", "LRN"),
        *("LayerNormalization", "InstanceNormalization", "GroupNormalization", "MeanVarianceNormalization"),
    )
    g.since({"CumSum": 11, "LayerNormalization": 17, "GroupNormalization": 21}.get(operator, 9))
    axis, image = g.axis(len(shape)), (2, 4, 3, g.between(2, 4))
    match operator:
        case "ArgMax" | "ArgMin":
            last = g.between(0, 1) if g.opset >= 12 else None
            x = g.computed(np.round(g.normal(*shape)))
            return g.node(operator, x, axis=axis, keepdims=g.between(0, 1), select_last_index=last)
        case "CumSum":
            x = g.pick(g.normal(*shape), g.whole(-9, 9, shape))
            return g.CumSum(
                g.operand(x), g.constant(np.int64(axis)), exclusive=g.between(0, 1), reverse=g.between(0, 1)
            )
        case "LpNormalization":
            return g.LpNormalization(g.computed(np.round(g.normal(*shape))), axis=axis, p=g.between(1, 2))
        case "LRN":
            return g.LRN(g.floats(*image), size=g.pick(1, 3, 5), alpha=0.5)
        case "LayerNormalization":
            gain, bias = (g.floats(*shape[axis:]) for _ in range(2))
            return g.node(operator, g.floats(*shape), gain, g.pick(None, bias), axis=axis, epsilon=0.01, results=3)
        case "InstanceNormalization" | "GroupNormalization":
            groups = g.pick(1, 2, 4) if operator == "GroupNormalization" else None
            return g.node(operator, g.floats(*image), g.floats(4), g.floats(4), num_groups=groups)
        case "MeanVarianceNormalization":
            g.dtype = np.float32
            return g.node(operator, g.floats(*image))
    return g.node(operator, g.floats(*shape), axis=g.pick(axis, axis, None))


def product(g):
    m, k, n = (g.between(1, 4) for _ in range(3))
    match g.pick("MatMul", "Gemm", "Einsum"):
        case "MatMul":
            batch = g.shape(0, 2)
            left, right = g.pick((*g.broadcasting(batch), m, k), (k,)), g.pick((*g.broadcasting(batch), k, n), (k,))
            return g.MatMul(g.floats(*left), g.floats(*right))
        case "Gemm":
            left, right = g.between(0, 1), g.between(0, 1)
            a, b = g.floats(*(m, k)[:: 1 - 2 * left]), g.floats(*(k, n)[:: 1 - 2 * right])
            factors = {"alpha": g.pick(None, 0.5), "beta": g.pick(None, 0.0, 2.0)}
            return g.Gemm(a, b, g.floats(*g.broadcasting((m, n))), transA=left, transB=right, **factors)
    g.since(12)
    sizes = {letter: g.between(1, 3) for letter in "abcd"}
    terms = ["".join(g.random.sample("abcd", g.between(1, 3))) for _ in range(g.between(1, 2))]
    used = sorted(set("".join(terms)))
    result = "->" + "".join(g.random.sample(used, g.between(0, len(used)))) if g.chance(0.8) else ""
    return g.Einsum(*(g.floats(*map(sizes.get, term)) for term in terms), equation=",".join(terms) + result)


def quantization(g):
    """Products are of unsigned bytes, since ONNX Runtime's of signed ones may saturate."""
    g.since(13)
    g.dtype = np.float32

    def scale(*shape):
        return g.operand(g.uniform(0.01, 0.05, *shape))

    def bytes_(*shape, dtype=np.uint8):
        return g.operand(g.whole(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype))

    shape, dtype = g.shape(1), g.pick(np.uint8, np.int8)
    axis = g.axis(len(shape))
    along, columns = g.pick((), (shape[axis],)), g.pick((), (3,))
    operator = g.pick(
        "Quantize", "Dequantize", "Dynamic", "MatMulInteger", "ConvInteger", "QLinearMatMul", "QLinearConv"
    )
    g.slack = int(operator.startswith("QLinear"))
    match operator:
        case "Quantize":
            return g.QuantizeLinear(g.floats(*shape), scale(*along), bytes_(*along, dtype=dtype), axis=axis)
        case "Dequantize":
            return g.DequantizeLinear(
                bytes_(*shape, dtype=dtype), scale(*along), bytes_(*along, dtype=dtype), axis=axis
            )
        case "Dynamic":
            return g.DynamicQuantizeLinear(g.floats(*shape), results=3)
        case "MatMulInteger":
            return g.MatMulInteger(bytes_(*shape), bytes_(shape[-1], 3), bytes_(), bytes_(*columns))
        case "ConvInteger":
            return g.ConvInteger(bytes_(1, 2, 4, 4), bytes_(3, 2, 2, 2), bytes_(), bytes_(), pads=[1, 0, 0, 1])
    result = g.operand(g.uniform(0.3, 1)), bytes_()
    if operator == "QLinearMatMul":
        left, right = bytes_(2, *shape), bytes_(shape[-1], 3)
        return g.QLinearMatMul(left, scale(), bytes_(), right, scale(*columns), bytes_(*columns), *result)
    x, weights, bias = bytes_(1, 2, 4, 4), bytes_(3, 2, 2, 2), g.operand(g.whole(-999, 999, (3,), np.int32))
    return g.QLinearConv(x, scale(), bytes_(), weights, scale(*columns), bytes_(), *result, bias, pads=[1, 0, 0, 1])
