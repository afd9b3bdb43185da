"""One method on one loss, with its path kept."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ravine import rules
from ravine.checks import Number
from ravine.display import Charted
from ravine.engine import limits, methods
from ravine.engine.curvature import curvature_limit
from ravine.engine.loop import formula_kernel
from ravine.engine.loop.arrival import Arrival, as_count
from ravine.engine.loop.descent import ArrayDescent, Descent
from ravine.engine.loop.fractions import ExactDescent
from ravine.engine.loop.rows import Numbers, Recording, Rows, Steps, as_floats
from ravine.engine.loop.schedules import SettingsByStep
from ravine.engine.loop.snapshots import SnapshotDescent
from ravine.engine.loop.walk import in_pieces, walk
from ravine.engine.methods import MethodEntry
from ravine.engine.outcome import OUTCOMES, Cause, Endings, Outcome, judge
from ravine.engine.overshoots import overshoots
from ravine.engine.problem import Problem, Progress, Start, make_problem
from ravine.engine.reason import explain, explain_snapshots, gradient_warning
from ravine.engine.schedule import Schedule
from ravine.engine.work import Work, finish
from ravine.objectives import Objective
from ravine.objectives.objective import Floats
from ravine.rules import Method, Rule
from ravine.rules.torch_convention import in_torch_convention

CONVENTIONS = ("paper", "torch")
_VECTORS = ("positions", "velocities", "lookaheads", "gradients")
_CURVES = ("losses", "gradient_calls", "loss_calls", "momenta")


@dataclass(frozen=True, eq=False, repr=False)
class Run(Charted):
    """Row k is the state after k updates. A run ends early once a number is not finite."""

    problem: Problem
    rule: Rule
    """With the settings of this run."""
    key: str
    label: str
    convention: str
    schedules: Sequence[Sequence[Number]]
    """For each of the rule's numeric settings: one value, or one for each update and the next."""
    kept_steps: Steps
    """The step of each row of the next four. It is every step, unless fewer were asked for. A loss
    that has snapshots keeps only its `positions` there, and the other three have no rows."""
    positions: Numbers
    velocities: Numbers
    lookaheads: Numbers
    """Where the next gradient is taken: the position, unless the method looks ahead. Of an update
    that takes several, this and the next hold the last."""
    gradients: Numbers
    """Row k, noise included, was taken at `lookaheads[k]` for update k + 1. It is NaN if that
    update took none."""
    losses: Numbers
    """For each of `scored_steps`."""
    gradient_calls: Steps
    """Beside each loss: how many gradients the rule asked for to get there."""
    loss_calls: Steps
    """The same for its calls of `loss`."""
    outcome: Outcome = Outcome.UNFINISHED
    _explanation: Callable[[], str] | None = None
    """None while the run is under way."""
    _measured: Mapping[str, Floats] = field(default_factory=dict)
    """The metrics, if they were measured on the way, and the `buffers` of any snapshots."""

    @cached_property
    def reason(self) -> str:
        if not self._explanation:
            return ""
        return self._explanation() + gradient_warning(self.problem)

    @property
    def method(self) -> str:
        return self.rule.name

    @property
    def lr(self) -> Any:
        return self.rule.settings["lr"]

    @property
    def momentum(self) -> Any:
        return self.rule.settings.get("momentum", 0)

    @property
    def settings(self) -> Mapping[str, Any]:
        """Every setting of the rule, as it was given or chosen."""
        return self.rule.settings

    @property
    def objective(self) -> Objective:
        return self.problem.objective

    @property
    def coordinates(self) -> tuple[str, ...]:
        return self.objective.coordinate_names(self.problem.dimension)

    @property
    def scored_steps(self) -> Steps:
        """The step of each of `losses` and `metrics`: every step, or those of the snapshots."""
        return self.kept_steps if self.objective.snapshot_count else np.arange(len(self.losses))

    @property
    def steps(self) -> int:
        return int(self.kept_steps[-1]) if self.objective.snapshot_count else len(self.losses) - 1

    @property
    def buffers(self) -> Floats:
        """Beside each position, what else its training had changed. See `Training`."""
        return self._measured.get("buffers", self.positions[:, :0])

    @property
    def keeps_every_step(self) -> bool:
        return len(self.kept_steps) == self.steps + 1

    @property
    def takes_one_gradient_a_step(self) -> bool:
        return np.array_equal(self.gradient_calls, self.scored_steps)

    @property
    def stopped_early(self) -> bool:
        """Of a finished run: whether a number that was not finite ended it."""
        return self.steps < self.problem.steps

    @property
    def has_constant_settings(self) -> bool:
        return all(len(values) == 1 for values in self.schedules)

    def settings_at(self, step: int) -> dict[str, float]:
        """The numeric settings of the update that follows this step."""
        return {
            name: float(values[min(step, len(values) - 1)])
            for name, values in zip(self.rule.numeric, self.schedules, strict=True)
        }

    def curvature_limit(self, step: int) -> float:
        """The curvature up to which that step's settings are stable. NaN if theory has none."""
        settings = self.settings_at(step)
        return curvature_limit(self.rule, settings["lr"], settings.get("momentum", 0)) or np.nan

    @property
    def exact(self) -> bool:
        return bool(self.positions.dtype == object)

    @property
    def looks_ahead(self) -> bool:
        kept = self.positions[: len(self.lookaheads)]
        return self.rule.looks_ahead or bool((self.lookaheads != kept).any())

    @property
    def target(self) -> float | None:
        return self.problem.target

    @property
    def steps_to_target(self) -> int | None:
        """The first step at which the loss is at most the target, or None."""
        return as_count(self._arrival.reached)

    @property
    def steps_to_settle(self) -> int | None:
        """The step from which the loss stays at most the target, or None if it ends above it."""
        failed = self._explanation is not None and self.stopped_early
        return as_count(self._arrival.steps_to_settle(self.steps, failed))

    @cached_property
    def _arrival(self) -> Arrival:
        steps = self.scored_steps
        return Arrival().after_steps(steps, as_floats(self.losses), self.target).seen_at(steps)

    @cached_property
    def overshoots(self) -> int | None:
        """How many steps passed the bottom of a valley, in any of the loss's main directions.
        None on a network, where those keep turning, and where the path has gaps."""
        if not self.objective.shows_coordinates or not self.keeps_every_step:
            return None
        return overshoots(self.objective, as_floats(self.positions), as_floats(self.losses))

    @cached_property
    def metrics(self) -> dict[str, Floats]:
        """By name, what the loss measures besides itself, beside each of `losses`."""
        names = self.objective.metric_names
        if not names:
            return {}
        measured = self._measured or self.objective.metrics(self.positions.T)
        return {name: measured[name] for name in names}

    # Short names, which the docs give, for the metrics of a network.

    @property
    def accuracies(self) -> Floats:
        """The share of its training points that a network gets right, for each row."""
        return self._metric("accuracies")

    @property
    def held_out_losses(self) -> Floats:
        """A network's loss on points that it never trains on, for each row."""
        return self._metric("held_out_losses")

    @property
    def held_out_accuracies(self) -> Floats:
        return self._metric("held_out_accuracies")

    def _metric(self, name: str) -> Floats:
        if name not in self.objective.metric_names:
            raise AttributeError(
                f"This loss has no {name}. A run on a network has, and one on a PyTorch model "
                "with validation has held_out_losses."
            )
        return self.metrics[name]

    def __repr__(self) -> str:
        return f"<Run of {self.key} on {self.objective.reading}: {self.outcome}. {self.reason}>"


