"""The command that lists and describes devices."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..core.errors import DeviceError, NoDeviceError, UsageError
from . import options

if TYPE_CHECKING:
    from ..core.device import DeviceInfo


def devices(
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Describe the chosen device, for --target.")] = None,
    device: options.Device = None,
    targets: Annotated[bool, typer.Option("--targets", help="List the built-in targets instead.")] = False,
) -> None:
    """List the OpenCL devices, and try each."""
    from ..report.terminal import table
    from ..workers.supervisor import may_fork, supervised

    if targets:
        if save or device:
            raise UsageError("--targets lists descriptions, and takes neither --save nor --device")
        table([["target", "type", "name", "units", "memory", "capabilities"], *_target_rows()])
        return
    is_needed = bool(save or device)
    with supervised(device, fork=may_fork()) as (supervisor,):
        try:
            rows, default = supervisor.call(_listing, device, is_needed)
        except DeviceError:
            supervisor.rule_out_crashing_devices()
            rows, default = supervisor.call(_listing, device, is_needed)
    table([["index", "type", "name", "platform", "driver", "units", "memory", "state"], *rows])
    if save and default:
        from ..targets.descriptions import save_description

        save_description(default, save)


def _target_rows() -> list[list[str]]:
    from ..core.limits import describe_bytes
    from ..targets import built_in

    rows = []
    for name, info in sorted(built_in().items(), key=lambda item: item[1].platform == "generic"):
        facts = [str(info.compute_units), describe_bytes(info.memory_bytes), " ".join(sorted(info.capabilities))]
        rows.append([name, info.kind, "generic" if info.platform == "generic" else info.name, *facts])
    return rows


def _listing(wanted: str | None, is_needed: bool) -> tuple[list[list[str]], DeviceInfo | None]:
    """In a worker: a row for each device, and the default one."""
    from ..core.limits import describe_bytes
    from ..runner.discovery import listed, select

    if all(entry.fault for entry in listed()):
        select("")  # Raises the error that says what to install.
    try:
        default = select(wanted)
    except NoDeviceError:
        if is_needed:
            raise
        default = None
    rows = []
    for entry in listed():
        handle = entry.handle
        state = f"does not work: {entry.fault}" if entry.fault else "default" if entry.opened is default else "works"
        facts = [handle.driver_version, str(handle.max_compute_units), describe_bytes(handle.global_mem_size)]
        rows.append([str(entry.index), entry.kind, entry.name, entry.platform, *facts, state])
    return rows, default.info if default else None
