"""Splits a graph into groups that each become one kernel.

A group has at most one root: a contraction, or a packing. Going forward, every root takes the elementwise operators
that follow it. Going backward, each of the rest joins the earliest group that reads it, or a sibling
of its shape, or starts a group.

Groups cannot form a cycle. An operator's *stage* is the last root that it depends on. Groups run by
stage, the root's own first, and an operator only joins a group between its stage and its readers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from ..core.tensor import Shape, Tensor
from ..ops.pointwise import Pointwise
from .graph import Graph, Node

MOST_OPERATORS = 128
"""Bounds the time that a kernel takes to build."""
MOST_TENSORS = 100
"""OpenCL promises 1,024 bytes of arguments, and a strategy may add buffers of its own."""


@dataclass(frozen=True, eq=False)
class Group:
    """Operators computed by one kernel, in order. All that it stores has one shape."""

    nodes: tuple[Node, ...]
    stored: tuple[Tensor, ...]
    cuts: tuple[str, ...] = ()
    """Why it is not one kernel with its neighbours."""
    rounds_operands: bool = False
    """Its kernel rounds the root's operands to their dtype, as a store would."""

    @cached_property
    def inputs(self) -> tuple[Tensor, ...]:
        made = {node.result for node in self.nodes}
        return tuple(dict.fromkeys(t for node in self.nodes for t in node.tensors if t not in made))

    @property
    def root(self) -> Node | None:
        return next((node for node in self.nodes if not isinstance(node.operator, Pointwise)), None)

    @property
    def const(self) -> bool:
        """Works on constants alone, so it runs once."""
        return self.stored[0].const

    @property
    def ops(self) -> tuple[str, ...]:
        return tuple(node.operator.name for node in self.nodes)


@dataclass(frozen=True)
class Plan:
    graph: Graph
    groups: tuple[Group, ...]
    """In the order in which they run: the constant ones first."""

    @property
    def kernel_count(self) -> int:
        return sum(not group.const for group in self.groups)


@dataclass(eq=False)
class _Draft:
    order: tuple[int, int]
    shape: Shape
    const: bool
    root: Node | None = None
    nodes: list[Node] = field(default_factory=list)
    tensors: set[Tensor] = field(default_factory=set)
    """All that it reads or makes, which bounds its arguments."""

    @property
    def packs(self) -> bool:
        return bool(self.root and self.root.result.packing)


