"""Runs on a loss that is too large to follow at every step: they stop only to take snapshots."""

import time
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from ravine.engine.loop.arrival import Arrival
from ravine.engine.loop.descent import ArrayDescent
from ravine.engine.loop.ensemble import Ensemble
from ravine.engine.loop.rows import Rows
from ravine.engine.loop.schedules import SettingsByStep
from ravine.engine.problem import Problem
from ravine.objectives.objective import Floats
from ravine.program.blocks import in_blocks
from ravine.rules import Rule
from ravine.rules.calling import Oracle, Update
from ravine.rules.tracing import STEP, VELOCITY

# Long enough that borrowing the model costs little, and short enough for the lab to wait for.
_SECONDS_IN_A_PIECE = 0.2


class SnapshotDescent(ArrayDescent):
    """One run, on the loss's own batches. A traced rule works in the loss's own precision."""

    def __init__(
        self, problem: Problem, rule: Rule, schedules: SettingsByStep, start: Floats | None = None
    ) -> None:
        x = (problem.start if start is None else start)[:, None]
        super().__init__(problem, rule, schedules, x)
        self._training = problem.objective.begin_training(problem.seed, problem.steps)
        self._oracles = problem.oracles_on(self._training)
        self.has_stopped = False
        """Whether its next position was not finite. It is left at the one before."""
        self._spare: list[Floats] = []
        """Arrays that the last update read, and that the next may write."""
        if trace := rule.trace:
            self.x, self.state = x.astype(problem.objective.precision), [0.0] * len(self.state)
            # Where the rule keeps no velocity, the trace gives its move, which nothing here reads.
            outputs = list(trace.update.outputs)
            outputs[1 + VELOCITY] = outputs[1 + VELOCITY] if trace.state[VELOCITY] else STEP
            self._program = trace.update.rewritten(outputs)

    def _advanced(self, oracle: Oracle, at_x: Floats | None) -> Update:
        if not (trace := self.rule.trace):
            return super()._advanced(oracle, at_x)
        x = lookahead = self.x
        others = [self.step, *self.state, *(np.asarray(v).item() for v in self._settings())]
        if self.rule.looks_ahead:
            (lookahead,) = in_blocks(trace.lookahead, [x, x, *others], self._spare)
        g = oracle.gradients(_as_vector(lookahead, x))
        moved, *state = in_blocks(self._program, [x, g, *others], self._spare)
        used = [x, *self.state] if lookahead is x else [x, lookahead, *self.state]
        self._spare = [part for part in used if isinstance(part, np.ndarray)]
        return Update(lookahead, g, _as_vector(moved, x), state)

    def walking(self, steps: list[int]) -> Iterator[Rows | None]:
        """The scored row of each of these steps, until the run ends, and None after other pieces.

        A run that ends early gives a row for its last finite position.
        """
        given = None
        with self.rule.watched(), closing(self._training):
            for wanted in steps:
                while True:
                    with self._training.resumed(), np.errstate(all="ignore"):
                        self._go_towards(wanted)
                        buffers = self._training.buffers()
                    if self.step == wanted or self.has_stopped:
                        break
                    yield None
                if self.step == given:
                    return
                row, given = self._scored_row(buffers), self.step
                yield row
                if self.has_stopped or not np.isfinite(row["losses"][0]):
                    return

    def _go_towards(self, wanted: int) -> None:
        deadline = time.monotonic() + _SECONDS_IN_A_PIECE
        while self.step < wanted:
            before = self.x, self.step, self.gradient_calls, self.loss_calls
            self.update()
            if not np.isfinite(self.x).all():
                self.x, self.step, self.gradient_calls, self.loss_calls = before
                self.has_stopped = True
            if self.has_stopped or time.monotonic() > deadline:
                return

    @np.errstate(all="ignore")
    def _scored_row(self, buffers: Floats) -> Rows:
        objective = self.problem.objective
        position = self.x.T.astype(objective.precision, copy=False)
        return Rows(
            steps=np.array([self.step]),
            positions=position,
            buffers=buffers[None],
            gradient_calls=np.array([self.gradient_calls]),
            loss_calls=np.array([self.loss_calls]),
            **objective.metrics(np.append(position, buffers)[:, None]),
        )


def _as_vector(part: Floats | float, x: Floats) -> Floats:
    return part if isinstance(part, np.ndarray) else np.full_like(x, part)


class SnapshotEnsemble(Ensemble):
    """One run after another, since each has buffers of its own. Arrival is seen at snapshots."""

    def advancing(self) -> Iterator[int]:
        problem, count = self.problem, self.starts.shape[1]
        steps = [problem.steps] if problem.target is None else problem.snapshot_steps
        self._losses = np.zeros(count)
        for run in range(count):
            own = {name: float(values[run]) for name, values in self.schedules.per_run.items()}
            own = {name: value for name, value in own.items() if name in self.rule.numeric}
            rule = self.rule.with_settings(**own)
            schedules = SettingsByStep(rule, problem.steps)
            descent = SnapshotDescent(problem, rule, schedules, self.starts[:, run])
            arrival = Arrival()
            for row in descent.walking(steps):
                if row:
                    arrival = arrival.after_steps(row["steps"], row["losses"], problem.target)
                    self._losses[run] = row["losses"][0]
                yield (run * problem.steps + descent.step) // count
            self.arrival.reached[run], self.arrival.settled[run] = arrival.seen_at(np.array(steps))
            self.x[:, run], self.stopped[run] = descent.x[:, 0], descent.step < problem.steps

    def _last_losses(self) -> Floats:
        return self._losses
