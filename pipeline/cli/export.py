"""The command that writes a case as a C library."""

from pathlib import Path
from typing import Annotated

import typer

from . import options

_SELF_TEST = "cc -std=c99 model.c self_test.c -lOpenCL -o self_test && ./self_test"


def export(
    file: options.File,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    device: options.Device = None,
    target: options.Target = None,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The prefix of the library's C names.")] = "model",
    sets: options.Set = None,
    inputs: options.Input = None,
    no_fuse: options.NoFuse = False,
) -> None:
    """Write kernels, weights and a C library that need only OpenCL."""
    from ..core.files import refuse_replacing
    from ..core.limits import describe_bytes
    from ..interop.c_export.bundle import for_description, on_device
    from ..interop.c_export.folder import FILES, check_folder
    from ..interop.c_export.tables import needs_of
    from ..interop.c_export.writer import check_name, write_export
    from ..planner.fusion import make_plan
    from ..planner.graph import build_graph
    from ..report.terminal import say
    from ..suite.collection import files_read, single_entry
    from ..workers.rehearsal import rehearsing

    options.check_one_workload(file)
    check_name(name)
    check_folder(output)
    described = options.described(target, device)
    entry = single_entry(file, options.overrides(sets, inputs))
    refuse_replacing((output / each for each in FILES), files_read([entry]))
    case = entry.case()
    plan = make_plan(build_graph(case), not no_fuse)
    if described:
        bundle = for_description(case, plan, described)
    else:
        with rehearsing(device) as opened:
            bundle = on_device(case, plan, opened())
    write_export(bundle, output, name)
    for warning in bundle.warnings:
        say(("warning: ", "yellow"), warning)
    size, state = describe_bytes(bundle.program.peak_bytes), "has not been run" if described else "was verified there"
    say(f"Wrote {output} for {bundle.target.name}, where it takes {size}. It {state}.")
    if (needs := needs_of(bundle.program)).least_driver:
        say(f"Its kernels need {needs.driver_text}.")
    say(f"Test it there, in that folder, with: {_SELF_TEST}")
