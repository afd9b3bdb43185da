"""Any rule near a minimum: the matrix of one update on ½·a·x², and its stable steps."""

import numpy as np
from numpy.typing import NDArray

from ravine.program.symbols import Value
from ravine.rules import Rule

Floats = NDArray[np.float64]

# So small that squares vanish beside it, and beside any ε.
_NUDGE = 2.0**-300
_LATE_STEP = 1e9


@np.errstate(all="ignore")
def matrices(rule: Rule, lr: float, momentum: Value, curvature: float) -> Floats:
    """For each momentum, the matrix that multiplies x and the state. NaN if there is none."""
    momenta = np.ravel(momentum).astype(float)
    size = 1 + len(rule.at_rest(np.zeros((1, 1))))
    # Two mixtures test that it is linear. Their state is positive, as a sum of squares must be.
    mixtures = np.column_stack([np.linspace(1, 2, size), np.append(-3, np.ones(size - 1))])
    trials = np.column_stack([np.zeros(size), np.eye(size), mixtures])
    x, *state = np.tile(_NUDGE * trials, len(momenta))[:, None]
    values = rule.values(lr=lr, momentum=np.repeat(momenta, trials.shape[1]))
    values = [np.asarray(value, dtype=float) for value in values]
    _, _, x, state = rule.advance(x, state, _LATE_STEP, values, lambda at: curvature * at)
    after = np.reshape(np.broadcast_arrays(x, *state), (size, len(momenta), -1)).swapaxes(0, 1)
    change = (after - after[..., :1]) / _NUDGE
    matrix = change[..., 1:-2]
    error = np.abs(matrix @ trials - change).max(axis=(1, 2), keepdims=True)
    return np.where(error <= 1e-9 * np.abs(change).max(axis=(1, 2), keepdims=True), matrix, np.nan)


@np.errstate(all="ignore")
def bound(rule: Rule, momentum: Floats) -> Floats:
    """The largest stable lr × curvature, or infinity if none shows.

    Adam's is tiny, since its gradients fade at a minimum and leave it dividing by ε.
    """
    if not rule.trace:
        return np.full(momentum.shape, np.inf)
    momenta, places = np.unique(momentum, return_inverse=True)
    found, at_other_lr = (_alternating_bound(rule, lr, momenta) for lr in (2.0**-20, 2.0**-10))
    return np.where(np.isclose(found, at_other_lr, 1e-2, 0), found, np.inf)[places]


def _alternating_bound(rule: Rule, lr: float, momenta: Floats) -> Floats:
    """Where a root reaches −1. The matrix is affine in the curvature, and so is det(1 + matrix)."""
    flat, curved = (matrices(rule, lr, momenta, z / lr) for z in (0, 1))
    at_zero, at_one = (np.linalg.det(np.eye(flat.shape[1]) + m) for m in (flat, curved))
    edge = at_zero / (at_zero - at_one)
    inside = np.nan_to_num(flat + 0.99 * edge[:, None, None] * (curved - flat), nan=2)
    stable = np.abs(np.linalg.eigvals(inside)).max(axis=1) <= 1 + 1e-9
    # A state that never fades, as AdaGrad's sum, makes the step depend on the whole past.
    remembers = (np.diagonal(flat, axis1=1, axis2=2)[:, 1:] == 1).any(axis=1)
    return np.where((edge > 0) & stable & ~remembers, edge, np.inf)
