"""Where a run that hardly moves has come to rest: a minimum, a saddle, a flat, or not yet."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ravine.engine.conjugate import Hessian, Status
from ravine.engine.curvature import max_abs, spectra
from ravine.objectives.objective import Floats, Mask, Objective

# How far from a place the loss is probed.
_NEAREST, _NEAR, _FAR = 1e-12, 1e-5, 1e-2
# A direction is flat when its curvature is below this share of the largest.
_FLAT_SHARE = 1e-4
_UNDERFLOW = 1e-200
_MOST_PROBED = 50
_PLATEAU_PROBES = np.append(np.linspace(0.05, 2, 40), [4, 16, 64])
"""Distances, in units of the place's own from the origin."""


class Rest(NamedTuple):
    """One entry for each run. The other fields count only where `stationary` is true."""

    stationary: Mask
    passing: Mask
    """Its step is unstable here, so it will not stay."""
    saddle: Mask
    flat: Mask
    unproven: Mask
    """In too many dimensions to rule out a way down."""


class Places(NamedTuple):
    """n points, and how the loss curves at each."""

    x: Floats
    """Shape (d, n)."""
    curvatures: Floats
    """Shape (n, k), ascending. In high dimensions, k is less than d."""
    directions: Floats
    """Shape (n, d, k)."""

    @property
    def steepest(self) -> Floats:
        return np.asarray(np.abs(self.curvatures).max(axis=1))

    @property
    def has_every_direction(self) -> bool:
        return bool(self.curvatures.shape[1] == len(self.x))

    def only(self, chosen: Mask) -> "Places":
        return Places(self.x[:, chosen], self.curvatures[chosen], self.directions[chosen])


class _Ground(NamedTuple):
    """One entry for each place. Where none holds, the place is a minimum."""

    sloping: Mask
    saddle: Mask
    flat: Mask
    unproven: Mask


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
    rest = Rest(*np.zeros((5, len(tolerance)), dtype=bool))
    g = objective.gradients(x)
    # A cheap first test: near a stationary point, a tiny move changes the gradient entirely.
    nudge = 2 * len(x) * tolerance * (g / np.maximum(max_abs(g), 1e-300))
    runs = np.flatnonzero(2 * max_abs(objective.gradients(x - nudge) - g) >= max_abs(g))
    if not runs.size:
        return rest
    x, g, tolerance = x.take(runs, 1), g.take(runs, 1), tolerance[runs]

    # Neighbouring cells of a sweep mostly rest in one place, which is examined once.
    points, place_of_run = _distinct_points(x, tolerance.min())
    places = Places(points, *spectra(objective, points))

    # These have a row for each direction of curvature, the steepest last, and a column a run.
    slopes = np.einsum("ndk,dn->kn", places.directions.take(place_of_run, 0), g)
    rounding = 1e-10 * _scales(places, places.directions)
    stiffness = (np.abs(places.curvatures) + rounding).T.take(place_of_run, 1)
    unstable = stable_below[runs] * (1 + 1e-6) < places.curvatures.take(place_of_run, 0).T

    stationary = (np.abs(slopes) <= stiffness * tolerance).all(axis=0)
    # Any error along an unstable direction grows with each step.
    passing = (unstable & (slopes != 0)).any(axis=0) | (unstable[-1] & drifting[runs])

    ground = _classify(objective, start, places)
    if not places.has_every_direction:
        seems_minimum = stationary & ~(ground.saddle | ground.flat)[place_of_run]
        for k in np.unique(place_of_run[seems_minimum]):
            found = _in_every_direction(objective, points[:, k], tolerance[place_of_run == k].max())
            ground.sloping[k] = found == "sloping"
            ground.saddle[k] = found == "saddle"
            ground.unproven[k] = found == "unproven"

    rest.stationary[runs] = stationary & ~ground.sloping[place_of_run]
    rest.passing[runs] = passing
    rest.saddle[runs] = ground.saddle[place_of_run]
    rest.flat[runs] = ground.flat[place_of_run]
    rest.unproven[runs] = ground.unproven[place_of_run]
    return rest


def _distinct_points(x: Floats, spacing: float) -> tuple[Floats, NDArray[np.intp]]:
    """One column of x from each box of this size, and for each column, the index of its box's."""
    boxes = np.round(x / max(spacing, 1e-300))
    _, firsts, box_of = np.unique(boxes, return_index=True, return_inverse=True, axis=1)
    return x[:, firsts], box_of


