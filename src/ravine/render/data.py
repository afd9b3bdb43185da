"""Results as strict JSON and as CSV, with every digit."""

import csv
import io
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from ravine.engine.run import Run
from ravine.engine.sweep import Sweep
from ravine.objectives.network import Network
from ravine.objectives.objective import Floats

_MOTION = ("positions", "velocities", "lookaheads", "gradients", "losses")
_SCORES = ("losses", "accuracies", "held_out_losses", "held_out_accuracies")
SCORE_COLUMNS = ("method", "step", "loss", "accuracy", "held_out_loss", "held_out_accuracy")


def fraction_text(number: Fraction) -> str:
    # By way of Decimal, since Python will not print an int of over 4,300 digits.
    return f"{Decimal(number.numerator)}/{Decimal(number.denominator)}".removesuffix("/1")


def plain(value: Any) -> Any:
    """What JSON can hold: null for a number that is not finite, "15/16" for a fraction."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype == float and np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Fraction):
        return fraction_text(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def json_text(value: Any) -> str:
    return json.dumps(plain(value), allow_nan=False)


def _csv_cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip()[:1] in tuple("=+-@"):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return fraction_text(value) if isinstance(value, Fraction) else value


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    return text.getvalue()


def _problem_record(result: Run | Sweep) -> dict[str, Any]:
    problem, objective = result.problem, result.objective
    return {
        "objective": objective.name,
        "reading": objective.reading,
        "coordinates": objective.coordinate_names(problem.dimension),
        "parameters": {name: float(value) for name, value in objective.parameters.items()},
        "start": problem.start,
        "steps": problem.steps,
        "noise": problem.noise,
        "seed": problem.seed,
        "batch_size": problem.batch_size,
        "target": problem.target,
    }


def _setting(value: Any) -> Any:
    if isinstance(value, str | bool | None):
        return value
    return None if callable(value) else np.array(value, dtype=float)


def _run_record(run: Run) -> dict[str, Any]:
    on_network = isinstance(run.objective, Network)
    return {
        "method": run.method,
        "label": run.label,
        "lr": _setting(run.lr),
        "momentum": _setting(run.momentum),
        "settings": {name: _setting(value) for name, value in run.rule.own_settings.items()},
        "outcome": run.outcome,
        "reason": run.reason,
        "steps_to_target": run.steps_to_target,
        "overshoots": run.overshoots,
        **{name: getattr(run, name) for name in (_SCORES if on_network else _MOTION)},
        **({"weights": run.positions[-1]} if on_network else {}),
    }


def runs_json(runs: Sequence[Run]) -> str:
    return json_text({**_problem_record(runs[0]), "runs": [*map(_run_record, runs)]})


def runs_csv(runs: Sequence[Run]) -> str:
    """A row for each method and step. Its gradient is the one that led to it."""
    names = runs[0].coordinates
    quantities = ("position", "velocity", "lookahead", "gradient")

    def rows() -> Iterator[list[object]]:
        yield ["method", "step", "loss", *(f"{q}_{name}" for q in quantities for name in names)]
        for run in runs:
            gradients = [[None] * len(names), *run.gradients.tolist()]
            motion = np.hstack([run.positions, run.velocities, run.lookaheads]).tolist()
            for step, loss in enumerate(run.losses.tolist()):
                yield [run.key, step, loss, *motion[step], *gradients[step]]

    def scores() -> Iterator[Sequence[object]]:
        yield SCORE_COLUMNS
        for run in runs:
            table = np.column_stack([getattr(run, name) for name in _SCORES]).tolist()
            yield from ([run.key, step, *row] for step, row in enumerate(table))

    return csv_text(scores() if isinstance(runs[0].objective, Network) else rows())


def _counts(steps: Floats) -> list[list[int | None]]:
    return [[int(n) if n < math.inf else None for n in row] for row in steps.tolist()]


def sweep_json(grid: Sweep) -> str:
    return json_text(
        {
            **_problem_record(grid),
            "method": grid.method,
            "settings": {name: _setting(value) for name, value in grid.rule.own_settings.items()},
            "best": grid.best and grid.best._asdict(),
            "advice": grid.advice,
            "lr": grid.lr,
            "momentum": grid.momentum,
            "edge": grid.edge,
            "losses": grid.losses,
            "steps_to_target": _counts(grid.steps_to_target),
            "steps_to_settle": _counts(grid.steps_to_settle),
            "outcomes": grid.outcomes,
        }
    )


def sweep_csv(grid: Sweep) -> str:
    def rows() -> Iterator[Sequence[object]]:
        yield "lr", "momentum", "loss", "steps_to_target", "steps_to_settle", "outcome"
        counts = map(_counts, (grid.steps_to_target, grid.steps_to_settle))
        columns = grid.losses.tolist(), *counts, grid.outcomes
        for momentum, *row in zip(grid.momentum.tolist(), *columns, strict=True):
            for lr, *cell in zip(grid.lr.tolist(), *row, strict=True):
                yield lr, momentum, *cell

    return csv_text(rows())
