"""Seeded random graphs."""

import random

import numpy as np

from .running import op, tensor, verified, workload

_UNARY = ("neg", "abs", "exp", "log", "sqrt", "rsqrt", "erf", "relu", "sigmoid", "tanh", "silu", "hardswish", "gelu")
_BINARY = ("add", "sub", "mul", "div", "min", "max")
_SHAPES = ((7, 33), (3, 5, 16), (2, 1, 13, 3), (1031,), (2, 3, 2, 3, 2, 5), (129, 257))


def random_graph(seed, operators, shape, matmuls=0.0, dtype="f32"):
    """Operands broadcast to `shape`. `matmuls` is the share of products, which need its last two sizes equal."""
    draw = random.Random(seed)
    shapes = {"x0": shape}
    for number in range(1, 5):
        trailing = shape[draw.choice((0, 0, draw.randint(0, len(shape)))) :]
        shapes[f"x{number}"] = tuple(size if draw.random() < 0.7 else 1 for size in trailing)
    tensors = {name: tensor(*sizes, dtype=dtype, const=draw.random() < 0.25) for name, sizes in shapes.items()}
    ops, unread = [], {}
    for number in range(operators):
        name, names = f"v{number}", list(shapes)
        matrices = [each for each in names if shapes[each][-2:] == shape[-2:]]
        operands = [draw.choice(names[-4:]), draw.choice(names)]
        if draw.random() < matmuls:
            operator, operands = "matmul", [draw.choice(matrices), draw.choice(matrices)]
        elif draw.random() < 0.4:
            operator, operands = draw.choice(_UNARY), operands[:1]
        else:
            operator = draw.choice(_BINARY)
            operands[1] = draw.choice((0.5, -2, 3)) if draw.random() < 0.15 else operands[1]
            draw.shuffle(operands)
        ops.append(op(operator, *operands, out=name))
        shapes[name] = np.broadcast_shapes(*(shapes.get(operand, ()) for operand in operands))
        unread = {each: None for each in (*unread, name) if each not in operands}
    outputs = [entry["out"] for entry in ops if entry["out"] in unread or draw.random() < 0.2]
    return workload(tensors, *ops, outputs=outputs, seed=seed)


def check_random_graph(device, seed, operators, fuse=True):
    given = random_graph(seed, operators, _SHAPES[seed % len(_SHAPES)], dtype="f16" if seed % 4 == 3 else "f32")
    outcome = verified(given, device, fuse=fuse)
    assert list(outcome.outputs) == given["outputs"]
    assert fuse or all(len(kernel.ops) == 1 for kernel in outcome.result.kernels)
