"""How a result shows itself. Only this module reaches up to `render`, and only when called."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _rendered(form: str, result: object, *args: Any, **options: Any) -> Any:
    from ravine.render import renderer

    return renderer(form, result)(result, *args, **options)


class Drawn:
    def plot(self, path: str | Path | None = None, **options: Any) -> "Figure":
        """Draw it, and save it if given a PNG, SVG or PDF path. Runs can also be a GIF."""
        figure: Figure = _rendered("figure", self, path, **options)
        return figure


class Reported(Drawn):
    def __repr__(self) -> str:
        return str(_rendered("text", self))
