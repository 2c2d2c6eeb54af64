"""The end of `aclrun import`: the workload against its model, on default data."""

import shlex
from collections.abc import Collection
from dataclasses import replace

from ..core.errors import AclrunError, printable
from ..interop.comparison.comparing import Request, compare_in_a_worker
from ..interop.comparison.findings import Findings
from ..ir.dtypes import DType
from ..report.terminal import say, table
from .compare import TOLERANCE, described, figure

_COARSE_TOLERANCE = 2e-2
"""Narrow floats round, and in a quantized model two runtimes round some values to different steps."""
_ROUNDINGS = 16
"""So many pass too, in a float so coarse that they are more."""
_MOST_LAYERS = 5
_MOST_SUGGESTED = 3


def checked(request: Request, timeout: float, is_coarse: bool, narrow: DType | None) -> Findings | None:
    """Raises nothing, since the import stands whatever happens here."""
    try:
        findings = compare_in_a_worker(replace(request, settled_within=0 if is_coarse else TOLERANCE), timeout)
    except AclrunError as error:
        say("Not checked against ONNX Runtime: ", str(error).partition("\n")[0])
        return None
    for note in findings.notes:
        say(("warning: ", "yellow"), note)
    worst, tolerance = findings.worst_output, _COARSE_TOLERANCE if is_coarse else TOLERANCE
    if narrow:
        tolerance = max(tolerance, _ROUNDINGS * narrow.unit_roundoff)
    if worst.distance.ratio > tolerance:
        files = ["./" * str(path).startswith("-") + str(path) for path in (*request.workloads, request.model)]
        say(("warning: ", "yellow"), f"on default data, the workload differs from ONNX Runtime in {described(worst)}.")
        say(f"  The first beyond {tolerance:g} is {described(findings.first_beyond(tolerance) or worst)}.")
        say("  To list every tensor: ", shlex.join(["aclrun", "compare", *files]))
        return findings
    say(f"Checked on default data: the distance from ONNX Runtime is {figure(worst.distance.ratio)}.")
    for row in findings.rows:
        if row.is_output and row.distance.note:
            say(f"  In '{row.name}', both have {row.distance.note}.")
    return findings


def print_layers(findings: Findings) -> None:
    rows = [[printable(each.row.node or each.row.name), figure(each.added)] for each in findings.layers[:_MOST_LAYERS]]
    if rows:
        table([["the nodes that add most", "added"], *rows], right=[1], indent="  ")


def suggest_f32(findings: Findings, kept: Collection[str], unstated: DType | None) -> None:
    worst = [layer for layer in findings.layers[:_MOST_SUGGESTED] if layer.added >= findings.layers[0].added / 2]
    nodes = dict.fromkeys(node for layer in worst for node in layer.nodes if node and node not in kept)
    if words := [word for node in nodes for word in ("--keep-f32", node)]:
        say("  To keep the worst in f32, add: ", f"--dtype {unstated} " if unstated else "", shlex.join(words))
