"""The command that turns a model into a workload."""

import re
from pathlib import Path
from typing import Annotated

import typer

from ..core.errors import UsageError
from . import options


def import_model(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="An .onnx or .gguf file, a model's folder, or hf://OWNER/REPO.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.yaml", help="The workload. One more file goes beside it.")
    ],
    dims: Annotated[
        list[str] | None,
        typer.Option("--dim", metavar="NAME=SIZE", help="Fix a symbolic size, or let it vary, as 1..512. Repeatable."),
    ] = None,
    dtype: Annotated[str | None, typer.Option(metavar="FLOAT", help="Convert the floats to this, such as f16.")] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="BLOCKS", help="Quantize a language model's matrices, such as to q4_0.")
    ] = None,
    precision: Annotated[
        str | None, typer.Option(metavar="WORD", help="Give products this where it fits: f32, mixed, f16 or s8.")
    ] = None,
    kept: Annotated[
        list[str] | None, typer.Option("--keep-f32", metavar="NODE", help="Exempt a node from --dtype. Repeatable.")
    ] = None,
    layers: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each distinct kernel as a workload of its own.")
    ] = None,
    no_check: Annotated[bool, typer.Option("--no-check", help="Do not compare the result with ONNX Runtime.")] = False,
    device: options.Device = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="The limit for that comparison.")] = 300,
) -> None:
    """Turn an ONNX model or a language model into a workload."""
    from ..interop.comparison.comparing import check_timeout
    from ..interop.importing import WEIGHT_TYPES, Import, chosen
    from ..interop.onnx_import.dims import checked_dim
    from ..ir.computation import Precision
    from ..ir.dtypes import FLOATS
    from ..report.terminal import say
    from ..suite.session import run_command

    check_timeout(timeout)
    floats, blocks = chosen("--dtype", dtype, FLOATS), chosen("--weights", weights, WEIGHT_TYPES)
    if kept and not dtype:
        raise UsageError("--keep-f32 exempts nodes from --dtype, which is not given")
    texts = options.pairs("--dim", dims, at_last=True)
    sizes = {name: checked_dim(name, _size(name, text)) for name, text in texts.items()}
    allowed = chosen("--precision", precision, list(Precision))
    written = Import(model, output, sizes, floats, blocks, allowed, kept or (), layers).write()
    beside = ", with its {} in {}".format(*written.beside) if written.beside else ""
    say(f"Wrote {output}{beside}. Operators: {written.operators}. Kernels before joining: {written.kernels}.")
    for warning in written.warnings:
        say(("warning: ", "yellow"), warning)
    if layers:
        say(f"Wrote the distinct kernels to {layers}. Workloads: {written.layers}.")
    say(f"Run it with: {run_command(str(output))}")
    if (check := written.check) and not no_check:
        from .import_check import checked, print_layers, suggest_f32

        findings = checked(check, device, timeout)
        if findings and check.is_coarse:
            print_layers(findings)
        if findings and check.narrow and not written.is_quantized:
            suggest_f32(findings, kept or (), None if dtype else check.narrow)


def _size(name: str, text: str) -> int | tuple[int, int] | str:
    if found := re.fullmatch(r"([0-9]{1,18})(?:\.\.([0-9]{1,18}))?", text):
        return (int(found[1]), int(found[2])) if found[2] else int(found[1])
    if re.fullmatch(r"[-+0-9. ]*", text):
        raise UsageError(f"--dim {name}: a size is a whole number from 0, or a range such as 1..512, not '{text}'")
    return text
