"""The command that searches kernel settings."""

from __future__ import annotations

import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import options

if TYPE_CHECKING:
    from ..tune.search import Search

_INTERRUPTED = 130


def tune(
    paths: options.Paths,
    budget: Annotated[
        float, typer.Option(min=0.001, max=1e7, metavar="SECONDS", help="No candidate starts after this long.")
    ] = 60,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The records. Default: ACLRUN_TUNING, or in the cache."),
    ] = None,
    device: options.Device = None,
    sets: options.Set = None,
    inputs: options.Input = None,
) -> None:
    """Search kernel settings for this device, and remember the best."""
    from rich.console import Console
    from rich.progress import Progress

    from ..core.files import check_writable
    from ..report.terminal import say
    from ..runner.records import records_file
    from ..suite.collection import Unreadable, collect
    from ..tune.search import Tuner, searches
    from ..workers.inside import device_info
    from ..workers.supervisor import supervised

    file = output or records_file()
    check_writable(file)
    entries = []
    for entry in collect(paths, options.overrides(sets, inputs)):
        if isinstance(entry, Unreadable):
            raise entry.error
        entries.append(entry)
    status = 0
    console = Console(stderr=True)
    with supervised(device) as (supervisor,):
        info = supervisor.call(device_info)
        pending = searches(entries, info, file)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            bar, start = progress.add_task("tuning", total=budget), time.monotonic()
            try:
                for search in Tuner(supervisor, device, info, file).run(pending, budget):
                    doing = f"problem {pending.index(search) + 1} of {len(pending)}, {search.tried} tried"
                    progress.update(bar, completed=time.monotonic() - start, description=doing)
            except KeyboardInterrupt:
                status = _INTERRUPTED
    _print(pending)
    tuned = sum(search.before_ms is not None for search in pending)
    if pending:
        say(f"{tuned} of {len(pending)} problems tuned on {info.name}" + f"; the records are in {file}" * bool(tuned))
        if (left := sum(search.left for search in pending)) and not status:
            say(f"Candidates not tried: {left}. A larger --budget reaches more.")
    else:
        say(f"nothing to tune on {info.name}: no kernel that runs on every call has a choice of settings")
    has_failed = any(search.rejected and search.before_ms is None for search in pending)
    raise typer.Exit(status or (1 if has_failed else 0 if tuned else 2))


def _print(searches: list[Search]) -> None:
    from ..report.terminal import duration, say, table

    rows = [["problem", "tried", "before", "after", "gain", "choice"]]
    for search in searches:
        if search.before_ms is not None:
            times = duration(search.before_ms), duration(search.before_ms / search.speedup)
            choice = " ".join([search.best.name, *(f"{k}={v}" for k, v in asdict(search.best).items())])
            tried = f"{search.tried}/{search.tried + search.left}"
            rows.append([search.problem, tried, *times, f"{search.speedup:.2f}x", choice])
    if rows[1:]:
        table(rows, right=(1, 2, 3, 4))
    for search in searches:
        for reason in search.rejected:
            say(("rejected ", "yellow"), f"for {search.problem}: {reason.splitlines()[0]}")
