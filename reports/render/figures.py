"""The plots. Users' names are drawn as plain text, and legends stand outside the axes."""

import base64
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogLocator
from matplotlib.transforms import Transform, offset_copy
from PIL import Image

from tadbench.reports.results import Timeline

Drawing = Callable[[], Figure]
WIDTH = 7.0
INK, GREY, RULE = "#1c2330", "#667085", "#e4e7ec"
# Okabe and Ito's colours, then Paul Tol's: both sets stay apart under the common kinds of colour blindness.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#44AA99", "#777777", "#117733"),
)
_MARKERS = "osD^vPX<>ph"
_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-9, 12),
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "tadbench",
}


class Palette:
    """Gives each method one colour and marker for a whole report, in the order they are first asked for."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self._numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}

    def __call__(self, name: str) -> dict[str, Any]:
        number = self._numbers.setdefault(name, len(self._numbers))
        return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


class Curve(NamedTuple):
    """A method's line. A published one is dashed, and says so in the legend."""

    name: str
    x: Sequence[float]
    y: Sequence[float]
    published: bool = False

    @property
    def label(self) -> str:
        """The legend's text."""
        return shorten(self.name, 40) + (" (published)" if self.published else "")


@dataclass(frozen=True)
class Plot:
    """`name` is the stem of its file."""

    name: str
    caption: str
    draw: Drawing

    def svg(self, generated: bool) -> str:
        """Draw it. A plot of generated data says so itself, since it may be copied out of the report."""
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The viewer's fonts draw the text.
            figure, stream = self.draw(), io.StringIO()
            if generated:
                mark, top = "Generated data: not a benchmark result", 1 - 0.05 / figure.get_figheight()
                figure.text(0.99, top, mark, ha="right", va="top", size=7.5, color="#9a3412")
            figure.savefig(stream, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return stream.getvalue()


def shorten(text: str, most: int) -> str:
    """Printable text of at most so many characters."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= most else text[: most - 1] + "…"


def _inches(texts: Iterable[str], size: float = 8.5) -> float:
    """The width of the widest text."""
    font, longest = FontProperties(size=size), sorted(texts, key=len)[-8:]
    return max((text_to_path.get_text_width_height_descent(own, font, False)[0] for own in longest), default=0) / 72


class _Canvas:
    """Panels side by side, above a legend. Margins are worked out here: matplotlib's layouts draw everything twice.

    `lefts` has the inches that each panel needs to its left, and `above` those that something else needs over them.
    """

    def __init__(
        self, lefts: Sequence[float], height: float, legend: Collection[str], *, above: float = 0, width: float = WIDTH
    ) -> None:
        self._columns = max(min(int(width / (0.7 + _inches(legend))), 4), 1)
        bottom, right = 0.5 + 0.19 * math.ceil(len(legend) / self._columns) + 0.1 * bool(legend), 0.18
        self.figure = Figure((width, bottom + height + above + 0.24))
        each = (width - sum(lefts)) / len(lefts) - right
        starts = np.cumsum([left + each + right for left in lefts]) - each - right
        self.axes = [self.add(start, bottom, each, height) for start in starts]

    def add(self, *inches: float) -> Axes:
        """Axes at a left, a bottom, a width and a height."""
        return self.figure.add_axes(tuple(np.divide(inches, np.tile(self.figure.get_size_inches(), 2))))

    def with_legend(self, handles: Mapping[str, Artist]) -> Figure:
        """The finished figure."""
        labels = ["x"] * len(handles)
        legend = self.figure.legend(list(handles.values()), labels, loc="lower center", ncols=self._columns)
        for text, label in zip(legend.get_texts(), handles, strict=True):
            text.set_text(label)  # Set afterwards, as matplotlib may hide a label that starts with "_".
        return self.figure


def _name_axes(axes: Axes, x: str, y: str | Mapping[float, str], title: str = "", size: float = 8.5) -> None:
    """Draw the grid and its labels; `y` is a name, or each row's. matplotlib's ticks take far longer."""
    marks = []
    for axis in (axes.xaxis, axes.yaxis):
        low, high = sorted(axis.get_view_interval())
        places = [own for own in axis.get_majorticklocs() if low - 1e-9 <= own <= high + 1e-9]
        formatter = axis.get_major_formatter()
        marks.append(dict(zip(places, formatter.format_ticks(places), strict=True)))
        axis.set_visible(False)
    along_x, along_y = axes.get_xaxis_transform(), axes.get_yaxis_transform()

    def write(texts: Iterable[tuple[float, float, str]], base: Transform, dx: float, dy: float, **style: Any) -> None:
        moved = offset_copy(base, axes.figure, dx, dy)  # type: ignore[arg-type]
        for place in texts:
            axes.text(*place, transform=moved, **style)

    rows = marks[1] if isinstance(y, str) else y
    write(((at, 0, text) for at, text in marks[0].items()), along_x, 0, -0.07, ha="center", va="top")
    write(((0, at, text) for at, text in rows.items()), along_y, -0.07, 0, ha="right", va="center", size=size)
    write([(0.5, 0, x)], axes.transAxes, 0, -0.26, ha="center", va="top")
    write([(0.5, 1, title)], axes.transAxes, 0, 0.07, ha="center", size=9)
    grid: dict[str, Any] = {"colors": RULE, "linewidths": 0.8, "zorder": 0}
    axes.add_collection(LineCollection([[(at, 0), (at, 1)] for at in marks[0]], transform=along_x, **grid), False)
    if isinstance(y, str):
        axes.add_collection(LineCollection([[(0, at), (1, at)] for at in rows], transform=along_y, **grid), False)
        write([(0, 0.5, y)], axes.transAxes, -0.38, 0, ha="right", va="center", rotation=90)


class Panel(NamedTuple):
    """One set of axes, with y in percent. `notes` are texts beside points. A linear x of `amounts` starts at 0."""

    curves: Sequence[Curve]
    x: str
    y: str
    title: str = ""
    log: bool = False
    notes: Sequence[tuple[float, float, str]] = ()
    amounts: bool = False


def lines(palette: Palette, *panels: Panel) -> Figure:
    """Line plots side by side, with one legend."""
    labels = {curve.label for panel in panels for curve in panel.curves}
    canvas = _Canvas([0.58] * len(panels), 2.3, labels, above=0.18 * any(panel.title for panel in panels))
    handles: dict[str, Artist] = {}
    for axes, panel in zip(canvas.axes, panels, strict=True):
        for curve in panel.curves:
            style = {"ls": "--", "lw": 1.0, "mfc": "white"} if curve.published else {"lw": 1.6}
            marked = 1 if len(curve.x) <= 20 else 0.12
            (handles[curve.label],) = axes.plot(
                curve.x, curve.y, ms=4, markevery=marked, **palette(curve.name), **style
            )
        for index, (x, y, text) in enumerate(panel.notes):
            axes.annotate(text, (x, y), (0, -13 if index % 2 else 7), textcoords="offset points", ha="center", size=7.5)
        if panel.log:
            axes.set_xscale("log")
            low, high = axes.get_xlim()
            steps = (1,) if high > 100 * low else (1, 2, 5) if high > 4 * low else np.arange(1, 10, 0.5)
            axes.xaxis.set_major_locator(LogLocator(subs=tuple(steps)))
            axes.xaxis.set_major_formatter("{x:,.10g}")
        elif panel.amounts:
            axes.set_xlim(0, 1.1 * max(max(curve.x) for curve in panel.curves))
            axes.locator_params("x", nbins=4)
            axes.xaxis.set_major_formatter("{x:,.10g}")
        axes.set_ylim(0, min(max(axes.get_ylim()[1] * 1.08, 1), 109))
        _name_axes(axes, panel.x, panel.y, panel.title)
    return canvas.with_legend(handles)


def per_class(palette: Palette, classes: Sequence[str], curves: Sequence[Curve], label: str) -> Figure:
    """A row for each class and a mark for each method, in up to three columns. A curve's `y` follows `classes`."""
    columns = 1 if len(classes) <= 24 else 2 if len(classes) <= 80 else 3
    rows = math.ceil(len(classes) / columns)
    size, parts = 8.5 if columns == 1 else 7, [slice(at * rows, (at + 1) * rows) for at in range(columns)]
    names = [shorten(name, 32) for name in classes]
    lefts, height = [0.15 + _inches(names[part], size) for part in parts], 0.1 + rows * (0.21 if columns == 1 else 0.15)
    canvas = _Canvas(lefts, height, {curve.label for curve in curves}, width=max(WIDTH, sum(lefts) + 1.6 * columns))
    handles: dict[str, Artist] = {}
    top = min(max((value for curve in curves for value in curve.y if not math.isnan(value)), default=0) * 1.08 + 1, 103)
    for axes, part in zip(canvas.axes, parts, strict=True):
        axes.hlines(range(len(names[part])), 0, top, RULE, lw=0.8)
        for index, curve in enumerate(curves):
            places = np.arange(len(names[part])) + 0.3 * (index - (len(curves) - 1) / 2) / len(curves)
            style: dict[str, Any] = palette(curve.name) | ({"mfc": "white"} if curve.published else {})
            (handles[curve.label],) = axes.plot(curve.y[part], places, ls="", ms=4.5, clip_on=False, **style)
        axes.set(xlim=(0, top), ylim=(rows - 0.4, -0.6))
        _name_axes(axes, label, dict(enumerate(names[part])), size=size)
    return canvas.with_legend(handles)


def bars(palette: Palette, groups: Sequence[str], *panels: Panel) -> Figure:
    """Grouped horizontal bars, in panels side by side. A curve's `y` follows `groups`."""
    count, lefts = len(panels[0].curves), [0.15 + _inches(groups), *[0.1] * (len(panels) - 1)]
    canvas = _Canvas(lefts, len(groups) * (0.16 + 0.11 * count), {own.label for own in panels[0].curves}, above=0.18)
    handles: dict[str, Artist] = {}
    for axes, panel in zip(canvas.axes, panels, strict=True):
        for index, curve in enumerate(panel.curves):
            places = np.arange(len(groups)) + 0.8 * (index - (count - 1) / 2) / count
            handles[curve.label] = axes.barh(places, curve.y, 0.72 / count, color=palette(curve.name)["color"])[0]
        named = groups if axes is canvas.axes[0] else []
        axes.set_ylim(len(groups) - 0.5, -0.5)
        _name_axes(axes, panel.x, dict(enumerate(named)), panel.title)
    return canvas.with_legend(handles)


def timeline(shown: Timeline, colours: Mapping[str, str]) -> Figure:
    """Any frames, above a row of segments for each source. Overlapping segments get lanes of their own."""
    lanes = {name: _lanes(spans) for name, spans in shown.rows.items()}
    depths = [max(own, default=0) + 1 for own in lanes.values()]
    images = [np.asarray(Image.open(io.BytesIO(base64.b64decode(jpeg)))) for _, jpeg in shown.frames]
    names = [shorten(name, 22) for name in shown.rows]
    left, height = 0.15 + _inches(names), 0.19 * (sum(depths) + 0.6 * len(depths)) + 0.1
    strip = 0.78 * images[0].shape[0] / images[0].shape[1] if images else 0
    canvas, (first, last) = _Canvas([left], height, (), above=strip + 0.06 * bool(images)), shown.seconds
    (axes,) = canvas.axes
    if images:
        above = canvas.add(left, 0.56 + height, WIDTH * axes.get_position().width, strip)
        gapped = [np.pad(image, ((0, 0), (2, 2), (0, 0)), constant_values=255) for image in images]
        above.imshow(np.hstack(gapped), extent=(first, last, 0, 1), aspect="auto", interpolation="none")
        above.set_axis_off()
    actions = sorted({label for _, _, label in shown.rows["Truth"]})
    title = f"Seconds of {shorten(shown.video, 40)} ({shorten(', '.join(actions), 50)})"
    top, centres = 0.0, []
    for (name, spans), depth in zip(shown.rows.items(), depths, strict=True):
        _draw_row(axes, spans, [top + lane for lane in lanes[name]], colours.get(name, INK), shown)
        centres.append(top + (depth - 1) / 2)
        top += depth + 0.6
    axes.set(xlim=(first, last), ylim=(top - 0.8, -0.8))
    _name_axes(axes, title, dict(zip(centres, names, strict=True)))
    axes.spines["left"].set_visible(False)
    return canvas.figure


def _lanes(spans: Sequence[tuple[float, float, str]]) -> list[int]:
    ends: list[float] = []
    lanes = []
    for start, end, _ in spans:
        lanes.append(next((lane for lane, busy in enumerate(ends) if busy <= start), len(ends)))
        ends[lanes[-1] : lanes[-1] + 1] = [end]
    return lanes


def _draw_row(
    axes: Axes, spans: Sequence[tuple[float, float, str]], places: Sequence[float], colour: str, shown: Timeline
) -> None:
    first, last = shown.seconds
    corners = [
        [(a, y - 0.42), (b, y - 0.42), (b, y + 0.42), (a, y + 0.42)] for (a, b, _), y in zip(spans, places, strict=True)
    ]
    known = {"", *(label for _, _, label in shown.rows["Truth"])}
    faces = [colour if label in known else "white" for _, _, label in spans]
    edges = ["white" if label in known else colour for _, _, label in spans]
    axes.add_collection(PolyCollection(corners, facecolors=faces, edgecolors=edges, linewidth=0.6))
    for (start, end, label), place, ink in zip(spans, places, edges, strict=True):
        room = int(115 * (min(end, last) - max(start, first)) / (last - first))
        if label and len(known | {label}) > 2 and room >= min(len(label), 6):
            middle = (min(end, last) + max(start, first)) / 2
            axes.text(middle, place, shorten(label, room), color=ink, size=6, ha="center", va="center")


def flow(steps: Sequence[tuple[str, str]], accent: Sequence[int] = ()) -> Figure:
    """Boxes of a title and a detail, joined by arrows, in rows of four that turn at the ends."""
    rows = math.ceil(len(steps) / 4)
    figure = Figure((WIDTH, 0.25 + 1.08 * rows))
    axes = figure.add_axes((0.005, 0.01, 0.99, 0.99 - 0.22 / figure.get_figheight()))
    places = [(3 - at % 4 if at // 4 % 2 else at % 4, at // 4) for at in range(len(steps))]
    for at, ((title, detail), (x, y)) in enumerate(zip(steps, places, strict=True)):
        face, edge = ("#e3f0f8", _COLOURS[0]) if at in accent else ("#f5f6f8", GREY)
        axes.add_patch(Rectangle((x - 0.43, y - 0.38), 0.86, 0.76, facecolor=face, edgecolor=edge, lw=0.8))
        axes.text(x, y - 0.22, title, ha="center", va="center", weight="bold", size=8)
        wrapped = "\n".join(textwrap.fill(line, 27) for line in detail.split("\n"))
        axes.text(x, y + 0.1, wrapped, ha="center", va="center", size=7)
        if at:
            dx, dy = x - places[at - 1][0], y - places[at - 1][1]
            arrow = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 0, "shrinkB": 0}
            axes.annotate("", (x - 0.43 * dx, y - 0.38 * dy), (x - 0.57 * dx, y - 0.62 * dy), arrowprops=arrow)
    axes.set(xlim=(-0.46, 3.46), ylim=(rows - 0.58, -0.42))
    axes.set_axis_off()
    return figure