def _classify(objective: Objective, start: Floats, places: Places) -> _Ground:
    """From the curvatures, and from probes along the directions in which they say too little."""
    lowest, steepest = places.curvatures[:, 0], places.steepest

    saddle = _slopes_away(objective, places)
    if saddle.any():
        doubtful = places.only(saddle)
        saddle[saddle] = ~is_bowl(objective, doubtful) | _falls_at_once(objective, doubtful)
    saddle |= objective.is_indefinite
    if places.has_every_direction:
        saddle |= lowest < -1e-3 * steepest

    sloping = np.zeros_like(saddle)
    in_valley = (lowest <= _FLAT_SHARE * steepest) & ~saddle
    if in_valley.any():
        leads_down, by_slope = _valley_leads_down(objective, places.only(in_valley))
        saddle[in_valley], sloping[in_valley] = leads_down, by_slope

    flat = steepest < _UNDERFLOW
    if flat.any():
        flat[flat] = ~_is_floor(objective, start, places.x[:, flat])
    partly_flat = (np.abs(places.curvatures) < _UNDERFLOW).any(axis=1) & (steepest >= _UNDERFLOW)
    if partly_flat.any():
        flat[partly_flat] = _is_plateau(objective, places.only(partly_flat))
    return _Ground(sloping, saddle, flat, unproven=np.zeros_like(saddle))


def _in_every_direction(
    objective: Objective, x: Floats, tolerance: float
) -> Literal["minimum", "sloping", "saddle", "unproven"]:
    """In high dimensions, `spectra` sees only a few directions, which does not prove a minimum."""
    hessian = Hessian(objective, x)
    # Just beside the floor of a curved valley, the loss bends down a little, but leads nowhere.
    for slack in (1e-9, 1e-5):
        flattest, status = hessian.flattest(slack)
        if status is Status.UNDECIDED:
            break
        rays = np.column_stack([flattest, -flattest]) / np.linalg.norm(flattest)
        rounding = 1e-13 * max(1, np.abs(x).max()) * (hessian.scales @ rays**2)
        if _falls_along(objective, x[:, None], rays[..., None], rounding[:, None])[0]:
            return "saddle"
        if status is Status.SOLVED:
            g = objective.gradients(x[:, None])[:, 0]
            newton_move, status = hessian.solve(g, slack, accuracy=1e-5)
            if np.abs(newton_move).max() > 10 * tolerance:
                return "sloping"
            return "minimum" if status is Status.SOLVED else "unproven"
    return "unproven"


def _scales(places: Places, vectors: Floats) -> Floats:
    """Shape (n, k): how stiff the coordinates are that each of `vectors` (n, d, k) moves.

    Errors along it are a share of this. A stiff coordinate that it leaves alone adds none.
    """
    coordinates = places.directions**2 @ np.abs(places.curvatures)[..., None]
    scales: Floats = (coordinates.swapaxes(1, 2) @ vectors**2)[:, 0]
    return scales


def _rays(places: Places) -> Floats:
    """Shape (d, rays, n): along the flat directions and between the three flattest, both ways."""
    is_flat = places.curvatures <= _FLAT_SHARE * places.curvatures[:, -1:]
    flattest = places.directions[:, :, : np.clip(is_flat.sum(axis=1).max(), 3, _MOST_PROBED)]
    count = flattest.shape[2]
    # A column of `mixtures` says how much of each of those directions goes into one ray.
    diagonals = np.hstack([1 - 2 * np.eye(count, min(count, 3)), np.ones((count, 1))])
    diagonals[3:] = 0
    slanted = np.zeros((count, 4))  # At a kink, the way down may be a narrow wedge.
    slanted[:2] = np.array([[1, 1, 0.5, 0.5], [0.5, -0.5, 1, -1]])[:count]
    one_way = np.hstack([np.eye(count), diagonals, slanted])
    mixtures = np.unique(np.hstack([one_way, -one_way]), axis=1)
    rays: Floats = (flattest @ mixtures).transpose(1, 2, 0)
    return rays * np.maximum(1, 1e-3 * max_abs(places.x))


def _gradients(objective: Objective, points: Floats) -> Floats:
    return objective.gradients(points.reshape(len(points), -1)).reshape(points.shape)


def _slopes_away(objective: Objective, places: Places) -> Mask:
    """Finds saddles that the Hessian misses, as in x³, x² − y⁴ and xyz."""
    rays = _rays(places)
    units = (rays / np.linalg.norm(rays, axis=0)).transpose(2, 0, 1)
    rounding = 1e-10 * _scales(places, units).T
    return _falls_along(objective, places.x, rays, rounding)


def _falls_along(objective: Objective, x: Floats, rays: Floats, rounding: Floats) -> Mask:
    """Whether the slope along one of the rays is downhill, both near x and farther out."""
    near = (_gradients(objective, x[:, None] + _NEAR * rays) * rays).sum(axis=0)
    far = (_gradients(objective, x[:, None] + _FAR * rays) * rays).sum(axis=0)
    return np.asarray(((near < 0) & (far < -rounding)).any(axis=0))


