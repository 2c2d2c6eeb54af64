"""Evaluates a group's operators in numpy, from the workload's own definitions and never from the kernel's."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from ..ir.computation import Precision
from ..ir.dtypes import Array, DType
from ..ir.tensor import Operand, PerChannel, Scalar, Shape, Tensor
from ..ops.attention import Attention
from ..ops.matmul import Matmul
from ..ops.pointwise import Pointwise
from ..planner.graph import Graph
from ..planner.groups import Group
from ..planner.node import Node
from .addends import Addend, addends_of, started_from
from .bounds import propagate
from .interval import Interval, as_stored
from .large_weights import by_columns, column_parts, gathered, is_outweighed, large_weights
from .parallel import BLOCK_ELEMENTS, in_threads
from .rounded_lhs import rounded_to_s8
from .sums import Summing

Block = tuple[slice, ...]
Finding = TypeVar("Finding")
Wanted = TypeVar("Wanted", bound=Operand)
Watch = Callable[[Node, Sequence[Interval], Interval], None]
"""Is shown each operator's operands and result: as a rule whole for a main loop, else by blocks, in threads."""


@dataclass(frozen=True)
class _Rules:
    group: Group
    summing: Summing
    addends: Mapping[Node, Sequence[Addend]]
    watch: Watch | None
    inputs: Mapping[Tensor, Array]

    def result(self, node: Node, interval: Callable[[Operand], Interval]) -> Interval:
        found = self._as_declared(node, interval)
        if self.group.precision is None and node.call.attributes.get("precision") is Precision.S8:
            rounding = replace(self.group, rounds_lhs_to_s8=True, precision=Precision.F32)
            found = found.or_else(replace(self, group=rounding, watch=None)._as_declared(node, interval))
        return _narrowed(found, node.result.dtype) if node.result in self.group.reread else found

    def _as_declared(self, node: Node, interval: Callable[[Operand], Interval]) -> Interval:
        weights = large_weights(node, self.group.inputs)
        if weights and isinstance(node.operator, Matmul):
            lhs, _, *rest = node.call.operands
            left, others = self._as_multiplied(node, 0, interval(lhs)), list(map(interval, rest))

            if is_outweighed(node, weights):
                return self._whole_product(node, left, self._as_multiplied(node, 1, interval(weights)), others)

            def product(part: Interval) -> Interval:
                return self._propagated(node, [left, self._as_multiplied(node, 1, part), *others])

            return by_columns(node, self.inputs[weights], product)
        if weights and (rows := gathered(node, self.inputs[weights], interval(node.call.operands[1]))):
            return rows
        return self._propagated(
            node, [self._as_multiplied(node, at, interval(each)) for at, each in enumerate(node.call.operands)]
        )

    def _whole_product(self, node: Node, left: Interval, weights: Interval, others: Sequence[Interval]) -> Interval:
        """Watched by columns all the same, since margins are estimated for each part of large weights."""
        result = replace(self, watch=None)._propagated(node, [left, weights, *others])
        if self.watch:
            for place, columns in column_parts(node):
                self.watch(node, [left, weights.cut(place), *others], result.cut((..., columns)))
        return result

    def _as_multiplied(self, node: Node, position: int, value: Interval) -> Interval:
        """With any rounding that the kernel declares."""
        group, operand = self.group, node.call.operands[position]
        is_factor = position < min(3 if isinstance(node.operator, Attention) else 2, len(node.call.inputs))
        if group.rounds_operands and node is group.root and is_factor and operand not in group.inputs:
            value = _narrowed(value, operand.dtype)
        if group.rounds_weights and node is group.root and position == 1:
            value = _narrowed(value, DType.F16)
        is_s8 = group.rounds_lhs_to_s8 and isinstance(node.operator, Matmul) and position == 0
        return rounded_to_s8(value, node.call) if is_s8 else value

    def _propagated(self, node: Node, operands: Sequence[Interval]) -> Interval:
        summing = replace(self.summing, precision=self.group.precision_of(node))
        result = propagate(node.operator, node.call, operands, summing)
        for addend in self.addends.get(node, ()):
            result = started_from(addend, operands, result)
        if self.watch:
            self.watch(node, operands, result)
        return result


def evaluate_blocks(
    group: Group,
    inputs: Mapping[Tensor, Array],
    inspect: Callable[[Block, Mapping[Tensor, Interval]], Finding],
    wide: bool = False,
    sparse: bool = False,
    watch: Watch | None = None,
) -> list[Finding]:
    """Calls `inspect` with each block of the results that share a shape. Roots and views need their operands whole."""
    by_shape: defaultdict[Shape, list[Tensor]] = defaultdict(list)
    for tensor in group.stored:
        by_shape[tensor.stored_shape].append(tensor)
    rounds_to = group.root.call.operands[0].dtype if group.root and group.rounds_operands else None
    rules = _Rules(group, Summing(wide, group.longest_chain, rounds_to, sparse), addends_of(group), watch, inputs)
    return [found for stored in by_shape.values() for found in _of_one_shape(rules, stored, inspect)]


