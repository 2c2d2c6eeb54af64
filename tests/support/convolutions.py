"""Convolutions that reach each path of the product strategies."""

import numpy as np

from aclrun.ir.dtypes import DType

from .running import op, tensor, verified, workload


def convolution(image, filters, taps, dtype="f32", *, layout="nhwc", const=True, before=None, after="relu", **more):
    """`image` is [N, H, W, C]. An 8-bit `dtype` is a pair."""
    x, w = (dtype, dtype) if isinstance(dtype, str) else dtype
    is_float = isinstance(dtype, str)
    weights = (filters, *(taps if isinstance(taps, tuple) else (taps, taps)), image[3] // more.get("groups", 1))
    axes = (0, 3, 1, 2) if layout == "nchw" else range(4)
    tensors = {
        "x": tensor(*(image[axis] for axis in axes), dtype=x, layout=layout),
        "w": tensor(*(weights[axis] for axis in axes), dtype=w, const=const),
        "b": tensor(filters, dtype=x if is_float else "s32", const=True),
    }
    ops = [op(before, "x")] * bool(before) + [op("conv2d", "_" if before else "x", "w", "b", **more)]
    return workload(tensors, *ops, *[op(after)] * bool(after and is_float))


def convolutions(dtype):
    return {
        "3x3": convolution((3, 13, 11, 64), 72, 3, dtype, pad=1),
        "strided": convolution((2, 15, 18, 24), 40, 3, dtype, pad=[0, 1, 2, 1], stride=[2, 3], const=False),
        "1x1": convolution((2, 9, 9, 32), 48, 1, dtype),
        "1x1 strided": convolution((5, 14, 14, 128), 64, 1, dtype, stride=2),
        "first layer": convolution((2, 3 * 11, 37, 3), 64, 7, dtype, layout="nchw", pad=3, stride=2),
        "few channels, no border": convolution((1, 20, 21, 8), 16, (2, 5), dtype),
        "groups, dilated": convolution((2, 12, 12, 30), 18, 3, dtype, groups=3, dilation=[2, 3], pad="same"),
        "computed image": convolution((1, 10, 9, 17), 33, (3, 1), dtype, layout="nchw", before="sigmoid", pad=1),
        "long K": convolution((1, 5, 5, 1100), 70, 3, dtype, pad=1),
        "patches": convolution((1, 64, 48, 3), 32, 16, dtype, stride=16),
        "three filters": convolution((1, 9, 9, 12), 3, 3, dtype, pad=1),
        "one result": convolution((1, 3, 3, 20), 5, 3, dtype),
    }


BYTE_CONVOLUTIONS = {
    "no zero points": convolution((2, 9, 10, 32), 40, 3, ("s8", "s8"), pad=1),
    "zero points": convolution((2, 9, 10, 21), 17, 3, ("u8", "u8"), pad=1, input_zero_point=131, weight_zero_point=7),
    "first layer": convolution((1, 18, 18, 3), 32, 3, ("u8", "s8"), pad="same", stride=2, input_zero_point=128),
    "groups": convolution((1, 8, 8, 10), 12, 2, ("s8", "u8"), layout="nchw", groups=2, pad=1, input_zero_point=-5),
}


def check_infinity_stays_in_its_windows(device, dtype="f32"):
    """Terms that only fill a step of K must not read real pixels, since 0 times infinity is NaN."""
    x = np.ones((1, 24, 24, 3), DType(dtype).numpy)
    x[0, 11, 12, 0] = np.inf
    given = convolution(x.shape, 64, 5, dtype, pad=2, stride=2, after=None)
    result = verified(given, device, data={"x": x}).outputs["out"]
    assert np.argwhere(~np.isfinite(result).all(axis=(0, 3))).tolist() == [[y, x] for y in (5, 6) for x in (5, 6, 7)]
