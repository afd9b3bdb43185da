"""What the page knows of each run: its method, its path, and the parts of each step."""

from typing import TypedDict

import numpy as np

from ravine.engine.fit import FitRun
from ravine.engine.outcome import Outcome
from ravine.engine.run import Run
from ravine.lab.model import methods
from ravine.lab.model.scenario import Setting
from ravine.lab.model.scene import Scene
from ravine.lab.model.wire import Column, Columns
from ravine.lab.views import alarms, stepping
from ravine.render.wording.runs import calls_made


class MethodStyle(TypedDict):
    label: str
    ink: methods.Inks
    """By theme: its colour for a `line`, and a version with enough contrast for `text`."""


class MethodSummary(MethodStyle):
    method: str
    """Its key in the scenario."""
    settings: dict[str, Setting]
    below_one: list[str]
    """The settings that must not be 1."""


class Calls(TypedDict):
    total: str
    """In words."""
    gradients: Column | None
    """The count up to each update, unless it is the number of that update."""


class AnyRun(MethodSummary):
    steps: int
    outcome: str
    reason: str
    """That of an unfinished run with a path is left for `endings`."""
    alarm: str
    """What goes wrong with this run, if anything does."""
    max_lr: float | None
    """The stable limit for the curvature at the start, where theory gives one."""
    restarts: list[int]
    calls: Calls | None
    """None if it took just one gradient in each update."""
    losses: Column


class PathRun(AnyRun):
    positions: Columns
    """Like the others of its type, it has a column for each coordinate on screen."""
    speeds: Column


class DetailedRun(PathRun):
    """`runs` gives these for a curve, or when a step's parts are drawn. `steps` always does."""

    looks_ahead: bool
    classical: bool
    """Whether it is plain descent, heavy ball or Nesterov, whoever wrote it."""
    velocities: Columns
    lookaheads: Columns
    gradients: Columns
    momentum_parts: Columns
    gradient_parts: Columns
    buffers: Columns | None
    """What torch.optim.SGD would keep, if it would take this path."""
    lookahead_losses: Column | None


def method_summaries(scene: Scene) -> dict[str, MethodSummary]:
    """By key: each method's label, its colours and its settings in use."""
    entries = scene.methods.values()
    inks = methods.inks(tuple(entry.rule.name for entry in entries))
    return {
        entry.key: {
            "method": entry.key,
            "label": entry.label,
            "ink": ink,
            "settings": scene.settings_of(entry.key),
            "below_one": methods.below_one(entry.rule),
        }
        for entry, ink in zip(entries, inks, strict=True)
    }


def calls(run: Run | FitRun) -> Calls | None:
    if not (total := calls_made(run)):
        return None
    counts = None if run.takes_one_gradient_a_step else run.gradient_calls.astype(float)
    return {"total": total, "gradients": counts}


def outlines(scene: Scene) -> list[PathRun]:
    introduced = method_summaries(scene)
    return [_outline(run, introduced[run.key], scene.axes) for run in scene.full_runs]


def steps(scene: Scene) -> list[DetailedRun]:
    introduced = method_summaries(scene)
    return [_in_detail(run, introduced[run.key], scene) for run in scene.full_runs]


@np.errstate(all="ignore")
def _outline(run: Run, summary: MethodSummary, axes: list[int]) -> PathRun:
    moves, restarted = stepping.moves(run)
    return {
        **summary,
        "steps": run.steps,
        "outcome": run.outcome,
        "reason": "" if run.outcome is Outcome.UNFINISHED else run.reason,
        "alarm": alarms.alarm(run),
        "max_lr": alarms.max_lr(run),
        "restarts": (np.flatnonzero(restarted) + 1).tolist(),
        "calls": calls(run),
        "positions": run.positions.T[axes],
        "losses": run.losses,
        "speeds": np.append(0, np.hypot.reduce(np.abs(moves))),
    }


@np.errstate(all="ignore")
def _in_detail(run: Run, summary: MethodSummary, scene: Scene) -> DetailedRun:
    axes, buffers = scene.axes, stepping.buffers(run)
    # For other rules this means a second pass over the run, so it waits until it is drawn.
    wanted = run.rule.trace and (scene.scenario.parts or run.rule.family)
    carried = stepping.carried(run, axes) if wanted else np.zeros((len(axes), run.steps))
    moves, _ = stepping.moves(run)
    return {
        **_outline(run, summary, axes),
        "looks_ahead": run.looks_ahead,
        "classical": bool(run.rule.family),
        "velocities": run.velocities.T[axes],
        "lookaheads": run.lookaheads.T[axes],
        "gradients": run.gradients.T[axes],
        "momentum_parts": carried,
        "gradient_parts": moves[axes] - carried,
        "buffers": None if buffers is None else buffers[axes],
        "lookahead_losses": run.objective.values(run.lookaheads.T) if len(axes) == 1 else None,
    }
