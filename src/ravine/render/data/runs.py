"""Runs as JSON and as CSV."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ravine.engine.run import Run
from ravine.render.data.formats import csv_number_lines, csv_text, json_text
from ravine.render.data.records import own_settings_record, problem_record, setting_record
from ravine.render.wording.metrics import names_of
from ravine.render.wording.runs import calls_made

# Not gradient_calls, which is the gradient's column for a coordinate named "calls".
CALL_COLUMNS = ["calls_of_gradient", "calls_of_loss"]
"""The last columns, where some run took other than one gradient a step, or the loss."""


def runs_json(runs: Sequence[Run]) -> str:
    return json_text(problem_record(runs[0].problem) | {"runs": [_record(run) for run in runs]})


def _record(run: Run) -> dict[str, Any]:
    record = {
        "method": run.method,
        "label": run.label,
        "lr": setting_record(run.lr),
        "momentum": setting_record(run.momentum),
        "settings": own_settings_record(run.rule),
        "outcome": run.outcome,
        "reason": run.reason,
        "steps_to_target": run.steps_to_target,
        "steps_to_settle": run.steps_to_settle,
        "overshoots": run.overshoots,
        "gradient_calls": run.gradient_calls,
        "loss_calls": run.loss_calls,
    }
    curves = {"losses": run.losses, **run.metrics}
    if run.objective.snapshot_count:
        curves["scored_steps"] = run.scored_steps
    if not run.objective.shows_coordinates:
        return record | curves | {"weights": run.positions[-1]}

    path = {
        "positions": run.positions,
        "velocities": run.velocities,
        "lookaheads": run.lookaheads,
        "gradients": run.gradients,
    }
    if not run.keeps_every_step:
        path["kept_steps"] = run.kept_steps
    return record | path | curves


def runs_csv(runs: Sequence[Run]) -> str:
    """A row for each method and step. Its gradient is the one that led to it."""
    objective = runs[0].objective
    header = ["method", "step", "loss"]
    header += [names_of(metric).column for metric in objective.metric_names]
    if objective.shows_coordinates:
        for quantity in ("position", "velocity", "lookahead", "gradient"):
            header += [f"{quantity}_{name}" for name in runs[0].coordinates]
    with_calls = any(map(calls_made, runs))
    if with_calls:
        header += CALL_COLUMNS

    lines = [csv_text([header])]
    for run in runs:
        method = csv_text([[run.key]]).removesuffix("\n")
        rows = csv_number_lines(np.column_stack([run.losses, *run.metrics.values()]))
        if objective.shows_coordinates:
            rows = map(",".join, zip(rows, _path_cells(run), strict=True))
        if with_calls:
            calls = csv_number_lines(np.column_stack([run.gradient_calls, run.loss_calls]))
            rows = map(",".join, zip(rows, calls, strict=True))
        lines += (
            f"{method},{step},{row}\n" for step, row in zip(run.scored_steps, rows, strict=True)
        )
    return "".join(lines)


def _path_cells(run: Run) -> Iterator[str]:
    """For each step, the cells of the path. They are empty where the run did not keep it."""
    steps = run.kept_steps.tolist()
    states = np.column_stack([run.positions, run.velocities, run.lookaheads])
    state_at = dict(zip(steps, csv_number_lines(states), strict=True))
    gradient_at = dict(zip(steps[:-1], csv_number_lines(run.gradients), strict=True))
    no_state = "," * (states.shape[1] - 1)
    no_gradient = "," * (run.problem.dimension - 1)
    for step in range(run.steps + 1):
        yield f"{state_at.get(step, no_state)},{gradient_at.get(step - 1, no_gradient)}"
