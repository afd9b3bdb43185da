"""The training loop on arrays. It serves every rule and loss; the kernels only make it faster."""

from abc import ABC, abstractmethod
from contextlib import suppress

import numpy as np

from ravine.engine.loop.rows import Rows, Steps
from ravine.engine.loop.schedules import SettingsByStep
from ravine.engine.problem import Problem
from ravine.objectives.objective import Floats, Mask
from ravine.program.symbols import Value
from ravine.rules import Rule
from ravine.rules.calling import Oracle, Update
from ravine.rules.tracing import VELOCITY

_VALUES_IN_A_PIECE = 2**14


class Descent(ABC):
    """A rule's way through a problem, which can be taken further a piece at a time."""

    def __init__(self, problem: Problem, rule: Rule, schedules: SettingsByStep) -> None:
        self.problem, self.rule, self.schedules = problem, rule, schedules
        self.step = 0
        """How many updates it has made."""
        self.piece_length = max(1, _VALUES_IN_A_PIECE // problem.dimension)
        """How many steps it is best asked for at once."""

    @abstractmethod
    def rows(self, steps: Steps) -> Rows:
        """Advances to each step and gives its row. Steps must increase, from call to call too.

        Once a position is not finite, the rest may be left out.
        """


class ArrayDescent(Descent):
    """Several runs side by side. Each column of `x` is one run's position, and all get the same
    batches and noise. `rows` is for a single run."""

    def __init__(
        self, problem: Problem, rule: Rule, schedules: SettingsByStep, starts: Floats | None = None
    ) -> None:
        super().__init__(problem, rule, schedules)
        self.x = problem.start[:, None] if starts is None else starts
        if self.x.shape[1] > 1:
            rule.check_side_by_side(self.x[:, 0])
        self.state = rule.initial_state(self.x)
        self.gradient_calls = self.loss_calls = 0
        """How often the rule has asked for each, if there is a single run."""
        self._oracles = problem.oracles()
        self._asks_at_x = bool(rule.trace and not rule.looks_ahead)

    @property
    def velocity(self) -> Floats:
        velocity: Floats = self.state[VELOCITY]
        return velocity

    def update(self, at_x: Floats | None = None) -> Update:
        """Makes one update of every run, given any gradients that are known at x.

        Call it under `np.errstate`.
        """
        update = self._advanced(next(self._oracles), at_x)
        self.step += 1
        self.gradient_calls += update.gradient_calls
        self.loss_calls += update.loss_calls
        self.schedules.note_update(self.step, self.x, update.x, update.state[VELOCITY])
        self.x, self.state = update.x, update.state
        return update

    def _advanced(self, oracle: Oracle, at_x: Floats | None) -> Update:
        return self.rule.advance(self.x, self.state, self.step, self._settings(), oracle, at_x)

    def _settings(self) -> list[Value]:
        now = self.schedules.at(self.step)
        return [now[name] for name in self.rule.numeric]

    def measured_update(self) -> tuple[Floats, Update]:
        """Each run's loss, and then its update."""
        objective, x = self.problem.objective, self.x
        if self._asks_at_x and self.problem.is_deterministic:
            losses, at_x = objective.values_and_gradients(x)
        else:
            losses, at_x = objective.values(x), None
        update = self.update(at_x)
        # A rule with no trace is likely to ask where it last did. Guess only if a miss is cheap.
        if not self.rule.trace and (objective.has_own_kernel or not objective.costly):
            self._asks_at_x = np.array_equal(update.lookahead, x)
        return losses, update

    def keep(self, runs: Mask) -> None:
        """Goes on with these runs alone."""
        self.x = self.x[:, runs]
        self.state = [part[..., runs] for part in self.state]
        self.schedules.keep(runs)

    @np.errstate(all="ignore")
    def rows(self, steps: Steps) -> Rows:
        positions, velocities, lookaheads, gradients = np.zeros((4, len(steps), len(self.x), 1))
        momenta = np.zeros((len(steps), 1))
        gradient_calls, loss_calls = np.zeros((2, len(steps)), dtype=np.int64)
        count = 0
        for step in steps.tolist():
            while (is_finite := _is_finite(self.x)) and self.step < step:
                self.update()
            if not is_finite:
                break
            positions[count], velocities[count] = self.x, self.velocity
            gradient_calls[count], loss_calls[count] = self.gradient_calls, self.loss_calls
            if self.schedules.follows_restarts:
                momenta[count] = self.schedules.at(step)["momentum"]
            if step < self.problem.steps:
                update = self.update()
                lookaheads[count], gradients[count] = update.lookahead, update.gradient
            else:
                lookaheads[count] = self._last_lookahead()
            count += 1
        rows = Rows(
            steps=steps,
            positions=positions[..., 0],
            velocities=velocities[..., 0],
            lookaheads=lookaheads[..., 0],
            gradients=gradients[..., 0],
            gradient_calls=gradient_calls,
            loss_calls=loss_calls,
        )
        if self.schedules.follows_restarts:
            rows["momenta"] = momenta[:, 0]
        return rows.take(slice(count))

    def _last_lookahead(self) -> Floats:
        """Where one more update would take its gradient. Without a trace, only trying it tells."""
        rule, x, settings = self.rule, self.x, self._settings()
        if rule.trace:
            return np.asarray(rule.lookahead(x, self.state, self.step, settings))
        oracle, asked_at = next(self._oracles), np.full(x.shape, np.nan)

        def gradients(at: Floats) -> Value:
            asked_at[:] = at
            if self.gradient_calls == self.step:
                raise _Asked
            return oracle.gradients(at)

        # A rule need not be ready for an update beyond the run's last.
        with rule.on_trial(), suppress(Exception, _Asked):
            update = rule.advance(
                x, self.state, self.step, settings, Oracle(gradients, oracle.values)
            )
            return np.asarray(update.lookahead)
        return asked_at


class _Asked(BaseException):
    """Ends the trial of a rule that takes one gradient, as soon as it has said where."""


def _is_finite(x: Floats) -> bool:
    return int(np.count_nonzero(np.isfinite(x))) == x.size  # Three times as quick as `all`.
