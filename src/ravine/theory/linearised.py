"""Any rule near a minimum: the matrix of one update on ½·a·x², and its stable steps.

The matrix is measured, by nudging x and each part of the state in turn and making one update.
"""

import numpy as np
from numpy.typing import NDArray

from ravine.program.symbols import Value
from ravine.rules import Rule
from ravine.rules.state import Zeros
from ravine.rules.traits import bowl

Floats = NDArray[np.float64]
NamedState = dict[str, Value]
"""Each part of a rule's state, with an entry for each run. A part that is left out is 0."""

# So small that squares vanish beside it, and beside any ε.
_NUDGE = 2.0**-300
# A step by which every warm-up and bias correction is over.
_LATE_STEP = 1e9


def _packed(rule: Rule, x: Floats, state: NamedState) -> list[Value]:
    """The state as `Rule.advance` takes it.

    A traced rule has an array for each name in its trace. Any other has the velocity, and then a
    dictionary of attributes for each run.
    """
    if rule.trace:
        return [np.zeros(x.shape) + state.get(name, 0) for name in rule.trace.state]
    velocity, attributes = rule.initial_state(x)
    for run, own in enumerate(attributes):
        for name, part in state.items():
            own[name] = part[run : run + 1].view(Zeros)
    return [velocity, attributes]


def _named(rule: Rule, packed: list[Value]) -> NamedState:
    """The reverse of `_packed`."""
    if rule.trace:
        return dict(zip(rule.trace.state, packed, strict=True))
    _, attributes = packed
    return {name: np.hstack([own[name] for own in attributes]) for name in attributes[0]}


def _late_update(
    rule: Rule, x: Floats, state: NamedState, settings: list[Value], curvature: float
) -> tuple[Value, NamedState]:
    """One update of several runs in one dimension. `x` has an entry for each."""
    positions = x[None]
    packed = _packed(rule, positions, state)
    with rule.on_trial():
        update = rule.advance(positions, packed, _LATE_STEP, settings, bowl(curvature))
    return update.x, _named(rule, update.state)


def _resting_state(rule: Rule, settings: list[Value]) -> dict[str, float]:
    """The state after a long time at the minimum. It is 0, except where it counts the steps."""
    _, once = _late_update(rule, np.zeros(1), {}, settings, curvature=1)
    _, twice = _late_update(rule, np.zeros(1), once, settings, curvature=1)
    resting = {}
    for name, part in once.items():
        counts_steps = np.all(twice[name] == 2 * part)
        resting[name] = _LATE_STEP * np.sum(part) if counts_steps else 0
    return resting


def _trial_nudges(size: int) -> Floats:
    """As columns: no nudge, a nudge of each variable alone, and two mixtures to test linearity.

    The mixtures' state is positive, as a sum of squares must be.
    """
    rising = np.linspace(1, 2, size)
    negative_x = np.append(-3, np.ones(size - 1))
    return np.column_stack([np.zeros(size), np.eye(size), rising, negative_x])


@np.errstate(all="ignore")
def matrices(rule: Rule, lr: float, momentum: Value, curvature: float) -> Floats:
    """For each momentum, the matrix that multiplies x and the state. NaN if there is none."""
    momenta = np.ravel(momentum).astype(float)
    settings = [
        np.asarray(value, dtype=float) for value in rule.setting_values(lr=lr, momentum=momenta)
    ]
    resting = _resting_state(rule, [value.flat[0] for value in settings])
    rest = np.array([0.0, *resting.values()])
    nudges = _trial_nudges(len(rest))

    # One run for each pair of a momentum and a nudge.
    x, *parts = np.tile(rest[:, None] + _NUDGE * nudges, len(momenta))
    state = dict(zip(resting, parts, strict=True))
    settings = [np.repeat(value, nudges.shape[1]) if value.ndim else value for value in settings]
    x, state = _late_update(rule, x, state, settings, curvature)
    variables = np.broadcast_arrays(x, *(state[name] for name in resting))

    # The axes are now the momentum, the variable and the nudge.
    after = np.reshape(variables, (len(rest), len(momenta), -1)).swapaxes(0, 1)
    change = (after - after[..., :1]) / _NUDGE
    matrix = change[..., 1 : 1 + len(rest)]
    error = np.abs(matrix @ nudges - change).max(axis=(1, 2), keepdims=True)
    is_linear = error <= 1e-9 * np.abs(change).max(axis=(1, 2), keepdims=True)
    return np.where(is_linear, matrix, np.nan)


@np.errstate(all="ignore")
def stability_bound(rule: Rule, momentum: Floats) -> Floats:
    """The largest stable lr × curvature, or infinity if none shows.

    Adam's is tiny, since its gradients fade at a minimum and leave it dividing by ε.
    """
    unknown = np.full(momentum.shape, np.inf)
    # Without a trace one dimension may not speak for several, but a tiny bound stays tiny.
    if not (rule.trace or (rule.adaptive and not rule.built_in)):
        return unknown
    momenta, places = np.unique(momentum, return_inverse=True)
    try:
        bound = _alternating_bound(rule, 2.0**-20, momenta)
        at_other_lr = _alternating_bound(rule, 2.0**-10, momenta)
    except Exception:  # A function may need the state that its first steps set up.
        if rule.trace:
            raise
        return unknown
    holds_at_any_lr = np.isclose(bound, at_other_lr, rtol=1e-2, atol=0)
    return np.where(holds_at_any_lr, bound, np.inf)[places]


def _alternating_bound(rule: Rule, lr: float, momenta: Floats) -> Floats:
    """The lr × curvature at which a root reaches −1, which is where det(1 + matrix) is 0.

    The matrix is affine in the curvature, and so is that determinant. Two values locate its zero.
    """
    flat = matrices(rule, lr, momenta, curvature=0.0)
    curved = matrices(rule, lr, momenta, curvature=1 / lr)
    identity = np.eye(flat.shape[1])
    at_zero, at_one = np.linalg.det(identity + flat), np.linalg.det(identity + curved)
    edge = at_zero / (at_zero - at_one)
    just_inside = np.nan_to_num(flat + 0.99 * edge[:, None, None] * (curved - flat), nan=2)
    stable = np.abs(np.linalg.eigvals(just_inside)).max(axis=1) <= 1 + 1e-9
    # A state that never fades, as AdaGrad's sum, makes the step depend on the whole past.
    state_decay = np.diagonal(flat, axis1=1, axis2=2)[:, 1:]
    never_fades = (state_decay == 1).any(axis=1)
    return np.where((edge > 0) & stable & ~never_fades, edge, np.inf)
