"""What a model's tensors are called in its workload: after the nodes that make them.

The names follow from the model alone, so that `aclrun compare` can pair the tensors of the two files.
"""

import re

import onnx

from ...workload.cases import PREVIOUS
from .origins import node_name
from .values import Value

_MOST_LENGTH = 120


def can_be_name(text: str) -> bool:
    return text not in ("", PREVIOUS) and not text.startswith("$")


def _stem(text: str) -> str:
    """As the model has it, so that it can be searched for there, unless a row could not show it."""
    if can_be_name(text) and text.isprintable() and len(text) <= _MOST_LENGTH:
        return text
    return re.sub(r"\W+", ".", text)[-_MOST_LENGTH:].strip("._") or "node"


def _constant_stem(value: Value) -> str:
    """It is also the key in the file of weights."""
    stem = re.sub(r"\W+", ".", re.sub(r"^onnx::|_output_0\b", "", value.name), flags=re.ASCII)[-70:].strip("._")
    return stem if stem[:1].isalpha() else "_".join(filter(None, (value.op, stem)))


class Names:
    """No name ever stands for another tensor than it does in the model."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        made = [name for node in graph.node for name in node.output if name]
        self.tensors = {name: name for name in made}
        """The model's computed tensors, by each name that they go by."""
        self.nodes: dict[str, str] = {}
        """The node that makes each of those tensors."""
        self._outputs = {each.name for each in graph.output}
        inputs = {each.name for each in graph.input} - {each.name for each in graph.initializer}
        self._taken = {*inputs, *made, *self._outputs}
        self._counts: dict[str, int] = {}
        self._of_tensor: dict[str, str] = {}
        for node in graph.node:
            for position, tensor in enumerate(filter(None, node.output)):
                stem = _stem(f"{node.name}.{position}" if node.name and position else node.name or tensor)
                name = self._of_tensor[tensor] = stem if stem == tensor else self._fresh(stem)
                self.tensors[name], self.nodes[tensor] = tensor, node_name(node)

    def of(self, value: Value, source: str = "") -> str:
        """For a value that is no input or output. `source` is the name of its first operand."""
        if value.data is not None:
            return self._fresh(_constant_stem(value))
        if value.origin and value.origin.tensor:
            name = self._of_tensor[value.origin.tensor]
            # An output's name has gone to its cast.
            return self._fresh(f"{name}.{value.dtype}") if name in self._outputs else name
        if value.op == "cast" and value.dtype.is_float and value.operands[0].dtype.is_float:
            return self._fresh(_stem(f"{source}.{value.dtype}"))
        return self._fresh(_stem(f"{value.origin.node if value.origin else source}.{value.op}"))

    def _fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] = self._counts.get(stem, 1) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name
