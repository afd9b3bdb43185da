"""One or two sentences on whether a fit converged, and if not, why."""

import numpy as np

from ravine.engine.fit.result import FitRun
from ravine.engine.fit.training import Workload
from ravine.engine.outcome import Outcome
from ravine.objectives.table import Dataset, Scaling, TableLoss
from ravine.wording import counted, listing, number

AGREES = "Every coefficient agrees with a direct solver to six digits."


def of_run(workload: Workload, run: FitRun) -> str:
    loss, label = workload.loss, run.label
    steps = counted(run.steps, "step")
    if run.outcome is Outcome.CONVERGED:
        return f"Converged: {label} took {steps}. {AGREES}"
    if loss.separable:
        return (
            f"Not converged: the classes are separable by {_separating(loss.data)}. The loss falls "
            "for as long as those coefficients grow, so they have no best value. Exclude the "
            "columns, or add rows."
        )
    if run.outcome is Outcome.DIVERGED:
        return (
            f"Not converged: every method diverged, {label} at a step size of {number(run.lr, 3)}."
        )
    if workload.batches:
        advice = "Minibatch noise keeps the weights moving; a full-batch fit has none."
    elif loss.scaling is Scaling.RAW:
        advice = (
            f"Raw units make a ravine with a condition number of "
            f"{number(loss.condition_number, 3)}. Standardise the columns, or allow more steps."
        )
    else:
        advice = "Allow more steps, or leave the settings to Ravine."
    best = "the method that settled lowest" if workload.batches else "the best method"
    return (
        f"Not converged: after {steps}, {best} ({label}) is {number(run.excess[-1], 3)} "
        f"above the lowest {loss.measure} of {loss.lowest_loss:,.10g}. {advice}"
    )


def of_ending(loss: TableLoss, run: FitRun) -> str:
    """How one method's run ended, whether or not it was the best."""
    if run.outcome is Outcome.CONVERGED:
        return AGREES
    reached = f"Its {loss.measure} is {number(run.loss)}"
    if loss.separable:
        return f"{reached}. The classes are separable, so there is no lowest."
    return f"{reached}, and a direct solver's is {number(loss.lowest_loss)}."


def of_decorrelated(workload: Workload, run: FitRun) -> str:
    return (
        f"Converged, on decorrelated columns: at a condition number of "
        f"{number(workload.loss.condition_number, 3)} no method finished in the steps allowed, so "
        f"{run.label} ran again on uncorrelated mixtures of the columns. {AGREES}"
    )


def _separating(data: Dataset) -> str:
    ones = (data.y == 1)[:, None]
    (low_0, high_0), (low_1, high_1) = (
        (data.x.min(0, where=rows, initial=np.inf), data.x.max(0, where=rows, initial=-np.inf))
        for rows in (~ones, ones)
    )
    names = np.array([feature.name for feature in data.features], dtype=object)
    alone = ((high_0 <= low_1) | (high_1 <= low_0))[1:]
    if alone.any():
        return listing(names[alone])
    direction = data.solution[1]
    assert direction is not None
    size = np.abs(direction[1:])
    ranked = np.argsort(-size)[: (size > 0.01 * size.max()).sum()]
    return f"a combination of {listing(names[ranked])}"
