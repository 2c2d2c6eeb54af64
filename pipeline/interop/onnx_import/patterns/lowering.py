"""The last steps, after which every value is one that a workload can write."""

import numpy as np

from ..build import apply, constant, expand, reshape, transpose
from ..values import EXPAND, Value


def broadcast(value: Value) -> Value | None:
    """The larger of x and the least value of all is x, in any dtype."""
    if value.op != EXPAND:
        return None
    (x,) = value.operands
    given = (1,) * (value.rank - x.rank) + x.shape
    least = constant(-np.inf if x.dtype.is_float else x.dtype.limits[0], x.dtype)
    return apply("max", x, expand(least, [size // had for size, had in zip(value.shape, given, strict=True)]))


def depthwise(value: Value) -> Value | None:
    if value.op != "conv2d" or value.attributes.get("groups") != value.operands[0].shape[1]:
        return None
    x, weights, *bias = value.operands
    filters = transpose(reshape(weights, (weights.shape[0], *weights.shape[2:])), (1, 2, 0))
    filters.name = weights.name
    return apply("depthwise_conv2d", x, filters, *bias, **value.attributes | {"groups": None})
