"""Convolutions, pooling and resizing."""

import numpy as np


def _padding(g, kernel):
    if g.chance(0.25):
        return {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    return {"pads": [g.between(0, size - 1) for size in kernel * 2]} if g.chance(0.7) else {}


def _some(g, count, low, high):
    return [g.between(low, high) for _ in range(count)]


def pool(g):
    axes, operator = g.pick(1, 2, 2), g.pick("MaxPool", "AveragePool")
    kernel, strides = _some(g, axes, 1, 4), _some(g, axes, 1, 3)
    options = _padding(g, kernel) | {"ceil_mode": int(g.chance(0.6)) if g.opset >= 10 else None}
    sizes = [
        g.between(max(size - (stride - 1) * bool(options["ceil_mode"]), 1), 8)
        for size, stride in zip(kernel, strides, strict=True)
    ]
    x = g.floats(1, 2, *sizes)
    if g.chance(0.1):
        return g.node(f"Global{operator}", x)
    counts = {"count_include_pad": g.between(0, 1)} if operator == "AveragePool" else {}
    y = g.node(operator, x, kernel_shape=kernel, strides=strides, **options, **counts)
    # What follows must see the right shape.
    return g.Flatten(y) if g.chance() else y


def convolution(g):
    axes, groups = g.pick(1, 2, 2), g.pick(1, 1, 2)
    channels, made, kernel = groups * g.pick(1, 2), groups * g.pick(1, 2), _some(g, axes, 1, 3)
    options = _padding(g, kernel) | {"strides": _some(g, axes, 1, 3), "group": groups}
    options["dilations"] = None if "auto_pad" in options else _some(g, axes, 1, 2)
    sizes, bias = _some(g, axes, 5, 7), g.operand(g.normal(made)) if g.chance() else None
    x = g.floats(g.pick(1, 2), channels, *sizes)
    if g.chance():
        return g.Conv(x, g.floats(made, channels // groups, *kernel), bias, **options)
    if g.chance(0.4):
        options["output_padding"] = [g.between(0, stride - 1) for stride in options["strides"]]
    if "pads" not in options and g.chance(0.4):
        steps = zip(sizes, options["strides"], kernel, strict=True)
        options["output_shape"] = [(size - 1) * stride + taps - g.between(0, 3) for size, stride, taps in steps]
    return g.ConvTranspose(x, g.floats(channels, made // groups, *kernel), bias, **options)


def resize(g):
    sizes = _some(g, 2, 1, 12) if g.chance(0.8) else _some(g, 2, 13, 60)
    x, mode = g.floats(1, 2, *sizes), g.pick("nearest", "nearest", "linear", "linear", "cubic")
    ratios = (1, 2, 2, 3, 1.5, 1.1, 1.7, 7 / 3, 0.5, 1 / 3, 2 / 3, 0.7, 0.6, 0.9, 0.3)
    factors = [
        g.pick(*(each for each in ratios if each * size > 1.001 and (g.opset > 9 or each >= 1))) for size in sizes
    ]
    scales = np.float32([1, 1, *factors])
    if g.opset < 11:
        return g.node(
            "Upsample" if g.opset == 9 else "Resize", x, g.constant(scales), mode=mode.replace("cubic", "linear")
        )
    ways = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    ways += ["half_pixel_symmetric"] * (g.opset >= 19) + ["tf_half_pixel_for_nn"] * (g.opset < 13 and mode == "nearest")
    options = {"mode": mode, "coordinate_transformation_mode": g.pick(*ways)}
    if mode == "nearest":
        options["nearest_mode"] = g.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    elif g.opset >= 18 and g.chance(0.4):
        options |= {"antialias": 1, "exclude_outside": g.between(0, 1)}
    if mode == "cubic":
        options |= {"cubic_coeff_a": g.pick(-0.75, -0.5), "exclude_outside": g.between(0, 1)}
    first = 2 if g.opset >= 18 and g.chance(0.3) else 0
    options["axes"] = [2, 3] if first else None
    nothing = g.constant(np.float32([])) if g.opset < 13 else None
    if g.chance(0.6):
        y = g.Resize(x, nothing, g.constant(scales[first:]), **options)
    else:
        y = g.Resize(x, nothing, nothing, g.sizes(*[1, 2, *_some(g, 2, 1, 2 * max(sizes))][first:]), **options)
    return g.Flatten(y) if g.chance(0.3) else y
