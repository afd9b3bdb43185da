"""The loss under some paths, on the sheet through them: all that a figure or the lab draws."""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ravine.engine.loop.rows import Steps
from ravine.engine.paths import Path
from ravine.engine.sheet import PathSurface, frames
from ravine.engine.work import Work
from ravine.objectives.objective import Floats, Objective, Progress

# Where the loss is costly: a first coarse grid, and then rounds of more places.
_FIRST_COLUMNS, _FIRST_ROWS = 9, 6
_ROUNDS, _PLACES_IN_A_ROUND = 4, 32
_PIECES_IN_A_ROUND = 4
MEASURED_PLACES = _FIRST_COLUMNS * _FIRST_ROWS + _ROUNDS * _PLACES_IN_A_ROUND
# The spline's radial function is this power of the distance. Near 1 the ground has spikes, and
# from 2 on it can swing wildly.
_POWER = 1.9
_SMOOTHING = 0.01
_COSTLY_CURVATURES = 9


class Track(NamedTuple):
    """The part of a path that is drawn."""

    steps: Steps
    places: Floats
    losses: Floats
    is_cut: bool


class Ground(NamedTuple):
    across: Floats
    up: Floats
    losses: Floats
    """A row for each of `up`."""
    share: float
    """Of the paths' movement, the part that lies within the plane."""
    tracks: list[Track]
    measured: int | None
    """At how many places off the paths, if the rest is interpolated."""

    @property
    def view(self) -> Floats:
        return np.array([self.across[[0, -1]], self.up[[0, -1]]])


def sampled_rows(path: Path) -> NDArray[np.intp] | slice:
    """The rows that are worth costly work: every snapshot, or for each frame the next row kept."""
    if path.objective.snapshot_count:
        return slice(None)
    return np.unique(np.searchsorted(path.kept_steps, frames(path.steps)))


def curvature_steps(steps: Sequence[int], objective: Objective) -> Sequence[int]:
    """Of a path's sampled steps, those at which to measure the curvature. That takes many passes
    over the data, so a loss that has snapshots gets it at only a few."""
    if not objective.snapshot_count:
        return steps
    chosen = np.linspace(0, len(steps) - 1, min(len(steps), _COSTLY_CURVATURES)).round()
    return [steps[int(index)] for index in chosen]


def surveying(
    paths: Sequence[Path], columns: int, rows: int, progress: Progress | None = None
) -> Work[Ground | None]:
    """None after each piece of work, and then the ground on a grid."""
    objective = paths[0].objective
    sampled = [(path, sampled_rows(path)) for path in paths]
    kept_losses = [path.losses[np.isin(path.scored_steps, path.kept_steps)] for path in paths]
    sheet = PathSurface(
        [path.positions[chosen] for path, chosen in sampled],
        [losses[chosen] for losses, (_, chosen) in zip(kept_losses, sampled, strict=True)],
        columns,
        rows,
        [path.buffers[chosen] for path, chosen in sampled],
    )
    tracks = []
    for (path, chosen), losses, count in zip(sampled, kept_losses, sheet.shown_counts, strict=True):
        last_step = path.kept_steps[chosen][count - 1]
        shown = slice(np.searchsorted(path.kept_steps, last_step) + 1)
        places = sheet.places(path.positions[shown])
        tracks.append(Track(path.kept_steps[shown], places, losses[shown], last_step < path.steps))

    measured = MEASURED_PLACES if objective.snapshot_count else None
    done = 0

    def values(points: Floats) -> Floats:
        nonlocal done
        if progress:
            progress(done, measured or columns * rows)
        done += points.shape[1]
        return objective.values(points)

    if measured:
        grid = yield from _interpolating(sheet, values)
    else:
        grid = np.empty((rows, columns))
        for index, row in enumerate(sheet.ground(values)):
            grid[index] = row
            yield None
    yield Ground(sheet.across, sheet.up, grid, sheet.share, tracks, measured)


