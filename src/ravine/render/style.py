"""The look of every figure, and saving one. Nothing here touches pyplot or global settings."""

import io
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ravine.files import replacing
from ravine.wording import number

INK, MUTED, FAINT = "#1f2430", "#5b6472", "#e3e6ea"
STILL_FORMATS = (".png", ".svg", ".pdf")
_STYLE: dict[Any, Any] = {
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
    """A 16:9 figure under a title. Draw inside the block, where the style holds."""
    with mpl.rc_context(_STYLE):
        figure = Slide(figsize=(12.8, 7.2))
        figure.set_layout_engine("constrained", rect=(0.01, 0.01, 0.98, 0.87))
        figure.text(0.02, 0.95, literal(title, 84), size=17, weight="bold", va="center")
        figure.text(0.02, 0.905, literal(subtitle, 125), color=MUTED, va="center")
        yield figure


def literal(text: str, width: int = 60) -> str:
    """Users' text on one line, and safe from being read as TeX."""
    first, *rest = textwrap.wrap(text, width) or [""]
    return (first + " …" * bool(rest)).replace("$", r"\$")


def powers_of_ten(axis: Axis) -> None:
    """Label an axis that holds log10 of the values. A log scale overflows on a diverging run."""
    axis.set_major_locator(MaxNLocator(integer=True, nbins=7))
    axis.set_major_formatter(
        FuncFormatter(lambda e, _: f"$10^{{{e:.0f}}}$" if e == round(e) else number(10**e, 3))
    )


def check_format(path: str | Path, formats: tuple[str, ...] = STILL_FORMATS) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in formats:
        raise ValueError(f"A figure's file name must end in {', '.join(formats)}: not {path}.")
    return suffix


def save(figure: Figure, path: str | Path | None) -> Figure:
    if path is not None:
        check_format(path)
        with replacing(path) as draft:
            figure.savefig(draft, dpi=150)
    return figure
