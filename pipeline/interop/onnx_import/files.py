"""From a model's file to a workload's files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import safetensors.numpy

from ...core.dtypes import DType
from ...core.errors import UsageError, printable
from ...core.files import check_writable, replacing
from ...workload.writer import to_text
from .conversion import convert
from .layers import layers
from .reading import load


@dataclass(frozen=True)
class Summary:
    operators: int
    kernels: int
    weights: Path | None
    layers: int


def import_model(
    source: Path, target: Path, dims: Mapping[str, int], floats: DType | None, layer_folder: Path | None
) -> Summary:
    """Writes nothing until all is converted. Raises UsageError or NotImported."""
    if target.suffix.lower() not in (".yaml", ".yml"):
        raise UsageError(f"cannot write {target}: a workload's name ends in .yaml or .yml")
    # Not model.safetensors, which beside a model from the hub is its original weights.
    weights_file = target.with_suffix(".weights.safetensors")
    for path in (target, weights_file, *([layer_folder / "1.yaml"] if layer_folder else [])):
        check_writable(path)
    imported, plan = convert(load(source), dims, floats)
    origin = printable(source.name)
    parts = {layer_folder / name: data for name, data in layers(imported, plan, origin).items()} if layer_folder else {}
    relative = "./" * weights_file.name.startswith("$") + weights_file.name
    for name in imported.weights:
        imported.workload["tensors"][name]["file"] = relative
    sizes = "".join(f", {printable(name)}={size}" for name, size in dims.items())
    with replacing(target) as stream:
        stream.write(to_text({"description": f"Imported from {origin}{sizes}.", **imported.workload}).encode())
        if imported.weights:
            with replacing(weights_file) as weights_stream:
                weights_stream.write(safetensors.numpy.save(imported.weights))
    for path, workload in parts.items():
        with replacing(path) as stream:
            stream.write(to_text(workload).encode())
    return Summary(len(plan.graph.nodes), plan.kernel_count, weights_file if imported.weights else None, len(parts))
