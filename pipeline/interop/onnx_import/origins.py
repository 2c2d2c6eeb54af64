"""Keeps track of the model's node and tensor that each value comes from, through translation and rewrites."""

from collections.abc import Callable, Iterable, Sequence

import onnx

from ...core.ordering import sources_first
from .values import CONSTANT, INPUT, Origin, Value


def node_name(node: onnx.NodeProto) -> str:
    return str(node.name or next(filter(None, node.output), node.op_type))


def _is_unmarked(value: Value) -> bool:
    return not value.origin and value.op not in (INPUT, CONSTANT)


def _reached(values: Iterable[Value], passes: Callable[[Value], bool]) -> list[Value]:
    """Those that pass, and their sources that do, and so on."""
    return list(filter(passes, sources_first(values, lambda value: value.sources if passes(value) else ())))


def mark_result(result: Value, nodes: Sequence[str], tensor: str) -> None:
    """The last of `nodes` made the result, in the calls before it. One that a node only passes on keeps its tensor."""
    for step in _reached([result], _is_unmarked):
        step.origin, step.nodes = Origin(nodes[-1]), frozenset(nodes)
    if result.origin:
        result.nodes |= {nodes[-1]}
        if tensor and not result.origin.tensor:
            result.origin = Origin(nodes[-1], tensor)


def mark_twin(kept: Value, dropped: Value) -> None:
    kept.nodes |= dropped.nodes
    if dropped.origin and not (kept.origin and kept.origin.tensor):
        kept.origin = dropped.origin


class Lineage:
    """A rewritten value still stands for its tensor. The new values beneath it are steps towards that."""

    def __init__(self) -> None:
        self._made: set[Value] = set()

    def hand_down(self, gone: Sequence[Value], rewritten: Value) -> None:
        """`gone` are the values that the rewrite did away with, from the former `rewritten` down."""
        rewritten.nodes = nodes = frozenset[str]().union(*(value.nodes for value in gone))
        # Several rewrites may share a step, as the slices of a merged product do.
        for step in _reached(rewritten.sources, lambda value: _is_unmarked(value) or value in self._made):
            origin = next((value.origin for value in gone if value.op == step.op), None) or rewritten.origin
            step.origin = step.origin or (origin and Origin(origin.node))
            step.nodes |= nodes
            self._made.add(step)
