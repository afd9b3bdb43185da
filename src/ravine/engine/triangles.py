"""Delaunay's triangles between points of a plane. SciPy has them, but the site has no SciPy."""

import numpy as np
from numpy.typing import NDArray

from ravine.objectives.objective import Floats

_RING_COUNT, _RING_RADIUS, _ENCLOSING_RADIUS = 24, 30, 300
_JITTER = 1e-5


class Triangles:
    """Points and places lie within about 1 of the origin.

    A far ring of made-up corners surrounds the points. So a place beyond them is in a triangle too,
    whose real corners are on the near side of their outline.
    """

    def __init__(self, points: Floats) -> None:
        made_up = [_ring(3, _ENCLOSING_RADIUS), _ring(_RING_COUNT, _RING_RADIUS)]
        corners = np.vstack([*made_up, points])
        # Four points on a circle would have two triangulations.
        corners += np.random.default_rng(0).normal(0, _JITTER, corners.shape)
        self._count = len(points)
        self._corners, self._heights = _with_ones(corners), np.sum(corners**2, axis=1)

        # Bowyer and Watson: each point breaks the triangles whose circles hold it, and is joined
        # to the edges of the hole.
        self._triangles = np.array([[0, 1, 2]])
        self._planes = self._planes_of(self._triangles)
        for new in range(3, len(corners)):
            is_broken = self._planes @ self._corners[new] > self._heights[new]
            rim: set[tuple[int, int]] = set()
            for a, b, c in self._triangles[is_broken].tolist():
                rim ^= {(a, b), (a, c), (b, c)}
            added = np.array([(a, b, new) for a, b in sorted(rim)])
            self._triangles = np.vstack([self._triangles[~is_broken], added])
            self._planes = np.vstack([self._planes[~is_broken], self._planes_of(added)])

    def _planes_of(self, triangles: NDArray[np.intp]) -> Floats:
        """Through the corners, lifted to the bowl x² + y². Such a plane is above the bowl inside
        the triangle's circle, and above all the other planes inside the triangle."""
        heights = self._heights[triangles, None]
        return np.asarray(np.linalg.solve(self._corners[triangles], heights)[..., 0])

    def shares(self, places: Floats) -> Floats:
        """For each place, the share of each point in it. Between the points, their mean by these
        shares is the place."""
        places = _with_ones(places)
        triangles = self._triangles[np.argmax(places @ self._planes.T, axis=1)]
        of_corners = np.linalg.solve(self._corners[triangles].mT, places[..., None])[..., 0]
        shares = np.zeros((len(places), len(self._corners)))
        np.put_along_axis(shares, triangles, of_corners, axis=1)
        real = shares[:, -self._count :]
        return np.asarray(real / real.sum(axis=1, keepdims=True))


def _ring(count: int, radius: float) -> Floats:
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles)])


def _with_ones(points: Floats) -> Floats:
    return np.column_stack([points, np.ones(len(points))])
