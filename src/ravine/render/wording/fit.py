"""What a fit's report says, in the terminal, in a figure and in the lab alike."""

from collections.abc import Iterable, Iterator

from ravine.engine.fit import FitRun
from ravine.engine.outcome import Outcome
from ravine.objectives.table import Dataset
from ravine.wording import counted, listing, number


def title(data: Dataset) -> str:
    if data.logistic:
        return f"Logistic regression of {data.target} = {data.classes[1]} in {data.name}"
    return f"Linear regression of {data.target} in {data.name}"


def size(data: Dataset) -> str:
    return f"{counted(data.rows, 'row')}, {counted(len(data.features), 'feature')}"


def references(data: Dataset) -> Iterator[str]:
    """A sentence on the categories that have no coefficient, if there are any."""
    if levels := [f"{column}={level}" for column, level in data.references.items()]:
        yield f"Categories are measured against {listing(levels, 12)}."


def loss_text(loss: float) -> str:
    return f"{loss:,.2f}" if 1e4 <= loss < 1e15 else number(loss, 7)


def goal(target_loss: float, batch_size: int | None) -> str:
    if batch_size:
        return f"Steps to first reach a loss of {loss_text(target_loss)}, batches of {batch_size:,}"
    return f"Steps to stay at a loss of {loss_text(target_loss)}, full batch"


def steps_text(steps: float | None) -> str:
    if steps is None:
        return "–"
    return f"{steps:,.0f}" if steps < 1e8 else number(steps, 2)


def _arrival(run: FitRun, batch_size: int | None) -> int | None:
    """With minibatches the target is the noise's own level, at which no loss stays."""
    return run.steps_to_target if batch_size else run.steps_to_settle


def steps_to_goal(run: FitRun, batch_size: int | None) -> str:
    steps = _arrival(run, batch_size)
    if steps is None and run.outcome is not Outcome.DIVERGED:
        return f">{run.steps:,}"
    return steps_text(steps)


def soonest(runs: Iterable[FitRun], batch_size: int | None) -> str:
    """Which method won, as a sentence. A run that went on to diverge has fitted nothing."""
    arrived, unit = {}, "step"
    for run in runs:
        if not run.takes_one_gradient_a_step:
            unit = "gradient call"
        steps = _arrival(run, batch_size)
        if steps is not None and run.outcome is not Outcome.DIVERGED:
            arrived[run.label] = run.gradient_calls_at(steps)
    if not arrived:
        return "No method fitted to that loss."
    fewest = min(arrived.values())
    first = " and ".join(label for label, calls in arrived.items() if calls == fewest)
    return f"{first} fitted soonest, in {counted(fewest, unit)}."
