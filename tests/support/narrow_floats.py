"""One workload for each way in which a kernel loads and stores a narrow float."""

from .attention import attention
from .convolutions import convolutions
from .packed import packing_op, with_tile
from .products import product
from .rows import norm, softmax
from .running import op, tensor, workload
from .windows import depthwise, pool, view


def workloads(dtype):
    pair = {"a": tensor(13, 31, dtype=dtype), "b": tensor(31, 17, dtype=dtype, const=True)}
    return {
        "product": product(37, 67, 131, dtype=dtype, const="b", before="costly", after="gelu"),
        "few rows": product(2, 40, 1031, dtype=dtype, adj_rhs=True),
        "three lanes": with_tile(product(7, 13, 5, dtype=dtype), (3, 3, 3)),
        "one lane": with_tile(product(7, 13, 5, dtype=dtype), (5, 1, 1)),
        "packed": workload(pair, packing_op("b", "rhs", 8, 4, 2, True, False), op("matmul", "a", "_")),
        "convolution": convolutions(dtype)["computed image"],
        "depthwise": depthwise((1, 15, 17, 19), dtype=dtype, stride=2, pad="same"),
        "pooling": pool((1, 8, 37, 3), dtype, mode="avg", size=3, stride=2, pad=1),
        "norm": norm("layer_norm", 37, 384, dtype=dtype),
        "softmax": softmax(5, 1001, dtype=dtype),
        "attention": attention(1, 2, 19, 67, 24, shared=1, mask=(67,), causal=True, dtype=dtype),
        "transpose": view((67, 43), op("transpose"), op("pad", widths=[[2, 1], [3, 8]], value=0.1), dtype=dtype),
        "slice": view((3, 67), op("slice", axis=1, step=-2), dtype=dtype),
    }
