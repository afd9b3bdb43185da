"""A figure as a GIF. What stands still is drawn once, and each frame redraws only what moves."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from numpy.typing import NDArray
from PIL import Image

from ravine.engine.problem import Progress
from ravine.files import replacing
from ravine.render.figures import style

Pixels = NDArray[np.uint32]
"""Red, green, blue and alpha in one number."""

_MOST_FRAMES = 60
_WHOLE_MS, _LONGEST_FRAME_MS, _LAST_FRAME_MS = 6000, 1000, 2500
_COUNTER_HEIGHT = 0.035
"""As a share of the figure's."""
# A GIF's palette has 256 entries. The last is transparent, and lets the frame before show through.
_EXACT_COLOURS, _BLENDED_COLOURS, _TRANSPARENT = 96, 159, 255


class MovingPart(NamedTuple):
    """Artists that a GIF redraws in each frame."""

    artists: Sequence[Artist]
    show: Callable[[int], object] = lambda step: None
    """Sets the artists as they were after so many steps. Those that must only stay on top of
    others need none."""


def save_gif(
    figure: Figure,
    moving: Sequence[MovingPart],
    last_step: int,
    path: str | Path,
    progress: Progress | None,
) -> None:
    steps = _frame_steps(last_step)
    counter = _step_counter(figure, last_step)
    with style.laid_out(figure), replacing(path) as draft:
        painter = _Painter(figure, [*moving, counter])
        encoder = _Encoder(np.concatenate([painter.paint(0), painter.paint(last_step)]))
        frames = []
        for step in steps:
            frames.append(encoder.next_frame(painter.paint(step)))
            if progress:
                progress(len(frames), len(steps))

        first, *rest = frames
        pause = min(_LONGEST_FRAME_MS, _WHOLE_MS // len(frames))
        first.save(
            draft,
            save_all=True,
            append_images=rest,
            duration=[pause] * len(rest) + [_LAST_FRAME_MS] if rest else pause,
            loop=0,
            optimize=False,
            transparency=_TRANSPARENT,
            disposal=1,  # Each frame is drawn over the one before.
        )


def _frame_steps(last_step: int) -> list[int]:
    """Every step of a short run. A long one's are closer at first, where most of the movement is.

    >>> _frame_steps(3), _frame_steps(1000)[:5]
    ([0, 1, 2, 3], [0, 1, 3, 5, 8])
    """
    last_frame = min(last_step, _MOST_FRAMES - 1)
    frames = np.arange(last_frame + 1)
    skipped = (last_step - last_frame) * (frames / max(1, last_frame)) ** 2
    return [round(step) for step in frames + skipped]


def _step_counter(figure: Figure, last_step: int) -> MovingPart:
    """On a line of its own, above the panels."""
    engine = figure.get_layout_engine()
    assert isinstance(engine, ConstrainedLayoutEngine)
    left, bottom, width, height = engine.get()["rect"]
    engine.set(rect=(left, bottom, width, height - _COUNTER_HEIGHT))
    y = bottom + height - _COUNTER_HEIGHT
    text = figure.text(0.98, y, "", ha="right", va="bottom", size=15, weight="bold")
    return MovingPart([text], lambda step: text.set_text(f"step {step:,} of {last_step:,}"))


class _Painter:
    """Draws the background once, and then the moving parts over a copy of it at any step."""

    def __init__(self, figure: Figure, moving: Sequence[MovingPart]) -> None:
        self._figure, self._moving = figure, moving
        self._canvas = cast(Any, FigureCanvasAgg(figure))  # Its methods have no types.
        artists = [artist for part in moving for artist in part.artists]
        self._artists = sorted(artists, key=Artist.get_zorder)
        self._set_shown(False)
        self._canvas.draw()
        self._set_shown(True)
        self._background = self._canvas.copy_from_bbox(figure.bbox)

    def _set_shown(self, shown: bool) -> None:
        for artist in self._artists:
            if isinstance(artist, Text):
                # A legend would close up around a text that is not there at all.
                artist.set_alpha(1 if shown else 0)
            else:
                artist.set_visible(shown)

    def paint(self, step: int) -> Pixels:
        self._canvas.restore_region(self._background)
        for part in self._moving:
            part.show(step)
        for artist in self._artists:
            self._figure.draw_artist(artist)
        return np.array(self._canvas.buffer_rgba()).view(np.uint32)[..., 0]


class _Encoder:
    """Turns pictures into a GIF's frames: one palette for all, and only the pixels that changed."""

    def __init__(self, sample: Pixels) -> None:
        self._palette = _palette(sample)
        self._previous: Pixels | int = 0
        self._entry_of_colour = np.full(2**24, _TRANSPARENT, np.uint8)
        """Transparent for a colour that has not been looked up yet."""

    def next_frame(self, pixels: Pixels) -> Image.Image:
        changed = pixels != self._previous
        self._previous = pixels
        entries = np.full(pixels.shape, _TRANSPARENT, np.uint8)
        entries[changed] = self._nearest_entries(pixels[changed])
        image = Image.fromarray(entries)
        image.putpalette(self._palette.tobytes().ljust(3 * 256, b"\0"))
        return image

    def _nearest_entries(self, pixels: Pixels) -> NDArray[np.uint8]:
        """Pillow's own match drops two bits of each channel, which merges the bands of contours."""
        colours = pixels & 0xFFFFFF
        new = np.unique(colours[self._entry_of_colour[colours] == _TRANSPARENT])
        palette = self._palette.astype(np.float32)
        # The squared distance |p − c|², less the |c|² that is the same for every entry p.
        distances = (palette**2).sum(axis=1) - 2 * _rgb_rows(new).astype(np.float32) @ palette.T
        self._entry_of_colour[new] = distances.argmin(axis=1)
        return self._entry_of_colour.take(colours)


def _palette(pixels: Pixels) -> NDArray[np.uint8]:
    """The commonest colours as they are, and others that cover the smoothed edges."""
    colours, counts = np.unique(pixels, return_counts=True)
    commonest = _rgb_rows(colours[np.argsort(-counts)[:_EXACT_COLOURS]])
    strip = Image.fromarray(_rgb_rows(colours)[None])
    covering = strip.quantize(_BLENDED_COLOURS, Image.Quantize.MAXCOVERAGE).convert("RGB")
    return np.unique(np.vstack([commonest, np.array(covering)[0]]), axis=0)


def _rgb_rows(pixels: Pixels) -> NDArray[np.uint8]:
    return pixels.view(np.uint8).reshape(-1, 4)[:, :3]
