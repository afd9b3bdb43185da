"""What a network's loss looks like along its runs: a plane to draw them on, and the curvature."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ravine import theory
from ravine.objectives.network import Network
from ravine.objectives.objective import Floats
from ravine.rules import Rule

_LANCZOS_STEPS, _RESIDUAL = 40, 0.01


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


def _moves(paths: Sequence[Floats]) -> Floats:
    moves = np.vstack(paths) - paths[0][0]
    return np.asarray(moves[(np.abs(moves) < 1e100).all(axis=1)])


class Plane(NamedTuple):
    origin: Floats
    directions: Floats
    """Shape (2, d), orthonormal."""
    share: float
    """Of the paths' squared distance from the origin, the part that lies within the plane."""
    view: Floats
    """Low and high along each direction, around the paths."""

    @classmethod
    def of(cls, paths: Sequence[Floats]) -> "Plane":
        """Of all planes through the paths' common start, the one with the largest share."""
        moves = _moves(paths)
        directions = np.linalg.svd(np.vstack([moves, 0 * moves[0]]), False)[2][:2]
        directions *= np.where(directions @ moves[-1] < 0, -1, 1)[:, None]
        return cls(paths[0][0], directions, 1, np.empty(0)).around(paths)

    def around(self, paths: Sequence[Floats]) -> "Plane":
        """The same plane, with the share and the view of these paths."""
        places = (moves := _moves(paths)) @ self.directions.T
        low, high = places.min(axis=0), places.max(axis=0)
        margin = 0.15 * np.maximum(high - low, (high - low).max() / 3 or 1)
        share = float(np.sum(places**2) / whole) if (whole := np.sum(moves**2)) else 1.0
        return self._replace(share=share, view=np.column_stack([low - margin, high + margin]))

    @np.errstate(all="ignore")
    def places(self, path: Floats) -> Floats:
        return (path - self.origin) @ self.directions.T

    def row(self, net: Network, up: float, columns: int) -> Floats:
        """The loss along one line across the view."""
        left, right = self.view[0]
        places = np.column_stack([np.linspace(left, right, columns), np.full(columns, up)])
        return net.values((self.origin + places @ self.directions).T)


@np.errstate(all="ignore")
def top_curvature(net: Network, weights: Floats) -> float:
    """The Hessian's largest eigenvalue, by Lanczos' method on exact products."""
    times_hessian = net.hessian_product(weights)
    vector = np.random.default_rng(0).standard_normal(len(weights))
    basis, projected = np.empty((_LANCZOS_STEPS, len(weights))), np.zeros((_LANCZOS_STEPS,) * 2)
    for k in range(_LANCZOS_STEPS):
        basis[k] = vector / np.linalg.norm(vector)
        if not np.isfinite(image := times_hessian(basis[k])).all():
            return np.nan
        projected[k, : k + 1] = basis[: k + 1] @ image
        vector = image - projected[k, : k + 1] @ basis[: k + 1]
        values, vectors = np.linalg.eigh(projected[: k + 1, : k + 1])
        length = np.linalg.norm(vector)
        exhausted = not length > 1e-9 * np.abs(values).max()
        if exhausted or (k > 4 and length * abs(vectors[k, -1]) < _RESIDUAL * values[-1]):
            break
    return float(values[-1])


def curvature_limit(rule: Rule, lr: float, momentum: float) -> float | None:
    """The curvature of the steepest parabola on which the method is stable, if theory has one."""
    if rule.adaptive or not lr:
        return None
    limit = float(theory.stability_bound(rule, np.array([momentum]))[0] / lr)
    return limit if np.isfinite(limit) else None
