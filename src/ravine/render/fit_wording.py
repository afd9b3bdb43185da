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
    if levels := [f"{column}={level}" for column, level in data.references.items()]:
        yield f"Categories are measured against {listing(levels, 12)}."


def loss_text(loss: float) -> str:
    return f"{loss:,.2f}" if 1e4 <= loss < 1e15 else number(loss, 7)


def goal(target_loss: float, batch_size: int | None) -> str:
    batches = f"batches of {batch_size:,}" if batch_size else "full batch"
    return f"Steps to a loss of {loss_text(target_loss)}, {batches}"


def steps_text(steps: float | None) -> str:
    return "–" if steps is None else f"{steps:,.0f}" if steps < 1e8 else number(steps, 2)


def steps_to_goal(run: FitRun) -> str:
    if run.steps_to_target is None and run.outcome is not Outcome.DIVERGED:
        return f">{run.steps:,}"
    return steps_text(run.steps_to_target)


def soonest(runs: Iterable[FitRun]) -> str:
    """A run that went on to diverge has not fitted anything."""
    arrived = {
        run.label: run.steps_to_target
        for run in runs
        if run.steps_to_target is not None and run.outcome is not Outcome.DIVERGED
    }
    if not arrived:
        return "No method fitted to that loss."
    fewest = min(arrived.values())
    first = " and ".join(label for label, steps in arrived.items() if steps == fewest)
    return f"{first} fitted soonest, in {counted(fewest, 'step')}."
