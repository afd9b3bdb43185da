"""A sheet through the paths of a loss with very many coordinates, on which to draw them."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import compress, permutations

import numpy as np

from ravine.engine.triangles import Triangles
from ravine.objectives.objective import Floats

_FITTED = 150
"""The plane is fitted to about this many positions at most."""
_TILTS = 200
_MAIN_DIRECTIONS = 60
_FAR_OFF, _CUT_AT = 4, 1.25
"""Distances from the start, as multiples of the farthest at which a path has learnt."""
_ROOM_TO_SQUARE = 1e-4
_APART = 0.05
"""How far a path should end from the others, as a share of the longest."""
_FLOOR = 2
"""How far a path's floor reaches to each side, in cells of the grid."""
# A segment's pull on the floor falls with this power of the distance. It is high so that paths
# that are close keep floors of their own.
_FALL_OFF = 8
_NEGLIGIBLE = 1e-9
"""A distance, in cells of the grid."""
_PART = 4096
"""How many coordinates of all the paths stay in the cache."""
_BATCH_NUMBERS = 4_000_000
"""About the most that the loss is handed at once."""


def frames(steps: int) -> list[int]:
    """The updates worth a picture: each of the first 20, then at round numbers ever further apart.

    >>> frames(1000)[18:24], frames(1000)[-3:], len(frames(1000))
    ([18, 19, 20, 22, 24, 26], [960, 980, 1000], 96)
    """
    strides = [m * 10**e for e in range(len(str(steps))) for m in (1, 2, 5)]
    chosen = [0]
    while (last := chosen[-1]) < steps:
        stride = max(s for s in strides if s <= max(1, min(last / 10, steps / 50)))
        chosen.append(min(steps, last + stride))
    return chosen


