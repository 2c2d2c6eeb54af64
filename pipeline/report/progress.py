"""Shows a run as it goes: a line for each case, and on a terminal a bar below them."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..core.results import CaseResult


@contextmanager
def progress(total: int, show: Callable[[CaseResult], None]) -> Iterator[Callable[[CaseResult], None]]:
    """Gives `show`, made to keep the bar below what it prints."""
    if total < 2 or not sys.stdout.isatty():
        yield show
        return
    from rich import progress as parts
    from rich.console import Console

    columns = parts.BarColumn(), parts.MofNCompleteColumn(), parts.TimeElapsedColumn(), "[bold red]{task.description}"
    # Drawn seldom, since drawing takes a core from the timed runs.
    bar = parts.Progress(
        *columns, console=Console(), refresh_per_second=1, transient=True, redirect_stdout=False, redirect_stderr=False
    )
    task = bar.add_task("", total=total)
    bad = 0

    def advance(case: CaseResult) -> None:
        nonlocal bad
        bad += case.status.is_bad
        bar.live.stop()
        show(case)
        bar.update(task, advance=1, description=f"{bad} not passed" * bool(bad))
        bar.live.start(refresh=True)

    if not bar.console.is_interactive:
        yield show
        return
    with bar:
        yield advance
