"""Fills the page's template."""

import base64
import hashlib
from collections import Counter
from importlib import resources
from pathlib import Path

import jinja2

from ...core.errors import printable
from ...core.files import replacing
from ...core.results import Report, Status
from ..terminal import duration, rate
from .graph import graph
from .plots import sweep_plots

_WORST_FIRST = (Status.FAILED, Status.ERROR, Status.INVALID, Status.XFAILED, Status.SKIPPED, Status.PASSED)


def _visible(value: object) -> object:
    """Control characters are spelt out, as in a terminal. Escaping follows."""
    return "\n".join(map(printable, value.split("\n"))) if type(value) is str else value


def write_html(report: Report, path: Path) -> None:
    template, style, script = (
        resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css", "page.js")
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, finalize=_visible, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(duration=duration, rate=rate, graph=graph)
    counts = Counter(case.status for case in report.cases)
    page = environment.from_string(template).generate(
        report=report,
        cases=sorted(report.cases, key=lambda case: _WORST_FIRST.index(case.status)),
        counts={status: counts[status] for status in _WORST_FIRST if counts[status]},
        rank=_WORST_FIRST.index,
        devices=list(dict.fromkeys(case.device for case in report.cases if case.device)),
        has_baseline=any(case.slowdown is not None for case in report.cases),
        plots=sweep_plots(report.cases),
        style=style,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with replacing(path) as file:
        file.writelines(part.encode() for part in page)