def _of_one_shape(
    rules: _Rules,
    stored: Sequence[Tensor],
    inspect: Callable[[Block, Mapping[Tensor, Interval]], Finding],
) -> list[Finding]:
    nodes, inputs = rules.group.nodes, rules.inputs
    roots = {node.result for node in nodes if not isinstance(node.operator, Pointwise)}
    read = [*stored, *(each for node in _needed(nodes, stored, roots) for each in node.call.operands)]
    # These do not line up with a block of the results, so they are worked out first.
    early: list[Operand] = [
        each for each in read if each in roots or isinstance(each, PerChannel) or each.dtype.has_blocks
    ]
    with np.errstate(all="ignore"):
        whole = _evaluate(rules, early, {}, lambda tensor: Interval.of_stored(inputs[tensor]))

    def one(block: Block) -> Finding:
        known = {operand: interval.map(lambda array: part(array, block)) for operand, interval in whole.items()}
        results = _evaluate(rules, stored, known, lambda t: Interval.of_stored(part(inputs[t], block)))
        return inspect(block, results)

    return in_threads(one, _blocks(stored[0].stored_shape))


def end_to_end(
    graph: Graph, inputs: Mapping[Tensor, Array], wanted: Iterable[Tensor] | None = None
) -> dict[Tensor, Array]:
    """The `wanted` tensors, by default all, with no rounding between kernels."""

    def value(operand: Operand) -> Array:
        if isinstance(operand, PerChannel):
            return operand.spread(values[operand.tensor])
        return _scalar(operand).value if isinstance(operand, Scalar) else values[operand]

    with np.errstate(all="ignore"):
        values = {tensor: Interval.of_stored(array).value for tensor, array in inputs.items()}
        for node in graph.nodes if wanted is None else _needed(graph.nodes, wanted, ()):
            values[node.result] = node.operator.reference(node.call, list(map(value, node.call.operands)))
    return values


def host_bytes(group: Group) -> int:
    """An estimate of the memory that checking a group takes."""
    stored = sum(tensor.nbytes for tensor in (*group.inputs, *group.stored))
    head = _needed(group.nodes, [node.result for node in group.nodes if not isinstance(node.operator, Pointwise)], ())
    widened = (tensor for node in head for tensor in node.tensors if tensor is not large_weights(node, group.inputs))
    return stored + sum(48 * node.result.size for node in head) + sum(16 * tensor.size for tensor in widened)


def part(array: Array, block: Block) -> Array:
    """What a block of the results reads of an operand that broadcasts to them."""
    trailing = block[len(block) - array.ndim :]
    cuts = tuple(cut if size > 1 else slice(None) for cut, size in zip(trailing, array.shape, strict=True))
    return np.asarray(array[cuts])


def _scalar(operand: Scalar) -> Interval:
    return Interval.of_stored(np.array(operand.value, np.float32 if operand.dtype.is_float else np.int32))


def _narrowed(factor: Interval, dtype: DType) -> Interval:
    """As a matrix unit takes it. Rounding keeps order, so the ends go along."""
    if not dtype.is_narrow_float:
        return factor
    return replace(replace(factor, unchecked=None).map(partial(as_stored, dtype=dtype)), unchecked=factor.unchecked)


def _needed(nodes: Sequence[Node], results: Iterable[Operand], known: Container[Operand]) -> list[Node]:
    wanted, needed = set(results), []
    for node in reversed(nodes):
        wanted.update([each.tensor for each in wanted if isinstance(each, PerChannel) and each not in known])
        if node.result in wanted and node.result not in known:
            wanted.update(node.call.operands)
            needed.append(node)
    return needed[::-1]


def _evaluate(
    rules: _Rules,
    results: Sequence[Wanted],
    known: dict[Operand, Interval],
    read: Callable[[Tensor], Interval],
) -> dict[Wanted, Interval]:
    interval = partial(_interval, known, read)
    for node in _needed(rules.group.nodes, results, known):
        known[node.result] = rules.result(node, interval)
    return {result: interval(result) for result in results}


def _interval(known: dict[Operand, Interval], read: Callable[[Tensor], Interval], operand: Operand) -> Interval:
    """No closure: one that calls itself is a cycle, and would keep all of `known` until the next collection."""
    if operand in known:
        return known[operand]
    if isinstance(operand, Scalar):
        return _scalar(operand)
    if isinstance(operand, PerChannel):
        return _interval(known, read, operand.tensor).map(operand.spread)
    return known.setdefault(operand, read(operand))


def _blocks(shape: Shape) -> Iterator[Block]:
    if not shape:
        yield ()
        return
    inner = math.prod(shape[1:])
    step = max(BLOCK_ELEMENTS // inner, 1)
    for start in range(0, shape[0], step):
        for rest in _blocks(shape[1:]):
            yield (slice(start, start + step), *rest)
