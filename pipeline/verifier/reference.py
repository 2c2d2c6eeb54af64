"""Evaluates a group's operators in numpy, from the workload's own definitions and never from the kernel's."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from ..core.dtypes import Array
from ..core.tensor import Operand, Scalar, Shape, Tensor
from ..planner.fusion import Group
from ..planner.graph import Graph, Node
from .bounds import propagate
from .interval import Interval

Block = tuple[slice, ...]
Finding = TypeVar("Finding")

_BLOCK_ELEMENTS = 2**16
"""Small enough for the many temporaries to stay in a cache."""


def evaluate_blocks(
    group: Group,
    inputs: Mapping[Tensor, Array],
    inspect: Callable[[Block, Mapping[Tensor, Interval]], Finding],
    wide: bool = False,
) -> list[Finding]:
    """Calls `inspect` with each block of the results. Only the root needs its operands whole."""
    whole: dict[Tensor, Interval] = {}
    if group.root:
        head = _needed(group.nodes, [group.root.result], known={})
        with np.errstate(all="ignore"):
            results = _evaluate(head, lambda tensor: Interval.of_stored(inputs[tensor]), wide)
        whole[group.root.result] = results[group.root.result]
    tail = _needed(group.nodes, group.stored, known=whole)

    def one(block: Block) -> Finding:
        def read(tensor: Tensor) -> Interval:
            if tensor in whole:
                return whole[tensor].map(lambda array: part(array, block))
            return Interval.of_stored(part(inputs[tensor], block))

        with np.errstate(all="ignore"):
            results = _evaluate(tail, read, wide)
            return inspect(block, {tensor: results.get(tensor) or read(tensor) for tensor in group.stored})

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return list(pool.map(one, _blocks(group.stored[0].shape)))


def end_to_end(graph: Graph, inputs: Mapping[Tensor, Array]) -> dict[Tensor, Array]:
    """Every tensor of the graph, with no rounding between kernels."""
    with np.errstate(all="ignore"):
        values = {tensor: Interval.of_stored(array).value for tensor, array in inputs.items()}
        for node in graph.nodes:
            operands = [_scalar(o).value if isinstance(o, Scalar) else values[o] for o in node.call.operands]
            values[node.result] = node.operator.reference(node.call, operands)
    return values


def host_bytes(group: Group) -> int:
    """An estimate of the memory that checking a group takes."""
    stored = sum(tensor.nbytes for tensor in (*group.inputs, *group.stored))
    if not group.root:
        return stored
    head = _needed(group.nodes, [group.root.result], known={})
    return stored + sum(48 * node.result.size + sum(16 * t.size for t in node.tensors) for node in head)


def part(array: Array, block: Block) -> Array:
    """What a block of the results reads of an operand that broadcasts to them."""
    trailing = block[len(block) - array.ndim :]
    cuts = tuple(cut if size > 1 else slice(None) for cut, size in zip(trailing, array.shape, strict=True))
    return np.asarray(array[cuts])


def _scalar(operand: Scalar) -> Interval:
    return Interval.of_stored(np.array(operand.value, np.float32 if operand.dtype.is_float else np.int32))


def _needed(nodes: Sequence[Node], results: Sequence[Tensor], known: Mapping[Tensor, Interval]) -> list[Node]:
    wanted, needed = set(results), []
    for node in reversed(nodes):
        if node.result in wanted and node.result not in known:
            wanted.update(node.tensors)
            needed.append(node)
    return needed[::-1]


def _evaluate(nodes: Sequence[Node], read: Callable[[Tensor], Interval], wide: bool) -> dict[Tensor, Interval]:
    known: dict[Tensor, Interval] = {}

    def interval(operand: Operand) -> Interval:
        if isinstance(operand, Scalar):
            return _scalar(operand)
        if operand not in known:
            known[operand] = read(operand)
        return known[operand]

    for node in nodes:
        known[node.result] = propagate(node.operator, node.call, list(map(interval, node.call.operands)), wide)
    return known


def _blocks(shape: Shape) -> Iterator[Block]:
    if not shape:
        yield ()
        return
    inner = math.prod(shape[1:])
    step = max(_BLOCK_ELEMENTS // inner, 1)
    for start in range(0, shape[0], step):
        for rest in _blocks(shape[1:]):
            yield (slice(start, start + step), *rest)
