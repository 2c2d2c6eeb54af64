"""Lays out a case's fused graph: the kernels in a column, in running order, joined by arcs."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...core.results import KernelResult

_ROW_HEIGHT = 56
_WIDTH = 72


@dataclass(frozen=True)
class Edge:
    tensor: str
    path: str
    """In SVG's notation."""


@dataclass(frozen=True)
class Graph:
    width: int
    row_height: int
    nodes: list[tuple[int, int]]
    edges: list[Edge]
    passed_on: set[str]
    """The tensors that one kernel stores and another reads."""


def graph(kernels: Sequence[KernelResult]) -> Graph:
    x = _WIDTH - 14
    heights = [row * _ROW_HEIGHT + _ROW_HEIGHT // 2 for row in range(len(kernels))]
    stored_in: dict[str, int] = {}
    edges = []
    for row, kernel in enumerate(kernels):
        for tensor in kernel.inputs:
            if (origin := stored_in.get(tensor)) is None:
                continue
            top, bottom = heights[origin], heights[row]
            if row == origin + 1:
                edges.append(Edge(tensor, f"M{x} {top + 12}V{bottom - 14}"))
            else:
                bend = max(x - 24 - 10 * (row - origin), -12)
                edges.append(Edge(tensor, f"M{x - 12} {top}C{bend} {top} {bend} {bottom} {x - 14} {bottom}"))
        stored_in |= dict.fromkeys(kernel.outputs, row)
    return Graph(_WIDTH, _ROW_HEIGHT, [(x, y) for y in heights], edges, {edge.tensor for edge in edges})