def run(
    objective: str | Objective = "parabola",
    *,
    method: Method = "nesterov",
    lr: Schedule | None = None,
    momentum: Schedule | None = None,
    start: Start | None = None,
    steps: int | None = None,
    parameters: Mapping[str, Number] | None = None,
    target: Number | None = None,
    noise: Number = 0,
    seed: int = 0,
    batch_size: int | None = None,
    exact: bool = False,
    convention: str = "paper",
    progress: Progress | None = None,
    **settings: Any,
) -> Run:
    """Minimise a loss with one method. What is None comes from the loss's preset or curvature.

    Args:
        objective: A built-in name, a formula or an `Objective`.
        method: A built-in rule's name, or a function under `ravine.rule`.
        lr, momentum: A number, a function of the step, a list, or a text such as "cosine(0.1)".
        start: A number for each coordinate.
        steps: How many updates to make.
        parameters: Values for names in the formula.
        target: The loss that `steps_to_target` counts to.
        noise, seed: The deviation of normal noise on the gradient, and its seed.
        batch_size: How many of a network's points or a table's rows a gradient reads.
            `seed` shuffles them.
        exact: Work in fractions.
        convention: Under a schedule, "paper" keeps η inside the velocity and "torch" outside.
        progress: Called now and then with the work done and the whole.
        settings: The rule's own, such as `beta2`.

    >>> run("0.5*a*x^2", parameters={"a": 1}, start=2, lr=0.25, momentum=0.5, steps=2).positions
    array([[2.    ],
           [1.5   ],
           [0.9375]])
    """
    rule = rules.get(method)
    entry = MethodEntry(rule.name, rule.label, rule, {"lr": lr, "momentum": momentum, **settings})
    problem = make_problem(objective, start, steps, parameters, target, noise, seed, batch_size)
    with problem.objective.showing_progress("Training", progress) as shown:
        return run_entry(problem, entry, exact, convention, shown)


