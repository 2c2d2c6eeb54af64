"""Seeded random graphs."""

import random
from collections import Counter

import numpy as np

from aclrun.ops.base import Elemental
from aclrun.ops.views import View
from aclrun.planner.fusion import MOST_OPERATORS, MOST_TENSORS
from aclrun.planner.lowering import lower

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


def random_network(seed, operators):
    """Roots, views and elementwise operators, each from [1, 4, 4, 4] to that shape, so that any may read any."""
    draw = random.Random(seed)
    layout = draw.choice(("nhwc", "nchw"))
    tensors = {name: tensor(1, 4, 4, 4, layout=layout, const=name == "c") for name in "abc"}
    tensors |= {"w": tensor(4, 4, 4, 4, const=True), "d": tensor(3, 3, 4), "i": tensor(4, dtype="s32", uniform=[-4, 3])}
    names, ops = list("abc"), []
    for number in range(operators):
        x, y, axis = draw.choice(names[-3:]), draw.choice(names[-8:]), draw.randint(1, 3)
        views = (
            [op("transpose", x, perm=[0, *draw.sample([1, 2, 3], 3)], layout=layout)],
            [op("reshape", x, shape=[2, -1]), op("transpose"), op("reshape", shape=[1, 4, 4, 4], layout=layout)],
            [op("slice", x, axis=axis, step=-1)],
            [op("concat", x, y, axis=axis), op("slice", axis=axis, start=1, step=2)],
            [op("pad", x, widths=[[int(at == axis), 0] for at in range(4)]), op("slice", axis=axis, stop=4)],
            [op("gather", x, "i", axis=axis)],
        )
        roots = (
            [op("matmul", x, y)],
            [op("conv2d", x, "w", pad="same")],
            [op("depthwise_conv2d", x, "d", pad=1)],
            [op("pool2d", x, size=2, stride=2), op("resize", size=4)],
            [op("softmax", x, axis=axis)],
            [op("layer_norm", x, y)],
            [op("reduce", x, axes=axis, keepdims=True), op("sub", y, "_")],
            [op("attention", x, y, y)],
        )
        elementwise = [op("tanh", x)], [op("add", x, y)], [op("mul", y, x)]
        *first, last = draw.choice(draw.choices((views, roots, elementwise), (3, seed % 3, 3))[0])
        ops += [*first, last | {"out": f"v{number}"}]
        names.append(f"v{number}")
    read = {name for entry in ops for name in entry.get("in", ())}
    return workload(tensors, *ops, outputs=[name for name in names[3:] if name not in read or draw.random() < 0.1])


def assert_sound(plan):
    """Each operator but a view is in one group, and each group reads only what has been stored before it."""
    placed = Counter(node for group in plan.groups for node in group.nodes)
    assert placed.keys() == set(plan.graph.nodes)
    assert all(count == 1 or isinstance(node.operator, View) for node, count in placed.items())
    available = set(plan.graph.inputs)
    for before, group in zip((None, *plan.groups), plan.groups, strict=False):
        assert available.issuperset(group.inputs)
        assert available.isdisjoint(group.stored)
        assert len({stored.size for stored in group.stored}) == 1
        assert {node.result.const for node in group.nodes} == {group.const}
        assert sum(not isinstance(node.operator, Elemental) for node in group.nodes) <= 1
        assert len(group.nodes) <= MOST_OPERATORS
        assert len(group.inputs) + len(group.stored) <= MOST_TENSORS
        if before:
            assert before.const >= group.const
            assert group.cuts or before.const != group.const
        assert [store.tensor for store in lower(group).stores] == list(group.stored)
        available.update(group.stored)
    assert available.issuperset(plan.graph.outputs.values())


def check_random_graph(device, seed, operators, fuse=True):
    given = random_graph(seed, operators, _SHAPES[seed % len(_SHAPES)], dtype="f16" if seed % 4 == 3 else "f32")
    outcome = verified(given, device, fuse=fuse)
    assert list(outcome.outputs) == given["outputs"]
    assert fuse or all(len(kernel.ops) == 1 for kernel in outcome.result.kernels)
