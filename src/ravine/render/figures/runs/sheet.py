"""The panels `path` and `surface` for a loss with no coordinates to show: paths over a sheet."""

import numpy as np
from matplotlib.axes import Axes

from ravine.objectives.objective import Floats
from ravine.render.figures import style
from ravine.render.figures.animation import MovingPart
from ravine.render.figures.runs.contours import draw_logarithmic_levels, draw_quantile_levels
from ravine.render.figures.runs.lines import draw_line
from ravine.render.figures.runs.scene import RunsToDraw
from ravine.render.figures.runs.surface import Relief, draw_surface
from ravine.render.wording.runs import flies_off


def draw_over_sheet(axes: Axes, scene: RunsToDraw) -> list[MovingPart]:
    ground = scene.ground
    draw_levels = draw_quantile_levels if (ground.losses < 0).any() else draw_logarithmic_levels
    draw_levels(axes, ground.across, ground.up, ground.losses)
    axes.set(xlim=ground.view[0], ylim=ground.view[1], aspect="equal", title="Paths over the loss")
    caption = [
        "the loss on a sheet bent through the paths,",
        f"over a plane with {ground.share:.0%} of their movement",
    ]
    if ground.measured:
        caption.append(f"(interpolated from the paths and {ground.measured} other places)")
    for path, track in zip(scene.paths, ground.tracks, strict=True):
        if track.is_cut:
            caption.append(flies_off(path.label, track.steps[-1]))
    axes.set_xlabel("\n".join(caption), size=11, parse_math=False)
    return _draw_tracks(axes, scene, [track.places for track in ground.tracks])


def draw_over_relief(axes: Axes, scene: RunsToDraw) -> list[MovingPart]:
    """Each path is at the height of its own loss."""
    ground = scene.ground
    grid = np.array(np.meshgrid(ground.across, ground.up))
    heights = draw_surface(axes, Relief(grid, ground.losses, is_sheet=True))
    points = [np.column_stack([track.places, heights(track.losses)]) for track in ground.tracks]
    return _draw_tracks(axes, scene, points)


def _draw_tracks(axes: Axes, scene: RunsToDraw, points: list[Floats]) -> list[MovingPart]:
    starts = np.unique([own[0] for own in points], axis=0)
    axes.plot(*starts.T, "o", color="white", mec=style.INK, mew=2, ms=9, zorder=4)
    ball_at_head = {"marker": "o", "markevery": [-1], "mec": "white", "ms": 9}
    drawn = zip(scene.ground.tracks, points, scene.coloured_paths, strict=True)
    return [
        draw_line(axes, track.steps, own, color=colour, lw=1.6, **ball_at_head)
        for track, own, (_, colour) in drawn
    ]