def run_entry(
    problem: Problem,
    entry: MethodEntry,
    exact: bool = False,
    convention: str = "paper",
    progress: Progress | None = None,
) -> Run:
    if not progress:
        return finish(running(problem, entry, exact, convention))
    progress(0, problem.steps)
    for so_far in running(problem, entry, exact, convention, problem.steps // 100 or 1):
        progress(so_far.steps, problem.steps)
    progress(problem.steps, problem.steps)
    return so_far


def running(
    problem: Problem,
    entry: MethodEntry,
    exact: bool = False,
    convention: str = "paper",
    piece_length: int | None = None,
    keep: Sequence[int] | None = None,
) -> Work[Run]:
    """The run so far, after each piece of at most so many steps. Only the last one is judged.

    With `keep`, it holds the path only at those steps and the last few, so that it suits any number
    of coordinates. Its metrics are then measured on the way. A loss that has snapshots chooses
    those steps, and the length of a piece, itself.
    """
    if keep is None and not problem.objective.snapshot_count:
        stored = problem.steps * problem.dimension
        limits.check(
            "steps × coordinates", stored, limits.MAX_STORED_VALUES, "A sweep stores none."
        )
    rule = methods.with_default_settings(problem, entry.rule, entry.settings)
    descent = _descent(problem, rule, exact, convention)
    if isinstance(descent, SnapshotDescent):
        yield from _taking_snapshots(descent, rule, entry, convention)
        return

    def measure(rows: Rows) -> dict[str, Numbers]:
        if exact:
            return {}
        if keep is None:
            return {"losses": problem.objective.values(rows["positions"].T)}
        return problem.objective.metrics(rows["positions"].T)

    path, curves = Recording(problem.steps, _with_window(keep, problem)), Recording(problem.steps)
    pieces = in_pieces(problem.steps, min(descent.piece_length, piece_length or problem.steps + 1))
    for rows in walk(descent, pieces, measure):
        rows["velocities"] = rows["velocities"] + 0  # No negative zero.
        path.add(rows.only(*_VECTORS))
        curves.add(rows.only(*_CURVES, *problem.objective.metric_names))
        kept, measured = path.rows, curves.rows
        schedules = dict(descent.schedules.shared)
        if "momenta" in measured:
            schedules["momentum"] = measured["momenta"].tolist()
        so_far = Run(
            problem=problem,
            rule=rule,
            key=entry.key,
            label=entry.label,
            convention=convention,
            schedules=list(schedules.values()),
            kept_steps=kept["steps"],
            positions=kept["positions"],
            velocities=kept["velocities"],
            lookaheads=kept["lookaheads"],
            gradients=kept["gradients"][:-1],
            losses=measured["losses"],
            gradient_calls=measured["gradient_calls"],
            loss_calls=measured["loss_calls"],
            _measured={} if keep is None else measured,
        )
        yield so_far
    yield _judged(so_far)


def _taking_snapshots(
    descent: SnapshotDescent, rule: Rule, entry: MethodEntry, convention: str
) -> Work[Run]:
    problem, steps = descent.problem, descent.problem.snapshot_steps
    snapshots, no_rows = Recording(len(steps)), np.empty((0, problem.dimension))
    for row in descent.walking(steps):
        if row:
            snapshots.add(row)
        kept = snapshots.rows
        so_far = Run(
            problem=problem,
            rule=rule,
            key=entry.key,
            label=entry.label,
            convention=convention,
            schedules=list(descent.schedules.shared.values()),
            kept_steps=kept["steps"],
            positions=kept["positions"],
            velocities=no_rows,
            lookaheads=no_rows,
            gradients=no_rows,
            losses=kept["losses"],
            gradient_calls=kept["gradient_calls"],
            loss_calls=kept["loss_calls"],
            _measured=kept,
        )
        yield so_far
    x, losses = so_far.positions[-1:], so_far.losses
    last_rule = rule.with_settings(**so_far.settings_at(so_far.steps))
    end = Endings.of_path(last_rule, x, x, x[0], losses[-1:], so_far.stopped_early)
    cause = Cause(judge(problem, rule, end)[0])
    explanation = partial(explain_snapshots, cause, so_far.steps, losses)
    yield replace(so_far, outcome=OUTCOMES[cause], _explanation=explanation)


def _descent(problem: Problem, rule: Rule, exact: bool, convention: str) -> Descent:
    """The quickest way to make this run, after checking its settings."""
    if convention not in CONVENTIONS:
        raise ValueError(f"convention must be 'paper' or 'torch', not {convention!r:.40}.")
    if exact:
        limits.check("exact steps", problem.steps, limits.MAX_EXACT_STEPS, "Use floating point.")
    missing = {name: None for name in rule.numeric if rule.settings[name] is None}
    methods.check_settings(rule, **missing)
    schedules = SettingsByStep(rule, problem.steps, exact)
    largest = {name: max(values[: problem.steps or 1]) for name, values in schedules.shared.items()}
    methods.check_settings(rule, **largest)

    # With constant settings the conventions agree, and then they should to the last bit.
    if convention == "torch" and not schedules.are_constant:
        rule = in_torch_convention(rule)
    if exact:
        return ExactDescent(problem, rule, schedules)
    if problem.objective.snapshot_count:
        return SnapshotDescent(problem, rule, schedules)
    if formula_kernel.suits(problem, rule, schedules):
        return formula_kernel.FormulaDescent(problem, rule, schedules)
    return ArrayDescent(problem, rule, schedules)


def _with_window(keep: Sequence[int] | None, problem: Problem) -> Steps | None:
    """These steps, and the last few, in which the judge looks for a cycle."""
    if keep is None:
        return None
    window = range(max(0, problem.steps - limits.CYCLE_WINDOW), problem.steps + 1)
    return np.union1d(keep, window)


def _judged(run: Run) -> Run:
    rule = run.rule.with_settings(**run.settings_at(max(0, run.steps - 1)))
    # The judge reads only the rows that lead up to the end without a gap.
    gaps = np.flatnonzero(np.diff(run.kept_steps) > 1)
    ending = slice(gaps[-1] + 1 if gaps.size else 0, None)
    x, v = as_floats(run.positions[ending]), as_floats(run.velocities[ending])
    lookahead, losses = as_floats(run.lookaheads[-1]), as_floats(run.losses)
    end = Endings.of_path(rule, x, v, lookahead, losses, stopped=run.stopped_early)
    cause = Cause(judge(run.problem, rule, end)[0])
    explanation = partial(explain, cause, run.problem, rule, end, x, losses)
    return replace(run, outcome=OUTCOMES[cause], _explanation=explanation)
