"""What tables and figures of runs say alike, and which coordinates they show."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ravine.engine.loop.rows import as_floats
from ravine.engine.outcome import Outcome
from ravine.engine.paths import Paths
from ravine.engine.problem import Problem
from ravine.engine.run import Run
from ravine.rules import ALL_RULES, Rule
from ravine.wording import counted, number, setting

if TYPE_CHECKING:  # A fit loads the readers of tables.
    from ravine.engine.fit import FitRun

_MOST_START_COORDINATES = 6


def main_settings(run: Run) -> dict[str, str]:
    """The step size, and the momentum if the rule has one, as text by name."""
    texts = {"step size": setting(run.lr)}
    if run.rule.uses_momentum:
        texts["momentum"] = setting(run.momentum)
    return texts


def extra_settings(rule: Rule) -> dict[str, str]:
    """The rule's other settings, as text by name. A built-in rule's defaults are left out."""
    defaults = ALL_RULES[rule.name].settings if rule.built_in else {}
    return {
        name: setting(value)
        for name, value in rule.extra_settings.items()
        if name not in defaults or setting(value) != setting(defaults[name])
    }


def method(rule: Rule) -> str:
    """Such as "Adam, beta2 0.9"."""
    phrases = [f"{name} {text}" for name, text in extra_settings(rule).items()]
    return ", ".join([rule.label, *phrases])


def settings_beyond_label(run: Run) -> list[str]:
    """A phrase such as "momentum 0.9" for each setting that the run's label does not give."""
    texts = main_settings(run) | extra_settings(run.rule)
    phrases = [f"{name} {text}" for name, text in texts.items()]
    in_label = run.label.replace(", lr ", ", step size ").split(", ")[1:]
    return [phrase for phrase in phrases if phrase not in in_label]


def conditions(problem: Problem) -> str:
    """What all runs on this problem share, such as "300 steps from (1, 2)"."""
    parts = [f"{counted(problem.steps, 'step')} from {_start(problem)}"]
    if examples := problem.objective.describe_examples():
        parts.append(f"on {examples}")
    if problem.batch_size:
        parts.append(f"in batches of {problem.batch_size}")
    if problem.noise:
        parts.append(f"noise {number(problem.noise)} with seed {problem.seed}")
    if scoring := problem.objective.describe_scoring():
        parts.append(scoring)
    return ", ".join(parts)


def saved_conditions(paths: Paths) -> str:
    checkpoints = counted(sum(len(path.losses) for path in paths.values()), "checkpoint")
    return ", ".join(filter(None, [checkpoints, paths.objective.describe_scoring()]))


def _start(problem: Problem) -> str:
    if description := problem.objective.describe_start(problem.start):
        return description
    texts = [number(value) for value in problem.start[:_MOST_START_COORDINATES].tolist()]
    if problem.dimension == 1:
        return texts[0]
    if problem.dimension > _MOST_START_COORDINATES:
        texts.append("…")
    return f"({', '.join(texts)})"


def target_digits(problem: Problem, least: int = 3) -> int:
    """How many digits it takes to tell the target from the minimum."""
    if not problem.target or not problem.minimum or problem.target == problem.minimum.loss:
        return least
    gap = abs(problem.target - problem.minimum.loss)
    shared_digits = math.ceil(np.clip(np.log10(abs(problem.target) / gap), 0, 15))
    return max(least, shared_digits + 2)


def arrival(run: Run) -> str:
    """From when the loss stays at the target. Empty if it never got there."""
    if run.steps_to_target is None:
        return ""
    if run.steps_to_settle is None:
        return f"touched target at step {run.steps_to_target:,}, then left"

    # A run that swings may happen to end in a dip.
    losses = as_floats(run.losses)
    swings = (losses[1:] > losses[:-1]).any() and run.outcome != Outcome.CONVERGED
    steps_at_target = run.steps + 1 - run.steps_to_settle
    if swings and steps_at_target < run.steps / 10:
        return f"at target only for the last {counted(steps_at_target, 'step')}"
    return f"at target from step {run.steps_to_settle:,}"


def calls_made(run: "Run | FitRun") -> str:
    """Such as "40 gradient + 95 loss calls". Empty if each step took just one gradient."""
    gradients, losses = int(run.gradient_calls[-1]), int(run.loss_calls[-1])
    if losses:
        return f"{gradients:,} gradient + {losses:,} loss calls"
    return "" if run.takes_one_gradient_a_step else counted(gradients, "gradient call")


def most_moved(runs: Sequence[Run], count: int) -> list[int]:
    """The indices, ascending, of the coordinates that move most early in the runs."""
    with np.errstate(all="ignore"):
        paths = [as_floats(run.positions[:100]) for run in runs]
        distances = [np.nanmax(np.abs(path - path[0]), axis=0) for path in paths]
        typical_distances = np.median(distances, axis=0)
    farthest_first = np.argsort(-typical_distances, kind="stable")
    return sorted(farthest_first[:count].tolist())


def flies_off(label: str, last_step: int) -> str:
    """Of a path that the sheet under the paths leaves out from there on."""
    return f"{label} flies far off, and is drawn only to update {last_step:,}."
