"""Draws allocation against load, or with churn against time, as SVG."""

import math
from collections.abc import Iterator
from html import escape
from itertools import cycle
from typing import NamedTuple

from allot.simulation.report import Report, caption
from allot.simulation.run import Point


class _Pen(NamedTuple):
    colour: str
    dashes: str


_WIDTH, _HEIGHT = 780, 400
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 560, 44, 344
# Lines differ in their dashes too, so that the plot can be read without colour.
_PENS = (
    _Pen("#0072b2", "none"),
    _Pen("#d55e00", "8 3"),
    _Pen("#009e73", "2 3"),
    _Pen("#cc79a7", "10 3 2 3"),
    _Pen("#555", "5 5"),
)
_SAME = 0.5  # In points. While every policy places every pod there is nothing to see.


class _Axis:
    def __init__(self, values: list[float], start: int, end: int) -> None:
        span = max(values) - min(values) or 1
        decade = 10 ** math.floor(math.log10(span / 8))
        step = next(decade * factor for factor in (1, 2, 5, 10) if span / (decade * factor) <= 8)
        first = math.floor(min(values) / step)
        self.ticks: list[float] = [
            i * step for i in range(first, max(first + 1, math.ceil(max(values) / step)) + 1)
        ]
        self._start, self._end = start, end

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self._start + share * (self._end - self._start), 1)


def plot(report: Report) -> str:
    return "\n".join(_elements(report)) + "\n"


def _elements(report: Report) -> Iterator[str]:
    curves = _telling_parts(report)
    x = _Axis([point.x for curve in curves for point in curve], _LEFT, _RIGHT)
    y = _Axis([point.allocated for curve in curves for point in curve], _BOTTOM, _TOP)
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}" '
        'font-family="sans-serif" font-size="13" role="img">'
    )
    title = f"GPU allocated: {caption(report)}"
    yield f'<title>{escape(title)}</title><rect width="100%" height="100%" fill="white"/>'
    yield _text(_LEFT, 24, title, "start")
    for tick in y.ticks:
        yield f'<path d="M{_LEFT} {y(tick)}H{_RIGHT}" stroke="#ddd"/>'
        yield _text(_LEFT - 8, y(tick) + 4, f"{tick:g}%", "end")
    for tick in x.ticks:
        yield f'<path d="M{x(tick)} {_TOP}V{_BOTTOM}" stroke="#ddd"/>'
        yield _text(x(tick), _BOTTOM + 18, f"{tick:g}{'' if report.churn else '%'}", "middle")
    measure = (
        "Time, in mean lifetimes of a pod" if report.churn else "Load: GPU requested so far, of capacity"
    )
    yield _text((_LEFT + _RIGHT) / 2, _BOTTOM + 42, measure, "middle")
    for i, (result, curve, (colour, dashes)) in enumerate(zip(report.results, curves, cycle(_PENS))):
        pen = f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        yield f'<polyline points="{" ".join(f"{x(a)},{y(b)}" for a, b in curve)}" {pen}/>'
        yield f'<path d="M{_RIGHT + 14} {_TOP + 8 + 22 * i}h28" {pen}/>'
        yield _text(
            _RIGHT + 48, _TOP + 12 + 22 * i, f"{result.policy} {result.allocated_percent:.1f}%", "start"
        )
    yield "</svg>"


def _telling_parts(report: Report) -> list[list[Point]]:
    """Return the curves from shortly before the point at which the policies begin to differ."""
    curves = [result.curve for result in report.results]
    heights = ([point.allocated for point in step] for step in zip(*curves, strict=False))
    parting = next((i for i, step in enumerate(heights) if max(step) - min(step) > _SAME), 0)
    return [curve[max(0, parting - 8) :] for curve in curves]


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(text)}</text>'
