"""Self-contained pages, and their charts. matplotlib draws each one, as SVG or as a PNG file."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.dates import AutoDateFormatter, AutoDateLocator
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import MaxNLocator

from foldwise.display import cell, figure, span
from foldwise.errors import counted
from foldwise.params import as_yaml
from foldwise.rows import Scored
from foldwise.storage import replacing

TEMPLATES = Path(__file__).with_name("templates")
ACCENT = "#2563ab"
SECOND = "#d9730d"
GUIDE = "#8a94a3"
PALE = "#b4c9e4"
PALETTE = (
    *(ACCENT, "#e8892b", "#2f9e77", "#cf4a5a", "#8466c4"),
    *("#8c6245", "#e08ac0", "#b3b535", "#4bbbd4", GUIDE),
)
DASHED: dict[str, Any] = {"linestyle": "--", "linewidth": 1}
PAGE = {
    "font.size": 8.5,
    "svg.fonttype": "none",  # text stays text, in the page's own font
    "svg.hashsalt": "foldwise",  # so that the same chart gives the same bytes
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e1e5ea",
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **{f"{part}color": "#5d6877" for part in ("text.", "axes.label", "xtick.", "ytick.")},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}
THUMBNAIL = {"font.size": 22, "axes.titlesize": 26, "lines.markersize": 6}  # MLflow shows 256 px
MOST_POINTS = 2000
MOST_ANNOTATED = 6  # classes; the numbers of more could not be read in a thumbnail
MOST_TICKS = 10
LONGEST_LABEL = 8


def render(template: str, **context: object) -> str:
    """Pages extend base.html, which holds the style."""
    options: dict[str, Any] = {"autoescape": True, "trim_blocks": True, "lstrip_blocks": True}
    jinja = Environment(loader=FileSystemLoader(TEMPLATES), undefined=StrictUndefined, **options)
    jinja.globals |= {f.__name__: f for f in (as_yaml, cell, counted, figure, picture, span)}
    return jinja.get_template(template).render(palette=PALETTE, **context)


@dataclass
class Chart:
    """One card of a page. Its words are set in HTML, where any script and any length will do."""

    title: str
    caption: str = ""
    svg: Markup = field(default_factory=Markup)
    legend: list[tuple[str, str]] = field(default_factory=list)  # names and colours

    @contextmanager
    def drawing(self, x: str, y: str, height: float = 2.8, width: float = 3.5) -> Iterator[Axes]:
        """Draw on the axes, which are labelled `x` and `y`. Lines with a label get a legend."""
        margins = ((0.63 if y else 0.14) / width, (0.45 if x else 0.22) / height, 0.97)
        with _axes(PAGE, (width, height), margins, xlabel=x, ylabel=y) as axes:
            yield axes
            lines = [line for line in axes.lines if not str(line.get_label()).startswith("_")]
            self.legend = [(str(line.get_label()), str(line.get_color())) for line in lines]
            file, none = io.StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
            axes.figure.savefig(file, format="svg", metadata=none, dpi=150, transparent=True)
        self.svg = Markup(file.getvalue()[file.getvalue().index("<svg") :])


@contextmanager
def thumbnail(title: str, path: Path, left: float, bottom: float, **labels: str) -> Iterator[Axes]:
    with _axes(THUMBNAIL, (6, 6), (left, bottom, 0.9), **labels) as axes:
        axes.set_title(title, y=1, pad=12, weight="bold")
        yield axes
        with replacing(path) as scratch:
            axes.figure.savefig(scratch, format="png", dpi=100)


@contextmanager
def _axes(settings: dict, size: tuple, margins: tuple, **labels: Any) -> Iterator[Any]:
    """Margins are given, because having matplotlib find them takes as long as the drawing."""
    left, bottom, top = margins
    with style.context(["default", settings, {"text.parse_math": False}]):  # not the user's own
        axes = Figure(figsize=size).add_axes((left, bottom, 0.96 - left, top - bottom), **labels)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(_tick)
        yield axes


def _tick(value: float, _: float) -> str:
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= 10 * unit or (abs(value) >= unit > 1e3):
            return f"{value / unit:.10g}{suffix}"
    return f"{round(value, 12):z.7g}"


def mark_dates(axes: Axes) -> None:
    axes.xaxis.set_major_locator(locator := AutoDateLocator())
    axes.xaxis.set_major_formatter(AutoDateFormatter(locator))


def picture(values: np.ndarray, colours: str = "gray") -> str:
    """Pixels [height, width] or [height, width, channels] on any scale, as a data address."""
    values, file = np.nan_to_num(np.atleast_3d(values)), io.BytesIO()
    values = (values - values.min()) / (np.ptp(values) or 1)
    imsave(file, values if values.shape[2] in (3, 4) else values.mean(axis=2), 0, 1, colours, "png")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def residual_sample(scored: Scored) -> tuple[np.ndarray, np.ndarray]:
    """Predicted values, and actual minus predicted, for as many rows as are worth drawing."""
    drawn = scored[np.random.default_rng(0).permutation(len(scored))[:MOST_POINTS]]
    return drawn.predictions[:, 0], drawn.y - drawn.predictions[:, 0]


def draw_points(axes: Any, x: np.ndarray, y: np.ndarray, slope: float) -> None:
    """With the line that they would lie on if the predictions were perfect."""
    size = axes.figure.get_figwidth()
    axes.plot(x, y, "o", color=ACCENT, alpha=0.4, markersize=size, mew=0, rasterized=True)
    axes.axline((x.mean(), slope * x.mean()), slope=slope, color=SECOND, **DASHED)


def save_confusion(cells: np.ndarray, labels: tuple[str, ...], title: str, path: Path) -> None:
    """`cells` [actual, predicted] are whole counts, or shares with NaN for a class with no rows."""
    ticks = range(0, len(labels), -(-len(labels) // MOST_TICKS))
    names = [_tick_label(labels[tick], tick) for tick in ticks]
    longest, whole = max(map(len, names)), cells.dtype.kind == "i"
    slanted, margin = longest * len(names) > 18, 0.13 + 0.026 * longest
    shade = PowerNorm(0.6, 0, cells.max() if whole else 1)  # keeps rare mistakes visible
    bottom = margin if slanted else 0.17
    with thumbnail(title, path, margin, bottom, xlabel="predicted", ylabel="actual") as axes:
        axes.imshow(cells, cmap="Blues", norm=shade, aspect="auto", interpolation="nearest")
        axes.set_xticks(ticks, names, rotation=90 if slanted else 0, size=20)
        axes.set_yticks(ticks, names, size=20)
        annotated = np.ndenumerate(cells) if len(labels) <= MOST_ANNOTATED else ()
        texts = {at: format(v, "d" if whole else ".0%") for at, v in annotated if not np.isnan(v)}
        for at, text in texts.items():
            size = min(48, 520 * (0.97 - margin) / (len(labels) * max(map(len, texts.values()))))
            colour = "white" if shade(cells[at]) > 0.6 else "black"
            axes.text(at[1], at[0], text, size=size, color=colour, ha="center", va="center")


def _tick_label(label: str, position: int) -> str:
    """A short form of the label, or its place among the classes if the font cannot write it."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    short = label if len(label) <= LONGEST_LABEL else f"{label[:4]}…{label[-3:]}"
    return short if all(font.get_char_index(ord(each)) for each in short) else f"#{position + 1}"
