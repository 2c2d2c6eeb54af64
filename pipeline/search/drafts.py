"""A random workload while it grows. It is valid after every step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from ..core.dtypes import DType
from ..core.errors import WorkloadError
from ..core.tensor import Tensor
from ..ops.attention import Attention
from ..ops.contraction import Contracting
from ..planner.graph import Node, build_graph
from ..workload.schema import DATA_KEYS
from . import draws
from .trials import Trial

_MOST_ELEMENTS = 2**18
_MOST_MULTIPLICATIONS = 2**26

Entry = dict[str, Any]


def _multiplications(node: Node) -> int:
    if isinstance(node.operator, Attention):
        q, k, v = node.call.operands[:3]
        return math.prod(q.shape[:3]) * k.shape[2] * (k.shape[3] + v.shape[3] + 16)
    return node.result.size * node.operator.terms(node.call) if isinstance(node.operator, Contracting) else 0


@dataclass(frozen=True)
class Draft:
    tensors: dict[str, Entry] = field(default_factory=dict)
    ops: tuple[Entry, ...] = ()
    typed: dict[str, Tensor] = field(default_factory=dict)

    def checked(self, tensors: dict[str, Entry], ops: Sequence[Entry]) -> Draft | None:
        """With more tensors and these operators, if that is valid and quick to verify."""
        tensors = self.tensors | tensors
        given = {"tensors": tensors, "ops": list(ops), "outputs": [entry["out"] for entry in ops]}
        try:
            graph = build_graph(Trial("", given).case())
        except WorkloadError:
            return None
        typed = [*graph.inputs, *graph.outputs.values()]
        work = sum(map(_multiplications, graph.nodes))
        if max(tensor.size for tensor in typed) > _MOST_ELEMENTS or work > _MOST_MULTIPLICATIONS:
            return None
        return Draft(tensors, tuple(ops), {tensor.name: tensor for tensor in typed})

    def finished(self, random: Random) -> Entry:
        """The workload, with data and outputs drawn."""
        ops = [{key: value for key, value in entry.items() if value is not None} for entry in self.ops]
        read = {each for entry in ops for each in (*entry["in"], *entry.values()) if isinstance(each, str)}
        tensors = {name: _with_data(random, entry) for name, entry in self.tensors.items() if name in read}
        operands = {each for entry in ops for each in entry["in"]}
        outputs = [entry["out"] for entry in ops if entry["out"] not in operands or random.random() < 0.15]
        return {"seed": random.randrange(1000), "tensors": tensors, "ops": ops, "outputs": outputs}


def _with_data(random: Random, entry: Entry) -> Entry:
    has_data = not entry.keys().isdisjoint(DATA_KEYS)
    return entry if has_data else entry | draws.data(random, entry["shape"], DType(entry["dtype"]))
