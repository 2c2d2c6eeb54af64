"""Ways to make a workload smaller. Each proposes candidates, boldest first, which need not be valid."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..ir.tensor import Tensor
from ..planner.graph import Graph, build_graph
from ..verifier.reference import end_to_end
from ..workload.cases import PREVIOUS, Case
from ..workload.schema import DATA_KEYS

Data = Mapping[str, Any]

_MOST_LISTED = 4096
_SMALL = 32
_SIZING = ("size", "stride", "dilation", "pad", "widths", "start", "stop")


def explicit(workload: Data, case: Case) -> Data:
    """With every operand, result, output, shape and dtype written out, so that entries can be removed."""
    graph = build_graph(case)
    labels = {node.position: node.result.name for node in graph.nodes}
    taken = {*case.inputs, *(step.out for step in case.steps)}
    ops: list[Data] = []
    previous = ""
    for position, (entry, step) in enumerate(zip(workload["ops"], case.steps, strict=True)):
        name = step.out
        if name is None:
            name = labels[position] if labels.get(position) in graph.outputs else f"r{position}"
            while name in taken:
                name += "_"
        named = {key: previous if value == PREVIOUS else value for key, value in entry.items()}
        ops.append(named | {"in": [previous if each == PREVIOUS else each for each in step.operands], "out": name})
        previous = name
    tensors = {tensor.name: workload["tensors"][tensor.name] | _declaration(tensor) for tensor in graph.inputs}
    return {**workload, "tensors": tensors, "ops": ops, "outputs": list(graph.outputs)}


def without(entry: Data, *keys: str) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in keys}


def _declaration(tensor: Tensor) -> dict[str, Any]:
    labels = {"layout": tensor.layout and tensor.layout.value, "const": tensor.const}
    return {"shape": list(tensor.shape), "dtype": tensor.dtype.value} | {k: v for k, v in labels.items() if v}


def _names_in(entry: Data) -> list[str]:
    """An attribute's word may be among them, which at worst keeps a tensor too many."""
    return [each for each in (*entry["in"], *without(entry, "op", "out").values()) if isinstance(each, str)]


def _pruned(workload: Data, **changes: Any) -> Data:
    """With the changes, and without what no output needs."""
    workload = {**workload, **changes}
    needed, ops = set(workload["outputs"]), []
    for entry in reversed(workload["ops"]):
        if entry["out"] in needed:
            needed.update(_names_in(entry))
            ops.append(entry)
    tensors = {name: entry for name, entry in workload["tensors"].items() if name in needed}
    if answers := workload.get("expect", {}).get("values"):
        kept = {name: answer for name, answer in answers.items() if name in workload["outputs"]}
        workload["expect"] = workload["expect"] | {"values": kept}
    return workload | {"tensors": tensors, "ops": ops[::-1]}


def fewer_outputs(workload: Data, case: Case) -> Iterator[Data]:
    """Ends the workload at an earlier result."""
    for entry in workload["ops"]:
        yield _pruned(workload, outputs=[entry["out"]])
    for dropped in workload["outputs"]:
        yield _pruned(workload, outputs=[name for name in workload["outputs"] if name != dropped])


def _starting_at(workload: Data, tensor: Tensor, data: Data) -> Data:
    ops = [entry for entry in workload["ops"] if entry["out"] != tensor.name]
    return _pruned(workload, ops=ops, tensors=workload["tensors"] | {tensor.name: _declaration(tensor) | dict(data)})


def _intermediates(graph: Graph) -> list[Tensor]:
    return [node.result for node in reversed(graph.nodes[:-1]) if not node.result.packing]


def random_intermediates(workload: Data, case: Case) -> Iterator[Data]:
    """Makes a result an input, and drops what led to it."""
    return (_starting_at(workload, tensor, {}) for tensor in _intermediates(build_graph(case)))


def frozen_intermediates(workload: Data, case: Case) -> Iterator[Data]:
    """The same with the result's own values, for a fault that needs them."""
    graph = build_graph(case)
    small = [tensor for tensor in _intermediates(graph) if tensor.size <= _MOST_LISTED]
    if small:
        values = end_to_end(graph, {each.tensor: each.data() for each in case.inputs.values() if each}, small)
        for tensor in small:
            yield _starting_at(workload, tensor, {"values": values[tensor].ravel().tolist()})


def bypassed_operators(workload: Data, case: Case) -> Iterator[Data]:
    for skipped in workload["ops"]:
        for operand in (each for each in skipped["in"] if isinstance(each, str)):
            old = skipped["out"]
            ops = [entry | {"in": _swapped(entry["in"], old, operand)} for entry in workload["ops"]]
            yield _pruned(workload, ops=ops, outputs=_swapped(workload["outputs"], old, operand))


