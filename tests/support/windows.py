"""Windows and views that reach each path of their strategies, on any device."""

import numpy as np

from aclrun.generator.strategies import candidates
from aclrun.ir.dtypes import DType
from aclrun.planner.lowering import lower

from .running import like, op, plan_of, tensor, verified, workload


def _image(shape, dtype, layout):
    count, height, width, channels = shape
    return tensor(*((count, channels, height, width) if layout == "nchw" else shape), dtype=dtype, layout=layout)


def depthwise(shape, taps=(3, 3), dtype="f32", layout="nhwc", multiplier=1, before=None, w_dtype=None, **attributes):
    """`shape` is in nhwc order."""
    count, is_float = shape[3] * multiplier, DType(dtype).is_float
    tensors = {
        "x": _image(shape, dtype, layout),
        "w": tensor(*taps, count, dtype=w_dtype or dtype, const=True),
        "b": tensor(count, dtype=dtype if is_float else "s32", const=True),
    }
    first = [op(before, "x")] if before else []
    last = [op("clamp", min=0, max=6)] if is_float else []
    return workload(tensors, *first, op("depthwise_conv2d", "_" if before else "x", "w", "b", **attributes), *last)


def pool(shape, dtype="f32", layout="nhwc", **attributes):
    return workload({"x": _image(shape, dtype, layout)}, op("pool2d", "x", **attributes))


def view(shape, first, *more, dtype="f32", **declared):
    return workload({"x": tensor(*shape, dtype=dtype, **declared)}, first | {"in": ["x"]}, *more)


def concat(rows, *widths, dtype="f32"):
    tensors = {f"x{number}": tensor(rows, width, dtype=dtype) for number, width in enumerate(widths)}
    return workload(tensors, op("concat", *tensors, axis=1))


WINDOWS = {
    "ragged": depthwise((2, 9, 23, 19), pad=1),
    "halves": depthwise((1, 15, 17, 16), dtype="f16", stride=2, pad="same"),
    "dilated_multiplier": depthwise((1, 9, 11, 5), (2, 3), multiplier=3, dilation=[3, 2], stride=[1, 3], pad=2),
    "nchw": depthwise((1, 9, 83, 5), layout="nchw", stride=2, pad=1),
    "narrow_nchw": depthwise((1, 5, 7, 24), layout="nchw", pad=1),
    "looped_costly": depthwise((1, 8, 9, 8), (7, 7), before="sigmoid", pad=3),
    "long_row": depthwise((1, 2, 70, 2), (2, 31), pad=[0, 0, 15, 0]),
    "bytes": depthwise((1, 9, 7, 12), dtype="u8", pad=1, input_zero_point=200, weight_zero_point=-70000),
    "max_of_integers": pool((1, 9, 11, 10), "s8", size=3, stride=2, pad=1),
    "average": pool((1, 8, 37, 3), "f16", mode="avg", size=3, stride=2, pad=1, ceil_mode=True),
}

IN_WORDS = {
    "unsigned": depthwise((2, 9, 7, 12), dtype="u8", w_dtype="s8", pad=1, input_zero_point=200),
    "signed": depthwise((1, 9, 8, 8), (2, 5), dtype="s8", stride=2, pad=2, input_zero_point=-128),
}

_TO_NHWC = op("transpose", perm=[0, 2, 3, 1])
VIEWS = {
    "matrix": view((67, 43), op("transpose")),
    "to_nhwc": view((2, 24, 5, 8), _TO_NHWC, op("relu"), dtype="f16"),
    "turned_and_padded": view((21, 16), op("transpose"), op("pad", widths=[[2, 1], [3, 8]], value=7), dtype="u8"),
    "bordered_image": view((2, 3, 5, 101), _TO_NHWC, op("pad", widths=[[0, 0], [3, 3], [3, 2], [0, 0]])),
    "fourth_channel": view((2, 5, 10, 3), op("pad", widths=[[0, 0], [3, 3], [3, 3], [0, 1]]), dtype="f16"),
    "aligned_concat": concat(5, 16, 32, 8, dtype="f16"),
    "ragged_concat": concat(5, 13, 3, 30),
    "every_third": view((3, 100), op("slice", axis=1, start=1, step=3), dtype="s16"),
    "reversed": view((3, 67), op("slice", axis=1, step=-2), dtype="f16"),
    "turned_indices": workload(
        {"table": tensor(50), "indices": tensor(35, 19, dtype="s32", uniform=[0, 49])},
        op("transpose", "indices"),
        op("gather", "table", "_"),
    ),
    "bilinear_nchw": view((1, 2, 5, 21), op("resize", size=[7, 47]), layout="nchw"),
}


def settings_for(given, info):
    return candidates(lower(plan_of(given).groups[-1]), info)


def check_special_pixels(device):
    """max passes NaN on from any tap, and padding times an infinite weight is NaN."""
    x = np.full((1, 6, 6, 8), -np.inf, np.float32)
    x[0, 2, 3, 1] = np.nan
    given = workload({"x": like(x)}, op("pool2d", "x", size=3, pad=1))
    (result,) = verified(given, device, data={"x": x}).outputs.values()
    expected = np.full_like(x, -np.inf)
    expected[0, 1:4, 2:5, 1] = np.nan
    np.testing.assert_array_equal(result, expected)

    x, w = np.ones_like(x), np.ones((3, 3, 8), np.float32)
    w[0, 0, 2] = np.inf
    given = workload({"x": like(x), "w": like(w)}, op("depthwise_conv2d", "x", "w", pad=1))
    (result,) = verified(given, device, data={"x": x, "w": w}).outputs.values()
    expected = np.full((6, 6), np.inf)
    expected[0], expected[:, 0] = np.nan, np.nan
    np.testing.assert_array_equal(result[0, :, :, 2], expected)