def _falls_at_once(objective: Objective, places: Places) -> Mask:
    """On a kink the curvature means nothing. There the gradient is 0, and downhill right beside."""
    rays = _rays(places)
    slopes = (_gradients(objective, places.x[:, None] + _NEAREST * rays) * rays).sum(axis=0)
    return np.asarray((max_abs(objective.gradients(places.x)) == 0) & (slopes < 0).any(axis=0))


def is_bowl(objective: Objective, places: Places) -> Mask:
    """Whether the curvature is positive, and still is as far past the bottom as x lies before it.

    Such a minimum may be narrower than any probe. Beside the saddle of x³ the curvature fades.
    """
    x, curvatures, directions = places
    slopes = np.einsum("ndk,dn->nk", directions, objective.gradients(x))
    newton_move = np.einsum("ndk,nk->dn", directions, slopes / curvatures)
    beyond, _ = spectra(objective, x - 2 * newton_move)
    lowest, highest = curvatures[:, 0], curvatures[:, -1]
    return np.asarray((lowest > _FLAT_SHARE * highest) & (beyond[:, 0] > 0.75 * lowest))


def _valley_leads_down(objective: Objective, places: Places) -> tuple[Mask, Mask]:
    """Whether the valley's floor leads down, and whether by a plain slope that steep walls hid.

    This finds saddles that every straight line misses, as in Peano's (y − x²)(y − 2x²). Probes
    slide down the stiff directions to the valley's floor, and so does x, to compare with.
    """
    x, curvatures, directions = places
    is_stiff = curvatures > _FLAT_SHARE * curvatures[:, -1:]
    # Newton's method, in the stiff directions alone.
    to_components = directions.swapaxes(1, 2)
    to_move = directions * np.where(is_stiff, 1 / curvatures, 0)[:, None]
    rays = _rays(places)

    def slide_down(offsets: Floats) -> tuple[Floats, Floats]:
        """The points on the floor below x + offsets, and their losses."""
        points = x[:, None] + offsets
        for _ in range(3):
            slopes = _gradients(objective, points).transpose(2, 0, 1)
            points = points - (to_move @ (to_components @ slopes)).transpose(1, 2, 0)
        return points, objective.values(points.reshape(len(x), -1)).reshape(points.shape[1:])

    centre, loss = slide_down(np.zeros_like(x[:, None]))
    probes, losses = slide_down(_FAR * rays)
    g = _gradients(objective, centre)
    nearby = max_abs(probes - x[:, None]) < 10 * _FAR * np.maximum(1, 1e-3 * max_abs(x))
    drops = np.where(nearby, loss - losses, 0)
    # A run may rest as far from the bottom as its tolerance.
    lower = drops > 1e-14 * np.abs(loss) + 1e-6 * np.abs(g).sum(axis=0)
    if lower.any():
        # Over steps this short the loss is straight, so what bends it is rounding.
        beside = [slide_down((_FAR + 1e-9 * k) * rays)[1] for k in range(6)]
        bends = np.nan_to_num(np.abs(np.diff(beside, 2, axis=0)))
        lower &= drops > 30 * bends.max(axis=(0, 1))
    by_slope = -(g * (probes - centre)).sum(axis=0) > drops / 2
    return np.asarray(lower.any(axis=0)), np.asarray((lower & by_slope).any(axis=0))


def _is_plateau(objective: Objective, places: Places) -> Mask:
    """Whether the loss, along the direction in which it does not curve at all, falls at last."""
    x, curvatures, directions = places
    level = directions[np.arange(len(curvatures)), :, np.abs(curvatures).argmin(axis=1)].T
    loss, reach = objective.values(x), np.maximum(1, max_abs(x))
    falls = np.zeros(len(loss), dtype=bool)
    for way in (level, -level):
        points = x[:, None] + _PLATEAU_PROBES[:, None] * (way * reach)[:, None]
        changes = objective.values(points.reshape(len(x), -1)).reshape(points.shape[1:]) - loss
        has_changed = np.abs(changes) > 1e-6 * (1 + np.abs(loss))
        first_change = changes[has_changed.argmax(axis=0), np.arange(len(loss))]
        falls |= has_changed.any(axis=0) & (first_change < 0)
    return falls


def _is_floor(objective: Objective, start: Floats, x: Floats) -> Mask:
    """Tells a floor, as of max(x, 0), from a slope that has only underflowed, as of e⁻ˣ.

    Bisection finds the edge of the flat on the way back to the start. A floor has a wall there.
    """
    inside, outside = x, np.broadcast_to(start[:, None], x.shape)
    for _ in range(60):
        middle = (inside + outside) / 2
        is_flat = max_abs(objective.gradients(middle)) == 0
        inside, outside = np.where(is_flat, middle, inside), np.where(is_flat, outside, middle)
    wall = max_abs(objective.gradients(outside + (outside - inside)))
    lower = objective.values(x) < objective.values(start[:, None])
    return np.asarray((wall > _UNDERFLOW) & (max_abs(objective.gradients(x)) == 0) & lower)
