"""Counts the steps of a path that pass the bottom of a valley."""

import numpy as np

from ravine.engine.curvature import size, spectra
from ravine.objectives.objective import Floats, Objective

_MAX_DIRECTIONS = 30


@np.errstate(all="ignore")
def overshoots(objective: Objective, positions: Floats, losses: Floats) -> int:
    """How many steps began downhill and ended uphill along a principal direction of curvature.

    A step that crosses a ravine can be downhill as a whole, since it also gains along the floor.
    The directions are those at the lowest point of the path, however the valley is turned.
    """
    x = positions.T
    lowest = np.argmin(np.nan_to_num(losses, nan=np.inf))
    moves = np.diff(x)
    directions = _principal_directions(objective, x[:, [lowest]], moves)
    along, slopes = directions.T @ moves, directions.T @ objective.gradients(x)
    heading = np.sign(along)
    turned = (heading * slopes[:, :-1] <= 0) & (heading * slopes[:, 1:] > 0)
    # Below this, a part of a move is rounding: of the directions, or of the position.
    turned &= np.abs(along) > np.fmax(1e-6 * size(moves), 1e-12 * size(x[:, 1:]))
    # A slope also turns where the valley bends. The move across must suffice to turn it.
    steps = np.flatnonzero(turned.any(axis=0))
    if not steps.size:
        return 0
    which = np.where(turned, np.abs(along), 0)[:, steps].argmax(axis=0)
    across, lengths = directions[:, which], along[which, steps]
    beyond = (across * objective.gradients(x[:, steps] + across * lengths)).sum(axis=0)
    return int(np.sum(np.sign(lengths) * beyond > 0))


def _principal_directions(objective: Objective, point: Floats, moves: Floats) -> Floats:
    """In many dimensions, those within the span of a sample of the moves, to keep the cost low."""
    moves = moves[:, np.isfinite(moves).all(axis=0) & moves.any(axis=0)]
    if len(point) <= _MAX_DIRECTIONS or not moves.size:
        directions: Floats = spectra(objective, point)[1][0]
        return directions
    sample = moves[:, :: -(-moves.shape[1] // _MAX_DIRECTIONS)]
    basis, lengths, _ = np.linalg.svd(sample / size(sample), full_matrices=False)
    basis = basis[:, lengths > 1e-9 * lengths[0]]
    h = 1e-6 * max(1, np.abs(point).max())
    ahead, behind = np.hsplit(objective.gradients(point + h * np.hstack([basis, -basis])), 2)
    return np.asarray(basis @ np.linalg.eigh(np.nan_to_num(basis.T @ (ahead - behind)))[1])