class PathSurface:
    """A surface among the weights that passes through the paths, on which to draw their loss.

    It is seen from above a plane through the paths' common start. The plane alone would not do:
    a path lies off it, and may have a thousandth of the loss there. So the sheet is made of flat
    triangles between the paths' points, and a ridge on it is one that a blend of their weights has.
    Each path has a floor that is parallel to the plane, wide enough for the grid to find. Beyond
    the paths the sheet is parallel to the plane too. Where two paths cross in the picture, it
    cannot pass through both.

    A path holds a row of weights for each of its `frames`, and `losses` has the loss of each. The
    view is a grid of square cells. Any `buffers` of those rows play no part in the plane. They are
    blended as the weights are, so that over a path the sheet has that path's own.
    """

    def __init__(
        self,
        paths: Sequence[Floats],
        losses: Sequence[Floats],
        columns: int,
        rows: int,
        buffers: Sequence[Floats] | None = None,
    ) -> None:
        self.origin = paths[0][0]
        self.shown_counts = _rows_within_reach(paths, losses)
        """How many of each path's rows the sheet passes through. Draw no more than those."""

        def shown(arrays: Sequence[Floats]) -> list[Floats]:
            # A lone start is repeated, to make a segment.
            pairs = zip(arrays, self.shown_counts, strict=True)
            return [array[:count] if count > 1 else array[[0, 0]] for array, count in pairs]

        # The paths may be most of a program's memory, so they are never copied whole.
        self._paths = shown(paths)
        self._buffers = np.nan_to_num(np.vstack(shown(buffers or [path[:, :0] for path in paths])))
        self._ends = np.cumsum([len(path) for path in self._paths]).tolist()

        self.losses = np.concatenate(shown(losses))
        """Of the points that it passes through, one path after another."""

        # The moves' products make a small matrix, however many weights there are.
        self._products = sum(
            ((moves @ moves.T).astype(float) for _, moves in _moves(self._paths, self.origin)),
            np.zeros(()),
        )
        principal = self._principal_directions(len(paths) + 1)
        points = np.zeros((self._ends[-1], len(principal)))
        for part, moves in _moves(self._paths, self.origin):
            points += moves @ principal[:, part].T
        plane = _plane(np.vsplit(points, self._ends[:-1]))
        self.directions = plane.T.astype(principal.dtype) @ principal
        self._places = points @ plane
        whole = float(self._products.trace())
        self.share = min(1, float(np.sum(self._places**2)) / whole) if whole else 1.0
        """Of the paths' squared distance from the start, the part that lies within the plane."""
        self.view = _view_around(self._places, (columns - 1) / (rows - 1))
        """Low and high along each direction."""
        self.across = np.linspace(self.view[0, 0], self.view[0, 1], columns)
        self.up = np.linspace(self.view[1, 0], self.view[1, 1], rows)
        self.cell = self.across[1] - self.across[0]

        self._tails = np.delete(np.arange(len(points)), np.subtract(self._ends, 1))
        """A segment runs from each of these rows to the next."""
        # Of the points in one cell, only the last is a corner.
        cells = np.round(self._places / self.cell)
        self._corners = len(cells) - 1 - np.unique(cells[::-1], axis=0, return_index=True)[1]
        self._triangles = Triangles(self._places[self._corners] / np.ptp(self.across))

    def _principal_directions(self, count: int) -> Floats:
        """The orthonormal rows that hold most of the movement."""
        stride = math.ceil(self._ends[-1] / _FITTED)
        by_path = np.split(np.arange(self._ends[-1]), self._ends[:-1])
        fitted = np.concatenate([rows[::-stride] for rows in by_path])
        steepest = np.linalg.eigh(self._products[np.ix_(fitted, fitted)]).eigenvectors[:, ::-1]
        mixtures = np.zeros((min(count, len(fitted)), self._ends[-1]), self.origin.dtype)
        mixtures[:, fitted] = steepest.T[:count]
        directions = np.hstack([mixtures @ moves for _, moves in _moves(self._paths, self.origin)])
        return np.ascontiguousarray(np.linalg.qr(directions.T).Q.T)

    @cached_property
    def outlines(self) -> Floats:
        """For each point that it passes through, a few numbers that say where among the weights it
        is: its place, and then how far it lies off the plane in each of the main directions."""
        squares, axes = np.linalg.eigh(self._products - self._places @ self._places.T)
        off_plane = (axes * np.sqrt(squares.clip(0)))[:, -_MAIN_DIRECTIONS:]
        return np.hstack([self._places, off_plane])

    def outlines_over(self, places: Floats) -> Floats:
        """The same for the sheet's point over each place."""
        return np.hstack([places, self._blend(places) @ self.outlines[:, 2:]])

    @np.errstate(all="ignore")
    def places(self, path: Floats) -> Floats:
        """Where each row of weights is drawn."""
        places = np.zeros((len(path), 2))
        for part, moves in _moves([path], self.origin):
            places += moves @ self.directions[:, part].T
        return places

    def weights(self, places: Floats, spare: Floats | None = None) -> Floats:
        """The point of the sheet over each place, as a row, with any buffers after it. It writes
        over an earlier answer that is `spare`, if that is as large, since fresh memory is slow."""
        blend, size, dtype = self._blend(places), len(self.origin), self.origin.dtype
        within_plane = (places - blend @ self._places).astype(dtype)
        # Numbers that are too small for float32 would slow the products a hundredfold.
        blend = np.where(blend > 1e-20, blend, 0).astype(dtype)
        if spare is None or len(spare) < len(places):
            spare = np.empty((len(places), size + self._buffers.shape[1]), dtype)
        points = spare[: len(places)]
        points[:, size:] = blend @ self._buffers
        shares = np.hsplit(blend, self._ends[:-1])
        for part in _parts(size):
            weights = within_plane @ self.directions[:, part]
            for share, path in zip(shares, self._paths, strict=True):
                weights += share @ path[:, part]
            points[:, part] = weights
        return points

    def ground(self, values: Callable[[Floats], Floats]) -> Iterator[Floats]:
        """The loss on the grid, a row at a time from the bottom. `values` is the loss's own."""
        batches = min(len(self.across), 1 + len(self.across) * len(self.origin) // _BATCH_NUMBERS)
        for up in self.up:
            row = np.column_stack([self.across, np.full(len(self.across), up)])
            parts = np.array_split(row, batches)
            yield np.concatenate([values(self.weights(part).T) for part in parts])

    def _blend(self, places: Floats) -> Floats:
        """For each place, the share that each of the paths' points has in it."""
        on_floor, distances = self._floor(places)
        between = np.zeros_like(on_floor)
        between[:, self._corners] = self._triangles.shares(places / np.ptp(self.across))
        nearness = 1 / (1 + (distances[:, None] / _FLOOR) ** 2)
        return np.asarray(nearness * on_floor + (1 - nearness) * between)

    def _floor(self, places: Floats) -> tuple[Floats, Floats]:
        """The shares of the nearest paths, by Shepard's interpolation between line segments, and
        how many cells away those are."""
        tails, heads = self._tails, self._tails + 1
        segments = (self._places[heads] - self._places[tails]) / self.cell
        lengths = np.linalg.norm(segments, axis=1) + _NEGLIGIBLE
        from_tails = (places[:, None] - self._places[tails]) / self.cell
        along = np.clip(np.sum(from_tails * segments, axis=2) / lengths**2, 0, 1)
        distances = np.linalg.norm(from_tails - along[..., None] * segments, axis=2) + _NEGLIGIBLE

        # By length, so that a path does not pull harder where its points crowd.
        pulls = np.minimum(lengths, distances) * distances**-_FALL_OFF
        pulls /= pulls.sum(axis=1, keepdims=True)
        blend = np.zeros((len(places), len(self._places)))
        blend[:, tails] += pulls * (1 - along)
        blend[:, heads] += pulls * along
        return blend, distances.min(axis=1)


@np.errstate(all="ignore")
def _rows_within_reach(paths: Sequence[Floats], losses: Sequence[Floats]) -> list[int]:
    """A path that flew far off would shrink the others to a dot, so only its beginning is shown."""
    distances = [np.array([np.linalg.norm(row - path[0]) for row in path]) for path in paths]
    losses = [np.nan_to_num(own, nan=np.inf) for own in losses]
    lowest = min(own.min() for own in losses)
    # Adam and Muon may go many times as far as plain descent does, to a loss that is about as low.
    have_learnt = [own.min() <= (own[0] + lowest) / 2 for own in losses]
    to_lowest = [distance[own.argmin()] for distance, own in zip(distances, losses, strict=True)]
    farthest = max(compress(to_lowest, have_learnt), default=0)
    unit = min(math.sqrt(np.finfo(paths[0].dtype).max) * _ROOM_TO_SQUARE, farthest or np.inf)
    counts = []
    for distance in distances:
        if (distance <= _FAR_OFF * unit).all():
            counts.append(len(distance))
        else:
            counts.append(int(np.logical_and.accumulate(distance <= _CUT_AT * unit).sum()))
    return counts


def _parts(size: int) -> list[slice]:
    return [slice(first, min(first + _PART, size)) for first in range(0, size, _PART)]


def _moves(paths: Sequence[Floats], origin: Floats) -> Iterator[tuple[slice, Floats]]:
    """A few coordinates at a time: which, and a row for each point's move from the origin."""
    for part in _parts(len(origin)):
        moves = np.vstack([path[:, part] for path in paths])
        moves -= origin[part]
        yield part, moves


def _plane(paths: Sequence[Floats]) -> Floats:
    """Two orthonormal columns, for paths in their principal directions. They span the first two,
    unless one path would end on top of another there: then the best of some tilts of those."""
    points = np.vstack(paths)
    count = points.shape[1]
    from_ends = [path[-1] - other for path, other in permutations(paths, 2)]
    gaps = np.vstack([np.empty((0, count)), *from_ends])
    wanted = np.minimum(np.linalg.norm(gaps, axis=1), _APART * np.abs(points).max())

    def merit(plane: Floats) -> float:
        shown = np.linalg.norm(gaps @ plane, axis=1)
        hidden = shown < wanted
        apart = np.min(shown[hidden] / wanted[hidden], initial=1)
        return float(apart * np.sum((points @ plane) ** 2))

    random = np.random.default_rng(0)
    tilts = [size * random.standard_normal((count - 2, 2)) for size in np.linspace(0, 0.7, _TILTS)]
    best = max((np.linalg.qr(np.vstack([np.eye(2), tilt])).Q for tilt in tilts), key=merit)
    towards_end = np.where(points[-1] @ best < 0, -1, 1)
    return np.asarray(best * towards_end)


def _view_around(places: Floats, aspect: float) -> Floats:
    low, high = places.min(axis=0), places.max(axis=0)
    width, height = high - low
    half_height = 0.6 * max(height, width / aspect) or 1
    reach = np.array([aspect * half_height, half_height])
    return np.column_stack([(low + high) / 2 - reach, (low + high) / 2 + reach])
