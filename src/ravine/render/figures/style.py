"""The look of every figure, and saving one. It uses no pyplot, and restores global settings."""

import io
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike, NDArray

from ravine import wording
from ravine.files import replacing

INK, MUTED, FAINT = "#1f2430", "#5b6472", "#e3e6ea"
TEXT_WIDTH = 880
"""The points that a line of text may take on a slide."""
LARGEST_DRAWN = 1e100
"""Larger numbers would overflow an axis."""
_STILL_FORMATS = (".png", ".svg", ".pdf")
_STYLE: dict[Any, Any] = {
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.facecolor": "white",
    "axes.facecolor": "white",
    "text.usetex": False,
    "font.size": 13,
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.titlesize": 14,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "grid.color": FAINT,
    "legend.frameon": False,
    "lines.linewidth": 2.2,
    "lines.solid_capstyle": "round",
}


class Slide(Figure):
    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure without pyplot."""
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=80)
        return picture.getvalue()


@contextmanager
def slide(title: str, subtitle: str = "") -> Iterator[Figure]:
    """A 16:9 figure, under a heading if it has a title. The style holds inside the block."""
    with mpl.rc_context(_STYLE):
        figure = Slide(figsize=(12.8, 7.2), dpi=100)
        figure.set_layout_engine("constrained", rect=(0.01, 0.01, 0.98, 0.87 if title else 0.98))
        if title:
            _draw_heading(figure, title, subtitle)
        yield figure


def _draw_heading(figure: Figure, title: str, subtitle: str) -> None:
    """A long title shrinks from 19 points to 13, and only then is cut."""
    size_that_fits = 19 * TEXT_WIDTH / max(1, text_width(title, 19, "bold")) - 0.3
    size = max(13, min(19, size_that_fits))
    title = literal(fitted(title, TEXT_WIDTH, size, "bold"), 200)
    subtitle = literal(fitted(subtitle, TEXT_WIDTH, 13), 200)
    figure.text(0.02, 0.95, title, size=size, weight="bold", va="center")
    figure.text(0.02, 0.902, subtitle, color=MUTED, va="center")


def literal(text: str, characters: int = 60) -> str:
    """Users' text on one line of so many characters, and safe from being read as TeX."""
    return _shortened(text, characters).replace("$", r"\$")


def _shortened(text: str, characters: int) -> str:
    lines = textwrap.wrap(wording.printable(" ".join(text.split())), characters)
    if len(lines) > 1:
        return f"{lines[0]} …"
    return "".join(lines)


def text_width(text: str, size: float, weight: str = "normal") -> float:
    """In points."""
    font = FontProperties(size=size, weight=weight)
    width, _, _ = text_to_path.get_text_width_height_descent(
        _shortened(text, 200), font, ismath=False
    )
    return width


def fitted(text: str, points: float, size: float, weight: str = "normal") -> str:
    """As much of the text as fits in so many points."""
    characters = 190
    while True:
        shown = _shortened(text, characters)
        width = text_width(shown, size, weight)
        if width <= points or characters == 1:
            return shown
        in_proportion = int(len(shown) * points / width)
        characters = max(1, min(characters - 1, in_proportion))


def drawable(values: ArrayLike) -> NDArray[np.float64]:
    """What would overflow an axis becomes NaN, which leaves a gap."""
    numbers = np.asarray(values, dtype=float)
    return np.where(np.abs(numbers) < LARGEST_DRAWN, numbers, np.nan)


def powers_of_ten(axis: Axis) -> None:
    """Label an axis that holds log10 of the values. A log scale overflows on a diverging run."""
    axis.set_major_locator(MaxNLocator(integer=True, nbins="auto"))
    axis.set_major_formatter(FuncFormatter(lambda exponent, _: _power_of_ten(exponent)))


def round_numbers(axis: Axis) -> None:
    """The same for an axis whose limits are final. A short one has 1, 2, 5, 10 and so on."""
    powers_of_ten(axis)
    low, high = axis.get_view_interval()
    if not (high - low < 2.2 and abs(high) < 300):
        return
    if high - low > 0.7:
        numbers = np.outer(10 ** np.arange(np.floor(low), high), [1, 2, 5]).ravel()
    else:
        numbers = np.array(MaxNLocator(5, steps=[1, 2, 5]).tick_values(10**low, 10**high))
    axis.set_major_locator(FixedLocator(np.log10(numbers[numbers > 0]).tolist()))
    axis.set_major_formatter(lambda exponent, _: wording.typeset_number(10**exponent, 6))


def _power_of_ten(exponent: float) -> str:
    # Not in TeX, whose parser takes longer to build than a figure to draw.
    if exponent == round(exponent):
        return wording.typeset_formula(f"10^({round(exponent)})")
    return wording.typeset_number(10**exponent, 3)


def check_format(path: str | Path, can_animate: bool = False) -> str:
    """The path's suffix, if a figure can be saved in that format."""
    formats = (*_STILL_FORMATS, ".gif") if can_animate else _STILL_FORMATS
    suffix = Path(path).suffix.lower()
    if suffix not in formats:
        raise ValueError(f"A figure's file name must end in {', '.join(formats)}: not {path}.")
    return suffix


@contextmanager
def laid_out(figure: Figure) -> Iterator[None]:
    """Places the axes once. Otherwise saving draws everything twice."""
    engine = figure.get_layout_engine()
    if engine:
        engine.execute(figure)
    figure.set_layout_engine(None)
    yield
    figure.set_layout_engine(engine)


def save(figure: Figure, path: str | Path | None, is_slide: bool = True) -> Figure:
    """Writes a still picture, if there is a path. A user's own figure keeps its own layout."""
    if path is not None:
        check_format(path)
        layout = laid_out(figure) if is_slide else nullcontext()
        with replacing(path) as draft, layout:
            figure.savefig(draft, dpi=150)
    return figure