class _Fuser:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._outputs = set(graph.outputs.values())
        self._producer = {node.result: node for node in graph.nodes}
        self._readers: defaultdict[Tensor, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for tensor in node.tensors:
                self._readers[tensor].append(node)
        self._home: dict[Node, _Draft] = {}
        self._drafts: list[_Draft] = []

    def separately(self) -> list[Group]:
        return [Group((node,), (node.result,), ("fusion is turned off",)) for node in self._graph.nodes]

    def fused(self) -> list[Group]:
        for const in (True, False):
            nodes = [node for node in self._graph.nodes if node.result.const is const]
            self._place_rest(nodes, self._place_roots(nodes))
        drafts = sorted(self._drafts, key=lambda draft: (not draft.const, draft.order))
        return [self._finished(draft, before) for before, draft in zip([None, *drafts], drafts, strict=False)]

    def _place_roots(self, nodes: list[Node]) -> dict[Node, int]:
        """Returns each node's stage."""
        stages: dict[Node, int] = {}
        for node in nodes:
            if not isinstance(node.operator, Pointwise):
                stages[node] = node.position
                self._join(node, self._start(node, (node.position, 0), root=node))
                continue
            producers = [made for t in node.tensors if (made := self._producer.get(t)) and made in stages]
            stage = stages[node] = max((stages[producer] for producer in producers), default=-1)
            homes = {self._home.get(producer) for producer in producers if stages[producer] == stage}
            home = homes.pop() if len(homes) == 1 else None
            if home and home.shape == node.result.shape and self._has_room(home, node):
                self._join(node, home)
        return stages

    def _place_rest(self, nodes: list[Node], stages: dict[Node, int]) -> None:
        siblings: dict[tuple[int, Shape], _Draft] = {}
        for node in reversed(nodes):
            if node in self._home:
                continue
            result = node.result
            homes = {self._home[reader] for reader in self._readers[result] if reader.result.const == result.const}
            first = min(homes, key=lambda draft: draft.order, default=None)
            sibling = siblings.get((stages[node], result.shape))
            if first and self._has_room(first, node) and self._can_hold(first, node):
                self._join(node, first)
            elif sibling and self._has_room(sibling, node) and (not first or sibling.order < first.order):
                self._join(node, sibling)
            else:
                started = self._start(node, (stages[node], node.position + 1))
                # Work on constants gains nothing from company, and would hold several weights twice at once.
                if not result.const:
                    siblings[stages[node], result.shape] = started
                self._join(node, started)

    def _can_hold(self, draft: _Draft, node: Node) -> bool:
        return (draft.shape == node.result.shape and not draft.packs) or not self._is_stored(node, draft)

    def _is_stored(self, node: Node, draft: _Draft) -> bool:
        elsewhere = any(self._home.get(reader) is not draft for reader in self._readers[node.result])
        return elsewhere or node.result in self._outputs

    def _has_room(self, draft: _Draft, node: Node) -> bool:
        if len(draft.nodes) >= MOST_OPERATORS:
            return False
        if len(draft.tensors) + len(node.tensors) < MOST_TENSORS:
            return True
        members = {*draft.nodes, node}
        internal = sum(
            member.result not in self._outputs and members.issuperset(self._readers[member.result])
            for member in members
        )
        return len(draft.tensors | {*node.tensors, node.result}) - internal <= MOST_TENSORS

    def _start(self, node: Node, order: tuple[int, int], root: Node | None = None) -> _Draft:
        self._drafts.append(_Draft(order, node.result.shape, node.result.const, root))
        return self._drafts[-1]

    def _join(self, node: Node, draft: _Draft) -> None:
        self._home[node] = draft
        draft.nodes.append(node)
        draft.tensors.update((*node.tensors, node.result))

    def _finished(self, draft: _Draft, before: _Draft | None) -> Group:
        nodes = tuple(sorted(draft.nodes, key=lambda node: node.position))
        cuts = list(dict.fromkeys(self._cuts(nodes, draft)))
        if not cuts and before and before.const == draft.const:
            cuts.append(_why_apart(before, draft))
        return Group(nodes, tuple(node.result for node in nodes if self._is_stored(node, draft)), tuple(cuts))

    def _cuts(self, nodes: Iterable[Node], draft: _Draft) -> Iterable[str]:
        for node in nodes:
            for tensor in node.tensors:
                if (producer := self._producer.get(tensor)) and self._home[producer] is not draft:
                    yield f"reads '{tensor.name}' from memory: {self._why_cut(producer, draft)}"

    @cached_property
    def _widely_read(self) -> set[Node]:
        """Those whose result several other kernels read. Only for use once every node has its home."""
        return {
            node
            for node, home in self._home.items()
            if len({self._home[reader] for reader in self._readers[node.result]} - {home}) > 1
        }

    def _why_cut(self, producer: Node, reader: _Draft) -> str:
        home = self._home[producer]
        if home.const != reader.const:
            return "it depends on constants alone, so it is made once"
        if not (home.root and reader.root) and producer in self._widely_read:
            return "several kernels read it, so it is made once"
        return _why_apart(home, reader)


def _why_apart(first: _Draft, second: _Draft) -> str:
    if first.packs or second.packs:
        return "a packed matrix is always stored, by a kernel that stores nothing else"
    if first.root and second.root:
        return f"a kernel has one main loop, and the earlier one is {first.root.operator.name}'s"
    if first.shape != second.shape:
        return f"a kernel stores one shape, and {list(first.shape)} is not {list(second.shape)}"
    tensors = first.tensors | second.tensors
    if len(first.nodes) + len(second.nodes) > MOST_OPERATORS or len(tensors) > MOST_TENSORS:
        return f"a kernel takes at most {MOST_OPERATORS} operators and {MOST_TENSORS} tensors"
    return "they share no work, or another kernel must run between them"


def make_plan(graph: Graph, fuse: bool = True) -> Plan:
    fuser = _Fuser(graph)
    groups = fuser.fused() if fuse else sorted(fuser.separately(), key=lambda group: not group.const)
    return Plan(graph, tuple(groups))
