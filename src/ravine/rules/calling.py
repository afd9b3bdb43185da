"""Call a rule's function for one update, as a plain loop would."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ravine.program.symbols import Value
from ravine.rules.state import RuleError, State, Zeros, call_with, make_vectors_plain

Gradient = Callable[[Value], Value]
UpdateFunction = Callable[[Value, Gradient, State], Value]
"""A rule's function with its settings filled in."""
MOST_CALLS = 10_000
"""Of `gradient` and `loss` together, in one update. It ends a search that would never end."""
_FLOAT = np.dtype(float)


class Oracle(NamedTuple):
    """What one update may ask of the loss. Each takes points as columns."""

    gradients: Callable[[Value], Value]
    values: Callable[[Value], Value]


class Update(NamedTuple):
    lookahead: Value
    """Where the gradient was taken. If the rule took several, this and the next are of its last.
    If it took none, they are x and NaN."""
    gradient: Value
    x: Value
    state: Any
    gradient_calls: int = 1
    """This and the next count what a single run's rule asked for."""
    loss_calls: int = 0


class Calls:
    """The `gradient` and `loss` that a rule is handed in one update, for one run after another."""

    def __init__(self, name: str, oracle: Oracle, x: Value, at_x: Value = None) -> None:
        self._name, self._oracle, self._shape = name, oracle, x.shape[:1]
        self._positions, self._known = x.T, None if at_x is None else at_x.T
        self.lookaheads, self.gradients = x.T.copy(), np.full(x.T.shape, np.nan)
        """A row for each run."""
        self.begin(0)

    def begin(self, run: int) -> None:
        self._run = run
        self.gradient_count = self.loss_count = 0
        self._last_answer: Value = None
        self.error: Exception | None = None
        """What a call raised. The rule may not hide it, and is not blamed for the loss's errors."""

    def gradient(self, at: Value = None) -> Value:
        run = self._run
        try:
            at = self._position(at, "gradient")
            if self._known is not None and at.tobytes() == self._positions[run].tobytes():
                g = self._known[run].copy()
            else:
                g = self._oracle.gradients(at[:, None]).flatten()
        except Exception as error:
            self.error = error
            raise
        # After a gradient that failed, keep the place where it did, and not the NaN that followed.
        if not self.gradient_count or np.isfinite(at).all():
            self.lookaheads[run], self.gradients[run] = at, g
        self.gradient_count += 1
        self._last_answer = g
        return g

    def loss(self, at: Value = None) -> float:
        try:
            value = float(self._oracle.values(self._position(at, "loss")[:, None])[0])
        except Exception as error:
            self.error = error
            raise
        self.loss_count += 1
        self._last_answer = value
        return value

    def _position(self, at: Value, wanted: str) -> Value:
        """Where the rule asks, once that is found to be in order."""
        if self.gradient_count + self.loss_count >= MOST_CALLS:
            raise self._endless_search()
        if type(at) is np.ndarray and at.shape == self._shape and at.dtype is _FLOAT:
            return at
        if at is None:
            raise RuleError(
                f"{self._name} must say where it wants the {wanted}, as in {wanted}(x)."
            )
        return _as_position(at, self._shape, f"{self._name} asks for a {wanted} at")

    def _endless_search(self) -> Exception:
        if not np.isfinite(self._last_answer).all():
            return _NoNumberError()
        return RuleError(
            f"{self._name} calls loss and gradient more than {MOST_CALLS:,} times in one update. "
            "Does one of its loops never end?"
        )


class _NoNumberError(ArithmeticError):
    """A search went on and on where the loss has no value. That run is over, but not a sweep."""


def call_on_columns(
    name: str,
    function: Callable[..., Value],
    keywords: Sequence[dict[str, Any]],
    x: Value,
    oracle: Oracle,
    attributes: Sequence[dict[str, Value]],
    at_x: Value = None,
    *,
    takes_loss: bool = False,
    must_ask: bool = False,
) -> Update:
    """Each column of x is a run, with its own keywords and state. The state is changed in place.

    The rule is handed only copies, so that it may work in place. `at_x` is as in `Rule.advance`.
    """
    shape, rows = x.shape[:1], x.T.copy()
    moved = np.full(rows.shape, np.nan)
    calls = Calls(name, oracle, x, at_x)

    def zeros(_: str) -> Value:
        return np.zeros(shape).view(Zeros)

    # The other runs are over, and math.sin(inf) would raise.
    for run in np.isfinite(x).all(axis=0).nonzero()[0].tolist():
        kept, given = attributes[run], keywords[run]
        calls.begin(run)
        if takes_loss:
            given["loss"] = calls.loss
        try:
            after = call_with(function, rows[run], calls.gradient, State(kept, zeros), given)
            if must_ask and not (calls.gradient_count or calls.error):
                raise RuleError(
                    f"{name} asks for no gradient in its first update. Call gradient(x)."
                )
        except (OverflowError, ZeroDivisionError, _NoNumberError):
            # Python's floats raise where NumPy's give no number. It ends this run, and not a sweep.
            after = moved[run]
        if calls.error and not isinstance(calls.error, _NoNumberError):
            raise calls.error
        if type(after) is not np.ndarray or after.shape != shape or after.dtype is not _FLOAT:
            after = _as_position(after, shape, f"{name} returns")
        moved[run] = after
        make_vectors_plain(kept)
    next_x = moved.T.copy()
    state, counts = [next_x - x, attributes], (calls.gradient_count, calls.loss_count)
    return Update(calls.lookaheads.T, calls.gradients.T, next_x, state, *counts)


def _as_position(value: Value, shape: tuple[int], doing: str) -> Value:
    """As a plain array. `doing` begins the sentence that refuses what is no position."""
    if isinstance(value, Zeros) and value.shape == shape and value.dtype is _FLOAT:
        return np.asarray(value)
    if value is None or isinstance(value, tuple):
        got = "None" if value is None else "a tuple"
        raise RuleError(f"{doing} {got}, but a position has shape {shape}.")
    if np.shape(value) != shape and not (np.shape(value) == () and shape == (1,)):
        raise RuleError(f"{doing} shape {np.shape(value)}, but a position has shape {shape}.")
    if np.iscomplexobj(value):
        raise RuleError(f"{doing} complex numbers. Is there a root of a negative one?")
    return np.array(value, dtype=float, ndmin=1)
