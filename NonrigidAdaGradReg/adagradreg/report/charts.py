"""Plots as coordinates for `parts.html`. Slicer has no matplotlib, and vectors print well."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adagradreg.core.comparison import COLOURS
from adagradreg.core.geometry import Array

WIDTH, HEIGHT = 280, 170
_MOST_POINTS = 400
_MOST_TICKS = 6


@dataclass(frozen=True)
class Line:
    label: str
    colour: str
    points: str


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def chart(
    title: str, x_label: str, y_label: str, series: Sequence[tuple[str, Array, Array]]
) -> Chart:
    """Each series is a label, which may be empty, and its x and y."""
    x_ticks, y_ticks = (_ticks(np.concatenate([s[axis] for s in series])) for axis in (1, 2))

    def across(values: Array) -> Array:
        return np.asarray(np.interp(values, x_ticks[[0, -1]], (0, WIDTH)))

    def down(values: Array) -> Array:
        return np.asarray(np.interp(values, y_ticks[[0, -1]], (HEIGHT, 0)))

    lines = []
    for number, (label, x, y) in enumerate(series):
        kept = np.unique(np.linspace(0, len(x) - 1, _MOST_POINTS).round().astype(int))
        points = zip(across(x[kept]), down(y[kept]), strict=True)
        text = " ".join(f"{a:.1f},{b:.1f}" for a, b in points)
        lines.append(Line(label, COLOURS[number % len(COLOURS)], text))
    marks = (
        [(round(at, 1), f"{value:zg}") for at, value in zip(place(ticks), ticks, strict=True)]
        for place, ticks in ((across, x_ticks), (down, y_ticks))
    )
    return Chart(title, x_label, y_label, lines, *marks)


def _ticks(values: Array) -> Array:
    low, high = float(values.min()), float(values.max())
    least = (high - low or 1) / (_MOST_TICKS - 1)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    first = math.floor(low / step)
    return step * np.arange(first, max(math.ceil(high / step), first + 1) + 1)