def _interpolating(
    sheet: PathSurface, values: Callable[[Floats], Floats]
) -> Generator[None, None, Floats]:
    """The paths' own losses are known. The rest are measured where they are hardest to guess.

    The sheet has sharp folds, but the loss is smooth among the weights. So distances are taken
    there, between the points' outlines, and in cells of the grid.
    """
    cell, (left, right), (bottom, top) = sheet.cell, *sheet.view
    grid = sheet.outlines_over(_every_pair(sheet.across, sheet.up)) / cell
    points, losses = sheet.outlines / cell, sheet.losses
    coarse = np.linspace(left, right, _FIRST_COLUMNS), np.linspace(bottom, top, _FIRST_ROWS)
    waiting = sheet.outlines_over(_every_pair(*coarse)) / cell
    spare = None
    while len(losses) < len(sheet.losses) + MEASURED_PLACES:
        if not len(waiting):
            waiting = _least_known(grid, points, _Spline(points, losses).surprises)
        now, waiting = np.vsplit(waiting, [_PLACES_IN_A_ROUND])
        points = np.vstack([points, now])
        # Blending reads all the paths, so it is done for a whole round at once.
        weights = sheet.weights(cell * now[:, :2], spare)
        spare = weights if spare is None else spare
        for piece in np.array_split(weights, _PIECES_IN_A_ROUND):
            losses = np.append(losses, values(piece.T))
            yield None
    return _Spline(points, losses).at(grid).reshape(len(sheet.up), -1)


def _every_pair(across: Floats, up: Floats) -> Floats:
    return np.reshape(np.meshgrid(across, up), (2, -1)).T


def _squared_distances(points: Floats, others: Floats) -> Floats:
    squares = np.sum(points**2, axis=1)[:, None] + np.sum(others**2, axis=1)
    return np.asarray((squares - 2 * points @ others.T).clip(0))


def _least_known(grid: Floats, points: Floats, surprises: Floats) -> Floats:
    """Points of the grid that are far from any measured one, and near those that surprised."""
    squares = _squared_distances(grid, points)
    nearness = 1 / (squares + 1) ** 2
    typical = nearness @ surprises / nearness.sum(axis=1) + surprises.mean() / 10
    roughness, gaps, chosen = typical + 1e-9, squares.min(axis=1), []
    lengths = np.sum(grid**2, axis=1)
    for _ in range(_PLACES_IN_A_ROUND):
        chosen.append(grid[np.argmax(gaps * roughness)])
        gaps = np.minimum(gaps, lengths + chosen[-1] @ chosen[-1] - grid @ (2 * chosen[-1]))
    return np.array(chosen)


class _Spline:
    """A slope and radial functions, through the logarithms of the losses at some points."""

    def __init__(self, points: Floats, losses: Floats) -> None:
        self._all_points, self._is_finite = points, np.isfinite(losses)
        self._points, finite = points[self._is_finite], losses[self._is_finite]
        self.surprises = np.zeros(len(points))
        """How far each point's logarithm is from what the others would have guessed."""
        if not (count := len(finite)):
            return
        lowest = finite.min()
        self._floor = 0 if lowest > 0 else lowest - ((np.median(finite) - lowest) / 100 or 1)
        terms = self._terms(self._points)
        system = np.vstack([terms, np.hstack([terms[:, count:].T, -1e-9 * np.eye(3)])])
        system[:count, :count] += _SMOOTHING * np.eye(count)
        inverse = np.linalg.inv(system)
        self._weights = inverse[:, :count] @ np.log(finite - self._floor)
        # Rippa (1999): the error at a point if it were left out.
        self.surprises[self._is_finite] = np.abs(self._weights / inverse.diagonal())[:count]

    def _terms(self, points: Floats) -> Floats:
        radial = -(_squared_distances(points, self._points) ** (_POWER / 2))
        return np.column_stack([radial, np.ones(len(points)), points[:, :2]])

    def at(self, points: Floats) -> Floats:
        """NaN where the nearest measurement is not finite."""
        if not self._is_finite.any():
            return np.full(len(points), np.nan)
        losses = np.exp(self._terms(points) @ self._weights) + self._floor
        nearest = _squared_distances(points, self._all_points).argmin(axis=1)
        return np.where(self._is_finite[nearest], losses, np.nan)
