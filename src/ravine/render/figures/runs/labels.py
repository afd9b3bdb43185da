"""What a figure says of its runs. The heading has what they share, and the legend has the rest."""

import re
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ravine.engine.loop.rows import as_floats
from ravine.engine.outcome import Outcome
from ravine.engine.paths import Path
from ravine.engine.run import Run
from ravine.objectives import Objective
from ravine.render.figures import captions, legend, style
from ravine.render.figures.animation import MovingPart
from ravine.render.palette import run_colours
from ravine.render.wording.runs import (
    arrival,
    calls_made,
    conditions,
    extra_settings,
    main_settings,
)
from ravine.wording import typeset_formula, typeset_number

_SYMBOLS = {"step size": "η", "momentum": "μ"}


def title(objective: Objective) -> str:
    text = captions.title(objective)
    if objective.shows_coordinates:
        return text
    # A model reads as a phrase, such as "a 2-4-1 tanh network on xor".
    return text[:1].upper() + text[1:]


def subtitle(runs: Sequence[Run], with_target: bool) -> str:
    problem = runs[0].problem
    parts = [conditions(problem)]
    parts += [f"{name} {text}" for name, text in _shared_settings(runs).items()]
    if with_target and any(run.steps_to_target is not None for run in runs):
        parts.append(f"target loss {captions.target(problem)}")
    text = captions.with_minus_signs(", ".join(parts))

    method = runs[0].rule.label
    if _is_one_method(runs) and any(method not in run.label for run in runs):
        return f"{method}, {text}"
    return text


def coordinate(run: Run, index: int) -> str:
    """An axis's label. x1 gets a subscript, but a table's column keeps its name."""
    name = run.coordinates[index]
    return style.literal(typeset_formula(name) if re.fullmatch(r"\w\d+", name) else name)


def draw_legend(figure: Figure, runs: Sequence[Path]) -> MovingPart:
    """Each run's name, and under it how it ended. In a GIF, its loss at the step on show."""
    handles = [Line2D([], [], color=colour, lw=3.5) for colour in run_colours(runs)]
    entries = [_entry(run, runs) for run in runs]
    texts = legend.below(figure, handles, entries).get_texts()
    final_texts = [text.get_text() for text in texts]

    def show(step: int) -> None:
        # A crowded legend has dropped its second lines, and perhaps its last runs.
        for run, text, final_text in zip(runs, texts, final_texts, strict=False):
            name, _, ending = final_text.partition("\n")
            if ending and step < run.steps:
                text.set_text(f"{name}\n{_loss_at(run, step)}")
            else:
                text.set_text(final_text)

    return MovingPart(texts, show)


def _entry(path: Path, paths: Sequence[Path]) -> list[str]:
    if not isinstance(path, Run):
        return [path.label, _loss_at(path, path.steps)]
    return [_name(path, [run for run in paths if isinstance(run, Run)]), _ending_and_cost(path)]


def _shared_settings(runs: Sequence[Run]) -> dict[str, str]:
    """The step size and the momentum, if they are the same in all the runs that have them."""
    texts_of: dict[str, set[str]] = {}
    for run in runs:
        for name, text in main_settings(run).items():
            texts_of.setdefault(name, set()).add(text)
    return {name: texts.pop() for name, texts in texts_of.items() if len(texts) == 1}


def _is_one_method(runs: Sequence[Run]) -> bool:
    return len({run.method for run in runs}) == 1


def _name(run: Run, runs: Sequence[Run]) -> str:
    """The label, and in brackets whatever neither it nor the heading gives."""
    details = []
    if not _is_one_method(runs) and run.rule.label not in run.label:
        details.append(run.rule.label)

    shared = _shared_settings(runs)
    numbers_in_label = re.findall(r"\d[\d.e-]*", run.label)
    for name, text in main_settings(run).items():
        if name not in shared and text not in numbers_in_label:
            is_number = text[0].isdigit()  # Or else a schedule.
            details.append(
                f"{_SYMBOLS[name]} = {text}" if is_number else f"{_SYMBOLS[name]} {text}"
            )
    for name, text in extra_settings(run.rule).items():
        if text not in numbers_in_label:
            details.append(f"{name} = {text}")

    if not details:
        return run.label
    return f"{run.label} ({captions.with_minus_signs(', '.join(details))})"


def _loss_at(run: Path, step: int) -> str:
    """The latest that was scored."""
    row = max(0, int(np.searchsorted(run.scored_steps, step, side="right")) - 1)
    (loss,) = as_floats(run.losses[row : row + 1])
    return f"loss {typeset_number(loss, 3)}"


def _ending_and_cost(run: Run) -> str:
    cost = calls_made(run)
    return f"{_ending(run)}; {cost}" if cost else _ending(run)


def _ending(run: Run) -> str:
    """How a run ended, in a few words."""
    if run.outcome == Outcome.UNDEFINED:
        return f"undefined at step {run.steps:,}"
    if run.outcome == Outcome.DIVERGED and not np.isfinite(as_floats(run.losses)[-1]):
        return "diverges" if run.objective.snapshot_count else "diverges, past 1e308"
    return f"{_loss_at(run, run.steps)}, {_last_state(run)}"


def _last_state(run: Run) -> str:
    match run.outcome:
        case Outcome.DIVERGED:
            return "diverges"
        case Outcome.SADDLE:
            return "stuck at a saddle"
        case Outcome.CYCLING:
            return "cycles"
    if at_target := arrival(run):
        return at_target
    if run.outcome == Outcome.CONVERGED:
        return "at rest in a minimum"
    if run.steps == 0 or (run.positions[-1] == run.positions[-2]).all():
        return "not moving"
    losses = as_floats(run.losses)
    if losses[-1] > losses[0]:
        return "above its start"
    if losses[-1] < losses[:-1].min():
        return "still falling"
    return "shaken by noise" if run.problem.noise else "still moving"
