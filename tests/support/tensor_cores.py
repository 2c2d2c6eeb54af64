"""Products that reach each path of the tensor-core strategies."""

from .products import product
from .running import op, tensor, workload


def byte_product(m, n, k, lhs, rhs, *, const=False, adj_rhs=True, requantize=False, **zero_points):
    tensors = {"a": tensor(m, k, dtype=lhs), "b": tensor(*((n, k) if adj_rhs else (k, n)), dtype=rhs, const=const)}
    ops = [op("matmul", "a", "b", adj_rhs=adj_rhs, **zero_points)]
    return workload(tensors, *ops, *[op("requantize", to="s8", scale=3e-4)] * requantize)


def float_products(dtype):
    return {
        "as it lies": product(256, 192, 320, dtype=dtype, adj_rhs=True),
        "both transposed": product(200, 136, 72, dtype=dtype, adj_lhs=True),
        "constant weights": product(300, 520, 1000, dtype=dtype, const="b", after="gelu"),
        "unaligned": product(131, 67, 257, dtype=dtype, after="relu"),
        "one element": product(1, 1, 1, dtype=dtype),
        "computed operands": product(100, 37, 75, dtype=dtype, before="cheap", batches=((2, 1), (1, 3))),
        "batches as they lie": product(70, 72, 88, dtype=dtype, adj_rhs=True, batches=((2, 1), (1, 3))),
        "slices as they lie": workload(
            {"x": tensor(2, 90, 3, 80, dtype=dtype)},
            op("transpose", "x", perm=[0, 2, 1, 3], out="heads"),
            op("slice", axis=3, start=8, stop=48, out="a"),
            op("slice", "heads", axis=3, start=40),
            op("slice", axis=2, start=5, out="b"),
            op("matmul", "a", "b", adj_rhs=True),
        ),
        "split K": product(130, 130, 20000, dtype=dtype, adj_rhs=True, after="gelu"),
    }


PRODUCTS = {
    **float_products("f16"),
    **{f"{name}, bf16": given for name, given in float_products("bf16").items()},
    "s8 by s8": byte_product(200, 256, 512, "s8", "s8", const=True, requantize=True),
    "u8 by s8": byte_product(193, 100, 333, "u8", "s8", adj_rhs=False, lhs_zero_point=131),
    "s8 by u8": byte_product(65, 129, 48, "s8", "u8", rhs_zero_point=77),
    "u8 by u8": byte_product(129, 64, 9000, "u8", "u8", const=True, lhs_zero_point=3, rhs_zero_point=250),
}


def with_strategy(given, strategy):
    ops = [
        entry | {"settings": {"strategy": strategy}} if entry["op"] in ("matmul", "conv2d") else entry
        for entry in given["ops"]
    ]
    return given | {"ops": ops}
