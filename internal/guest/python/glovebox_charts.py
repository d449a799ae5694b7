"""Reads the data back out of a matplotlib figure, so that a client can draw it in its own way.

The init loads this module, so libraries are imported only where they are used.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Chart = dict[str, Any]


def describe(figure: Any, most_points: int) -> Chart | None:
    plots = [axes for axes in figure.axes if axes.get_visible() and axes.get_label() != "<colorbar>"]
    if sum(len(points) for axes in plots for _, points in _lines(axes) or _scatters(axes)) > most_points:
        raise OverflowError(f"it has over {most_points} points")
    charts = [_chart(axes) for axes in plots]
    title = figure._suptitle and figure._suptitle.get_text() or None
    if len(charts) > 1:
        return {"type": "superchart", "title": title, "elements": charts}
    return {**charts[0], "title": charts[0]["title"] or title} if charts else None


def _chart(axes: Any) -> Chart:
    title = axes.get_title() or axes.get_title("left") or axes.get_title("right") or None
    # Boxes and bars come first, since their whiskers and error bars are lines too.
    for read in (_box_chart, _bar_chart, _pie_chart, _point_chart):
        if axes.name != "3d" and (chart := read(axes)):
            return {"title": title, **chart}
    return {"title": title, "type": "unknown", "elements": []}


def _labels(x: Any, y: Any) -> Chart:
    """A unit is what a label has in brackets, as in "Time (s)" but not in "sin(x)"."""
    import re

    found: Chart = {}
    for name, axis in (("x", x), ("y", y)):
        label = axis.get_label_text()
        unit = re.search(r"\s\(([^()]+)\)|\[([^][]+)\]", label)
        found.update({f"{name}_label": label or None, f"{name}_unit": unit and (unit[1] or unit[2])})
    return found


def _name(artist: Any, otherwise: str) -> str:
    """matplotlib's own names for what has no label start with an underscore."""
    label = str(artist.get_label() or "_")
    return otherwise if label.startswith("_") else label


def _ticks(axis: Any) -> dict[float, str]:
    places = [float(place) for place in axis.get_majorticklocs()]
    return dict(zip(places, map(str, axis.get_major_formatter().format_ticks(places))))


def _scale(axis: Any) -> tuple[str, Callable[[float], Any]]:
    """Returns the kind of an axis, and what turns a place on it back into the value that was plotted."""
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    kind = type(converter).__name__
    if "Category" in kind:
        names = {place: name for name, place in axis.units._mapping.items()}
        return "categorical", lambda place: names.get(place, place)
    if "Period" in kind and getattr(axis, "freq", None):  # pandas counts periods, where matplotlib counts days
        period = sys.modules["pandas"].Period
        return "datetime", lambda place: period(ordinal=int(place), freq=axis.freq).to_timestamp().isoformat()
    if "Date" in kind or "Period" in kind:
        return "datetime", lambda place: sys.modules["matplotlib.dates"].num2date(place).isoformat()
    return axis.get_scale(), float


def _namer(axis: Any) -> Callable[[float], str]:
    """Returns what names a bar or a box by its place: the nearest tick if the ticks are names, or else its value."""
    scale, value_at = _scale(axis)
    ticks = _ticks(axis)
    if ticks and (scale == "categorical" or type(axis.get_major_locator()).__name__ == "FixedLocator"):
        return lambda place: ticks[min(ticks, key=lambda tick: abs(tick - place))]
    return lambda place: value_at(place) if scale == "datetime" else f"{place:.12g}"


def _lines(axes: Any) -> list[tuple[Any, Any]]:
    """Leaves out the rules of axhline and axvline, whose ends are no data."""
    return [(line, line.get_xydata()) for line in axes.lines if line.get_transform() is axes.transData and len(line.get_xydata())]


def _scatters(axes: Any) -> list[tuple[Any, Any]]:
    scatter = sys.modules["matplotlib.collections"].PathCollection
    return [(dots, dots.get_offsets()) for dots in axes.collections if isinstance(dots, scatter) and len(dots.get_offsets())]