def _swapped(items: Iterable[Any], old: Any, new: Any) -> list[Any]:
    return [new if each == old else each for each in items]


def fewer_keys(workload: Data, case: Case) -> Iterator[Data]:
    ops, tensors = workload["ops"], workload["tensors"]
    for position, entry in enumerate(ops):
        for key in without(entry, "op", "in", "out"):
            yield _with_entry(workload, position, without(entry, key))
    for name, entry in tensors.items():
        for keys in ((*DATA_KEYS, "key"), ("const",), ("layout",)):
            yield {**workload, "tensors": tensors | {name: without(entry, *keys)}}


def _with_entry(workload: Data, position: int, entry: Data) -> Data:
    ops = workload["ops"]
    return _pruned(workload, ops=[*ops[:position], entry, *ops[position + 1 :]])


def fewer_operands(workload: Data, case: Case) -> Iterator[Data]:
    """Drops a bias, a mask, or a part of a concat."""
    for position, entry in enumerate(workload["ops"]):
        operands = entry["in"]
        for at in reversed(range(len(operands))):
            yield _with_entry(workload, position, entry | {"in": [*operands[:at], *operands[at + 1 :]]})


def _with_less(value: Any) -> Iterator[Any]:
    """A whole number, or lists of them, with one that is smaller."""
    if type(value) is int:
        yield from _smaller(value)
    elif isinstance(value, list):
        yield from ([*value[:at], less, *value[at + 1 :]] for at, item in enumerate(value) for less in _with_less(item))


def smaller_attributes(workload: Data, case: Case) -> Iterator[Data]:
    """Those that hold sizes keep a tensor from shrinking."""
    for position, entry in enumerate(workload["ops"]):
        for key in (key for key in _SIZING if key in entry):
            for less in _with_less(entry[key]):
                yield _with_entry(workload, position, entry | {key: less})


def _smaller(size: int) -> list[int]:
    steps = (1, size // 2, size * 3 // 4, size - 1 if size <= _SMALL else 1)
    return [step for step in dict.fromkeys(steps) if 0 < step < size]


def _resized(entry: Data, shape: list[int]) -> Data:
    """Listed values keep their first corner."""
    if "values" not in entry:
        return {**entry, "shape": shape}
    values = np.array(entry["values"], object).reshape(entry["shape"])
    cuts = tuple(map(slice, [1] * (values.ndim - len(shape)) + shape))
    corner = values[cuts] if cuts else values
    return {**entry, "shape": shape, "values": corner.ravel().tolist()}


def smaller_sizes(workload: Data, case: Case) -> Iterator[Data]:
    """Equal sizes usually must stay equal, so they shrink together before each is tried alone."""
    tensors = workload["tensors"]
    for size in sorted({size for entry in tensors.values() for size in entry["shape"]}, reverse=True):
        for smaller in _smaller(size):
            resized = {name: _resized(each, _swapped(each["shape"], size, smaller)) for name, each in tensors.items()}
            ops = [
                entry | {"shape": _swapped(entry["shape"], size, smaller)} if "shape" in entry else entry
                for entry in workload["ops"]
            ]
            yield {**workload, "tensors": resized}
            yield {**workload, "tensors": resized, "ops": ops}
    for name, entry in tensors.items():
        shape = entry["shape"]
        shapes = [[*shape[:at], less, *shape[at + 1 :]] for at, size in enumerate(shape) for less in _smaller(size)]
        for each in [shape[1:]] * (len(shape) > 1) + shapes:
            yield {**workload, "tensors": tensors | {name: _resized(entry, each)}}


def halved_multiples(workload: Data, case: Case) -> Iterator[Data]:
    """Channels in groups, and heads that are shared, must stay a multiple of another size."""
    tensors = workload["tensors"]
    for (first, one), (second, other) in itertools.combinations(tensors.items(), 2):
        for axis, (size, paired) in enumerate(zip(one["shape"], other["shape"], strict=False)):
            if size != paired and max(size, paired) % min(size, paired) == min(size, paired) % 2 == 0:
                yield {**workload, "tensors": tensors | {first: _halved(one, axis), second: _halved(other, axis)}}


def _halved(entry: Data, axis: int) -> Data:
    return _resized(entry, [size // 2 if at == axis else size for at, size in enumerate(entry["shape"])])


def smaller_parameters(workload: Data, case: Case) -> Iterator[Data]:
    for name, value in workload.get("params", {}).items():
        for smaller in _smaller(value) if type(value) is int else ():
            yield {**workload, "params": workload["params"] | {name: smaller}}
