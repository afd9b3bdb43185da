"""Where a run that hardly moves has come to rest: a minimum, a saddle, a flat, or not yet."""

from typing import NamedTuple

import numpy as np

from ravine.engine.curvature import size, spectra
from ravine.objectives.objective import Floats, Mask, Objective

_NEAR, _FAR = 1e-5, 1e-2
# A direction is flat when its curvature is below this share of the largest.
_FLAT_SHARE = 1e-4
_UNDERFLOW = 1e-200


class Rest(NamedTuple):
    """One entry for each run. The others mean something only where the first holds."""

    stationary: Mask
    passing: Mask
    saddle: Mask
    flat: Mask


def examine(
    objective: Objective,
    start: Floats,
    x: Floats,
    drifting: Mask,
    tolerance: Floats,
    stable_below: Floats,
) -> Rest:
    """`stable_below` is the largest curvature at which each run's step is stable, and
    `drifting` tells which runs would move even with no gradient.

    A small gradient proves nothing on a plateau. A run has arrived only when Newton's estimate
    of the distance left, gradient ÷ curvature, is within the tolerance in every direction.
    """
    rest = Rest(*np.zeros((4, len(tolerance)), dtype=bool))
    g = objective.gradients(x)
    # A cheap first test: near a stationary point, a tiny move changes the gradient entirely.
    nudge = 2 * len(x) * tolerance * (g / np.maximum(size(g), 1e-300))
    runs = np.flatnonzero(2 * size(objective.gradients(x - nudge) - g) >= size(g))
    if not runs.size:
        return rest
    x, g, tolerance = x.take(runs, 1), g.take(runs, 1), tolerance[runs]

    # Neighbouring cells of a sweep mostly rest in one place, which is examined once.
    boxes = np.round(x / max(tolerance.min(), 1e-300))
    is_first = np.append(True, (boxes[:, 1:] != boxes[:, :-1]).any(axis=0))
    _, firsts, same = np.unique(boxes[:, is_first], return_index=True, return_inverse=True, axis=1)
    place, places = same[np.cumsum(is_first) - 1], x[:, is_first][:, firsts]
    curvatures, directions = spectra(objective, places)
    top = np.abs(curvatures).max(axis=1)

    slopes = np.einsum("ndk,dn->kn", directions.take(place, 0), g)
    stiffness = (np.abs(curvatures) + 1e-10 * top[:, None]).T.take(place, 1)
    # A run that is only passing by: its error along the steepest direction grows with each step.
    unstable = stable_below[runs] * (1 + 1e-6) < curvatures.take(place, 0).T
    rest.passing[runs] = (unstable & (slopes != 0)).any(axis=0) | (unstable[-1] & drifting[runs])
    rest.stationary[runs] = (np.abs(slopes) <= stiffness * tolerance).all(axis=0)

    saddle = _slopes_away(objective, places, directions, top)
    if saddle.any():
        saddle[saddle] = ~is_bowl(
            objective, places[:, saddle], curvatures[saddle], directions[saddle]
        )
    saddle |= curvatures[:, 0] < -1e-3 * top
    if (singular := (curvatures[:, 0] <= _FLAT_SHARE * top) & ~saddle).any():
        at = places[:, singular], curvatures[singular], directions[singular]
        saddle[singular] = _valley_leads_down(objective, *at)
    if (flat := top < _UNDERFLOW).any():
        flat[flat] = ~_is_floor(objective, start, places[:, flat])
    rest.saddle[runs], rest.flat[runs] = saddle[place], flat[place]
    return rest


def _rays(x: Floats, directions: Floats) -> Floats:
    """Shape (d, rays, n): along and between the three flattest directions, both ways."""
    flattest = directions[:, :, :3]
    count = flattest.shape[2]
    mixes = np.hstack([np.eye(count), 1 - 2 * np.eye(count), np.ones((count, 1))])
    rays: Floats = (flattest @ np.hstack([mixes, -mixes])).transpose(1, 2, 0)
    return rays * np.maximum(1, 1e-3 * size(x))


def _gradients(objective: Objective, points: Floats) -> Floats:
    return objective.gradients(points.reshape(len(points), -1)).reshape(points.shape)


def _slopes_away(objective: Objective, x: Floats, directions: Floats, top: Floats) -> Mask:
    """Finds saddles that the Hessian misses, as in x³, x² − y⁴ and xyz."""
    rays = _rays(x, directions)
    near, far = (
        (_gradients(objective, x[:, None] + radius * rays) * rays).sum(axis=0)
        for radius in (_NEAR, _FAR)
    )
    return np.asarray(((near < 0) & (far < -1e-10 * top)).any(axis=0))


def is_bowl(objective: Objective, x: Floats, curvatures: Floats, directions: Floats) -> Mask:
    """Whether the curvature is positive, and still is as far past the bottom as x lies before it.

    Such a minimum may be narrower than any probe. Beside the saddle of x³ the curvature fades.
    """
    slopes = np.einsum("ndk,dn->nk", directions, objective.gradients(x))
    move = np.einsum("ndk,nk->dn", directions, slopes / curvatures)
    beyond = spectra(objective, x - 2 * move)[0][:, 0]
    return np.asarray(
        (curvatures[:, 0] > _FLAT_SHARE * curvatures[:, -1]) & (beyond > 0.75 * curvatures[:, 0])
    )


def _valley_leads_down(
    objective: Objective, x: Floats, curvatures: Floats, directions: Floats
) -> Mask:
    """Finds saddles that every straight line misses, as in Peano's (y − x²)(y − 2x²).

    Probes slide down the stiff directions to the valley's floor, and so does x, to compare with.
    """
    top = curvatures[:, -1]
    give = np.where(curvatures > _FLAT_SHARE * top[:, None], 1 / curvatures, 0)
    points = np.concatenate([x[:, None], x[:, None] + _FAR * _rays(x, directions)], axis=1)
    for _ in range(3):
        slopes = np.einsum("ndk,drn->nkr", directions, _gradients(objective, points))
        points = points - np.einsum("ndk,nk,nkr->drn", directions, give, slopes)
    losses = objective.values(points.reshape(len(x), -1)).reshape(points.shape[1:])
    rounding = 1e-14 * np.abs(losses[0]) + 1e-14 * top * np.maximum(1, size(x)) ** 2
    nearby = size(points - x[:, None]) < 10 * _FAR * np.maximum(1, 1e-3 * size(x))
    return np.asarray(((losses < losses[0] - rounding) & nearby).any(axis=0))


def _is_floor(objective: Objective, start: Floats, x: Floats) -> Mask:
    """Tells a floor, as of max(x, 0), from a slope that has only underflowed, as of e⁻ˣ.

    Bisection finds the edge of the flat on the way back to the start. A floor has a wall there.
    """
    inside, outside = x, np.broadcast_to(start[:, None], x.shape)
    for _ in range(60):
        middle = (inside + outside) / 2
        is_flat = size(objective.gradients(middle)) == 0
        inside, outside = np.where(is_flat, middle, inside), np.where(is_flat, outside, middle)
    wall = size(objective.gradients(outside + (outside - inside)))
    lower = objective.values(x) < objective.values(start[:, None])
    return np.asarray((wall > _UNDERFLOW) & (size(objective.gradients(x)) == 0) & lower)