def _point_chart(axes: Any) -> Chart | None:
    lines = _lines(axes)
    if not (series := lines or _scatters(axes)):
        return None
    chart = {"type": "line" if lines else "scatter", **_labels(axes.xaxis, axes.yaxis)}
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        (scale, value_at), ticks = _scale(axis), _ticks(axis)
        places = [value_at(place) if scale == "datetime" else place for place in ticks]
        chart.update({f"{name}_scale": scale, f"{name}_ticks": places, f"{name}_tick_labels": list(ticks.values())})
    x_at, y_at = _scale(axes.xaxis)[1], _scale(axes.yaxis)[1]
    masks = sys.modules["numpy"].ma
    chart["elements"] = [
        {
            "label": _name(artist, f"{'Line' if lines else 'Group'} {number}"),
            "points": [(x_at(x), y_at(y)) for x, y in masks.compress_rows(masks.masked_invalid(points)).tolist()],
        }
        for number, (artist, points) in enumerate(series)
    ]
    return chart


def _across(axes: Any, horizontal: bool) -> tuple[Any, Any]:
    """Returns the axis of the categories, which a chart calls x however it is drawn, and that of the values."""
    return (axes.yaxis, axes.xaxis) if horizontal else (axes.xaxis, axes.yaxis)


def _bar_chart(axes: Any) -> Chart | None:
    groups = [group for group in axes.containers if type(group).__name__ == "BarContainer" and len(group)]
    if not groups:
        return None
    horizontal = getattr(groups[0], "orientation", None) == "horizontal"
    categories, values = _across(axes, horizontal)
    name_at = _namer(categories)
    elements = [
        {
            "label": name_at(bar.get_y() + bar.get_height() / 2 if horizontal else bar.get_x() + bar.get_width() / 2),
            "group": _name(group, f"Group {number}"),
            "value": float(bar.get_width() if horizontal else bar.get_height()),
        }
        for number, group in enumerate(groups)
        for bar in group
    ]
    return {"type": "bar", **_labels(categories, values), "elements": elements}


def _pie_chart(axes: Any) -> Chart | None:
    elements = [
        # Some versions work out the angles in single precision.
        {"label": str(wedge.get_label()), "angle": round(abs(float(wedge.theta2 - wedge.theta1)), 4), "radius": float(wedge.r)}
        for wedge in axes.patches
        if type(wedge).__name__ == "Wedge"
    ]
    return {"type": "pie", "elements": elements} if elements else None


def remember_boxes(axes_class: Any) -> None:
    """A box plot is drawn as loose lines. So its figures are noted on each median's line as it is drawn."""
    own_draw = axes_class.bxp

    def draw(axes: Any, bxpstats: Any, *arguments: Any, **options: Any) -> Any:
        drawn = own_draw(axes, bxpstats, *arguments, **options)
        for median, figures in zip(drawn["medians"], bxpstats):
            median.glovebox_box = figures
        return drawn

    axes_class.bxp = sys.modules["functools"].wraps(own_draw)(draw)


def _box_chart(axes: Any) -> Chart | None:
    medians = [line for line in axes.lines if hasattr(line, "glovebox_box")]
    if not medians:
        return None
    horizontal = bool(medians[0].get_ydata()[0] != medians[0].get_ydata()[1])
    categories, values = _across(axes, horizontal)
    name_at = _namer(categories)
    # A box that is drawn over another hides it.
    boxes = {float(line.get_xydata()[:, int(horizontal)].mean()): line.glovebox_box for line in medians}
    names = {"min": "whislo", "first_quartile": "q1", "median": "med", "third_quartile": "q3", "max": "whishi"}
    elements = [
        {
            "label": name_at(place),
            **{name: float(box[key]) for name, key in names.items()},
            "outliers": [float(value) for value in box.get("fliers", ())],
        }
        for place, box in boxes.items()
    ]
    return {"type": "box_and_whisker", **_labels(categories, values), "elements": elements}
