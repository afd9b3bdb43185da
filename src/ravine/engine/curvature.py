"""What a loss looks like near a point, and where its nearest minimum lies."""

from typing import NamedTuple

import numpy as np

from ravine.objectives.objective import Floats, Objective

_MAX_DENSE = 200
_KRYLOV_SIZE = 60
_NEWTON_STEPS = 200
_TRIAL_LENGTHS = 2.0 ** np.arange(1, -23, -1)


def spectra(objective: Objective, points: Floats) -> tuple[Floats, Floats]:
    """Curvatures (n, k), ascending, and their directions (n, d, k), at each column of `points`.

    k is d, except in high dimensions. Curvatures are NaN where the Hessian is not finite.
    """
    if len(points) <= _MAX_DENSE:
        return _eigen(objective.hessians(points))
    bases, projected = zip(*(_krylov(objective, x) for x in points.T), strict=True)
    curvatures, directions = _eigen(np.array(projected))
    return curvatures, np.array(bases) @ directions


def _eigen(hessians: Floats) -> tuple[Floats, Floats]:
    finite = np.asarray(np.isfinite(hessians).all(axis=(1, 2)))
    curvatures, directions = np.linalg.eigh(np.where(finite[:, None, None], hessians, 0))
    curvatures[~finite] = np.nan
    return curvatures, directions


def _krylov(objective: Objective, x: Floats) -> tuple[Floats, Floats]:
    """The Hessian within the span of the gradient, a random vector and their repeated images."""
    random = np.random.default_rng(0)
    h = 1e-7 * max(1, np.abs(x).max())
    basis, images = np.zeros((2, len(x), _KRYLOV_SIZE))
    seeds = [objective.gradients(x[:, None])[:, 0], random.standard_normal(len(x))]
    for k in range(_KRYLOV_SIZE):
        vector = seeds[k] if k < 2 else images[:, k - 2]
        size = np.linalg.norm(vector)
        vector = vector - basis @ (basis.T @ vector)
        if not np.linalg.norm(vector) > 1e-8 * size:
            vector = random.standard_normal(len(x))
        vector = vector - basis @ (basis.T @ vector)
        basis[:, k] = vector / np.linalg.norm(vector)
        ahead, behind = objective.gradients(x[:, None] + h * basis[:, [k]] * [1, -1]).T
        images[:, k] = (ahead - behind) / (2 * h)
    return basis, basis.T @ images


def top_curvature(objective: Objective, x: Floats) -> float | None:
    """The largest curvature in size. None at a kink or on a flat, where it sets no scale."""
    with np.errstate(all="ignore"):
        curvatures, directions = spectra(objective, x[:, None])
        steepest = np.argmax(np.abs(curvatures[0]))
        top, direction = abs(curvatures[0, steepest]), directions[0, :, steepest]
        h = 1e-5 * max(1, np.abs(x).max())
        ahead, behind = objective.gradients(x[:, None] + h * direction[:, None] * [1, -1]).T
        wider = abs((ahead - behind) @ direction) / (2 * h)
    return float(top) if top / 2 < wider < top * 2 else None


class Minimum(NamedTuple):
    position: Floats
    loss: float


def nearby_minimum(objective: Objective, start: Floats) -> Minimum | None:
    """Descend by Newton's method with a line search. None if the descent finds no bottom."""
    x = start[:, None]
    loss = first_loss = objective.values(x)[0]
    with np.errstate(all="ignore"):
        for _ in range(_NEWTON_STEPS):
            g = objective.gradients(x)
            (curvatures,), (directions,) = spectra(objective, x)
            reach = max(1, np.abs(x).max())
            # The floor keeps the step within reach along flat directions.
            floor = max(np.abs(g).max() / reach, 1e-300)
            move = -directions @ (directions.T @ g / np.fmax(np.abs(curvatures), floor)[:, None])
            trials = x + move * _TRIAL_LENGTHS
            losses = np.nan_to_num(objective.values(trials), nan=np.inf, neginf=-np.inf)
            best = int(np.argmin(losses))
            if not np.isfinite(loss) or reach > 1e12 * max(1, np.abs(start).max()):
                return None
            if loss - losses[best] <= 1e-15 * (first_loss - loss):
                return Minimum(x[:, 0], float(loss))
            x, loss = trials[:, [best]], losses[best]
    return None
