"""Reads the weights that a model keeps in other files.

ONNX's own loader refuses every link, and in Hugging Face's cache each file is one.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx

from ...core.errors import UsageError, printable
from ...workload.lfs import check_not_lfs_pointer


def load_external_data(model: onnx.ModelProto, path: Path) -> set[Path]:
    """Returns the files that it read."""
    files = set()
    for tensor in _external(model):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        try:
            files.add(file := _located(path, location))
            tensor.raw_data = _read(file, entries.get("offset"), entries.get("length"))
        except (OSError, RuntimeError, ValueError) as error:
            why = getattr(error, "strerror", None) or str(error)
            raise UsageError(printable(f"cannot read {path}: its weights in '{location}': {why}")) from None
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]
    return files


def _external(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    return (each for each in (*model.graph.initializer, *_in_nodes(nodes)) if each.data_location == each.EXTERNAL)


def _in_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        yield from (attribute.t, *attribute.tensors)
        for graph in (attribute.g, *attribute.graphs):
            yield from graph.initializer
            yield from _in_nodes(graph.node)


def _located(model: Path, location: str) -> Path:
    """A model must not reach the user's other files. If it is a link itself, the folder that it leads to counts too."""
    if not location or Path(location).is_absolute():
        raise ValueError("that is no path from the model's folder")
    found = (model.parent / location).resolve()
    if not any(map(found.is_relative_to, (model.parent.resolve(), model.resolve().parent))):
        raise ValueError("that leads out of the model's folder")
    if found.exists() and not found.is_file():
        raise ValueError("that is no file")
    return found


def _read(file: Path, offset: str | None, length: str | None) -> bytes:
    check_not_lfs_pointer(file)
    size = file.stat().st_size
    if not all(each.isdecimal() for each in (offset, length) if each):
        raise ValueError("an offset or a length is no whole number")
    start = int(offset or 0)
    count = int(length or 0) or size - start
    if not 0 <= start <= start + count <= size:
        raise ValueError(f"the file has only {size:,} bytes, and may not have been downloaded in full")
    with file.open("rb") as stream:
        stream.seek(start)
        return stream.read(count)
