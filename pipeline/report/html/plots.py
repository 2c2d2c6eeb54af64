"""Plots of time over a sweep's parameters."""

import base64
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pygal
from pygal.style import Style

from ...core.errors import printable
from ...core.results import CaseResult
from ...workload.parameters import spell
from ..terminal import duration

_COLOURS = ("#2f7ed8", "#e8833a", "#2ca58d", "#c2529c", "#8a6fd1", "#b59a1e", "#d9534f", "#7c8794")
_MOST_PLOTS_PER_SWEEP = 3
_MOST_LABELS = 12
_GREY = "#7c8794"


@dataclass(frozen=True)
class Plot:
    file: str
    parameter: str
    image: str
    """A data URL. As an image, the chart can run no script, and its styles stay its own."""
    legend: list[tuple[str, str]]
    """Colours and names."""
    lines_left_out: int


def sweep_plots(cases: Iterable[CaseResult]) -> list[Plot]:
    sweeps = defaultdict(list)
    for case in cases:
        if case.params and case.time_ms:
            sweeps[case.file].append(case)
    return [_plot(swept, parameter) for swept in sweeps.values() for parameter in _axes(swept)]


def _values(cases: Sequence[CaseResult], parameter: str) -> list[Any]:
    values = list({spell(case.params.get(parameter)): case.params.get(parameter) for case in cases}.values())
    return sorted(values) if _are_numbers(values) else values


def _are_numbers(values: Iterable[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _varying(cases: Sequence[CaseResult]) -> list[str]:
    names = dict.fromkeys(name for case in cases for name in case.params)
    return [name for name in names if len(_values(cases, name)) > 1]


def _axes(cases: Sequence[CaseResult]) -> list[str]:
    """Numbers make the better axes, and more values the better curves."""
    varying = sorted(_varying(cases), key=lambda name: -len(_values(cases, name)))
    return [name for name in varying if _are_numbers(_values(cases, name))][:_MOST_PLOTS_PER_SWEEP] or varying[:1]


def _plot(cases: Sequence[CaseResult], parameter: str) -> Plot:
    others = [name for name in _varying(cases) if name != parameter]
    several_devices = len({case.device for case in cases}) > 1
    lines: dict[str, dict[str, float | None]] = defaultdict(dict)
    for case in cases:
        words = [f"{name}={spell(case.params[name])}" for name in others if name in case.params]
        words += [case.device.name] if several_devices and case.device else []
        lines[", ".join(words)][spell(case.params.get(parameter))] = case.time_ms
    shown = dict(list(lines.items())[: len(_COLOURS)])
    values = _values(cases, parameter)
    labels = [spell(value) for value in values]
    times = [time for line in shown.values() for time in line.values() if time]
    is_wide_range = max(times) > 30 * min(times)
    chart = (pygal.Line if _are_numbers(values) else pygal.Bar)(
        width=520,
        height=280,
        margin=12,
        margin_right=28,
        js=[],
        show_legend=False,
        logarithmic=is_wide_range,
        include_x_axis=not is_wide_range,
        max_scale=6,
        dots_size=3.5,
        x_labels=[printable(label) for label in labels],
        x_labels_major_count=min(len(labels), _MOST_LABELS),
        show_minor_x_labels=False,
        show_minor_y_labels=not is_wide_range or max(times) < 300 * min(times),
        truncate_label=14,
        value_formatter=lambda milliseconds: duration(milliseconds) if milliseconds else "0",
        stroke_style={"width": 2},
        style=Style(
            background="transparent",
            plot_background="transparent",
            foreground=_GREY,
            foreground_strong=_GREY,
            foreground_subtle="#7c879455",
            guide_stroke_color="#7c879444",
            major_guide_stroke_color="#7c879466",
            colors=_COLOURS,
            font_family="sans-serif",
            label_font_size=12,
            major_label_font_size=12,
        ),
    )
    for line in shown.values():
        chart.add("", [line.get(label) for label in labels])
    image = "data:image/svg+xml;base64," + base64.b64encode(chart.render()).decode()
    legend = [(colour, name) for colour, name in zip(_COLOURS, shown, strict=False) if name]
    return Plot(cases[0].file, parameter, image, legend, len(lines) - len(shown))
