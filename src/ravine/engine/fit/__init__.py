"""Linear and logistic regression on a table, trained by the same rules as everything else."""

from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np

from ravine import checks, rules
from ravine.engine.fit import rare, verdict
from ravine.engine.fit.race import SIX_DIGITS, Race
from ravine.engine.fit.result import Fit, FitRun, RareFeature, RareStudy
from ravine.engine.fit.training import Batches, Course
from ravine.engine.outcome import Outcome
from ravine.objectives.objective import Floats
from ravine.objectives.table import Missing, Names, TableLoss, algebra, table

__all__ = ["Fit", "FitRun", "RareFeature", "RareStudy", "fit"]

METHODS = ("gd", "heavy-ball", "nesterov", "adagrad")
EPOCHS = 20
FEWEST_STEPS, MOST_STEPS = 150, 100_000
SEPARABLE_STEPS = DECORRELATED_STEPS = 2_000
# Work is counted in cells read, of which one core reads about a billion a second.
RUN_WORK = 3e8
TRIAL_WORK = 1e7
MAX_WORK = 3e11

Setting = float | Mapping[str, float] | None


def fit(
    source: object,
    target: str,
    *,
    columns: Names = None,
    exclude: Names = None,
    methods: str | Iterable[str] | None = None,
    lr: Setting = None,
    momentum: Setting = None,
    steps: int | None = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    standardize: bool | Literal["common"] = True,
    decimal: str | None = None,
    missing: Missing = None,
    sheet: str | None = None,
    quick: bool = False,
) -> Fit:
    """Predict the column `target` of a file or data frame from its other columns.

    Every method starts from the same weights, and the settings that are not given are tuned for
    each. `lr` and `momentum` may be dicts by method. Without a `batch_size`, every step reads all
    rows. `quick` spends a fifth of the usual work on tuning and on runs that are slow to converge.

    >>> line = fit({"x": [0, 1, 2, 3], "y": [1, 3, 5, 7]}, target="y")
    >>> round(line.intercept, 6), round(line.coefficients["x"], 6)
    (1.0, 2.0)
    """
    names = METHODS if methods is None else [methods] if isinstance(methods, str) else methods
    chosen = list(dict.fromkeys(map(rules.get, names)))
    if not chosen:
        raise ValueError("Choose at least one method.")
    lrs = {m: checks.positive("lr", v) for m, v in _by_method(lr, chosen).items()}
    momenta = {m: _momentum(v) for m, v in _by_method(momentum, chosen).items()}
    seed = checks.count("seed", seed)
    if steps is not None and epochs is not None:
        raise ValueError("Give steps or epochs, not both.")
    steps, epochs = _at_least_one("steps", steps), _at_least_one("epochs", epochs)
    batch_size = _at_least_one("batch_size", batch_size)
    unattended = standardize and not (lrs or momenta or steps or epochs or batch_size)

    loss = table(
        source,
        target,
        columns=columns,
        exclude=exclude,
        standardize=standardize,
        decimal=decimal,
        missing=missing,
        sheet=sheet,
    )
    effort = 0.2 if quick else 1
    minibatch = batch_size is not None and batch_size < loss.data.rows
    course = Course.of(loss, Batches(batch_size, seed) if batch_size and minibatch else None)
    race = Race(course, _steps(course, steps, epochs, effort * RUN_WORK), effort * TRIAL_WORK)
    runs = {r.name: race.run(r, lrs.get(r.name), momenta.get(r.name)) for r in chosen}
    runs, target_loss, best = race.standings(runs)
    weights, converged = best.weights[-1], best.outcome is Outcome.CONVERGED
    sentence = verdict.of_run(course, best)
    if unattended and not converged and not loss.separable:
        again, finished = _on_decorrelated_columns(loss)
        if loss.agrees(finished, SIX_DIGITS):
            best, weights, converged = again, finished, True
            sentence = verdict.of_decorrelated(course, again)
    return Fit(
        loss,
        runs,
        best.method,
        weights,
        converged,
        sentence,
        target_loss,
        race.batch_size,
        rare.study(loss.data, race.batch_size, seed, race.trial_work),
    )


def _by_method(setting: Setting, chosen: list[rules.Rule]) -> dict[str, float]:
    if isinstance(setting, Mapping):
        given = {rules.get(method).name: value for method, value in setting.items()}
        if unused := given.keys() - {rule.name for rule in chosen}:
            raise ValueError(f"There is a setting for {unused.pop()}, which is not being run.")
        return given
    return {} if setting is None else {rule.name: setting for rule in chosen}


def _momentum(value: float) -> float:
    if checks.unit_interval("momentum", value) == 1:
        raise ValueError("momentum must be below 1 for a fit: without friction it never settles.")
    return float(value)


def _at_least_one(name: str, value: int | None) -> int | None:
    if value is None:
        return None
    checks.positive(name, value)
    return checks.count(name, value)


def _steps(course: Course, steps: int | None, epochs: int | None, work: float) -> int:
    affordable = int(work / course.step_cost)
    if asked := steps or (epochs or 0) * course.steps_per_epoch:
        if asked > (most := int(MAX_WORK / course.step_cost)):
            raise ValueError(f"{asked:,} steps is over the limit of {most:,} for this table.")
        return asked
    if course.batches:
        return max(min(EPOCHS, affordable // course.steps_per_epoch), 1) * course.steps_per_epoch
    most = SEPARABLE_STEPS if course.loss.separable else MOST_STEPS
    return max(min(affordable, most), FEWEST_STEPS)


def _on_decorrelated_columns(loss: TableLoss) -> tuple[FitRun, Floats]:
    """A run on mixtures of the columns that have no ravine, and its weights for `loss`."""
    data = loss.data
    mixtures = data.moments.whitening()
    mixtures[0, 0] = 1  # The intercept's column stays as it is.
    x = np.empty_like(data.x)
    for part in algebra.blocks(*x.shape):
        x[part] = (data.x[part] - loss.centre) / loss.scale @ mixtures
    course = Course.of(TableLoss(data.with_values(x, data.y)))
    # Undoing the mixtures magnifies what error is left, so this run goes on for longer.
    race = Race(course, DECORRELATED_STEPS, TRIAL_WORK, tolerance=1e-11)
    run = race.run(rules.get("nesterov-restart"))
    return run, mixtures @ run.coefficients[-1]
