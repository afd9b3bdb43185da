"""A table's views."""

from typing import TypedDict

import numpy as np

from ravine.engine.fit import FitRun, verdict
from ravine.engine.work import Work, wait_for
from ravine.lab.kinds.table.code import TableWriter
from ravine.lab.kinds.table.fitting import fits, fitter_of, loss_of
from ravine.lab.model.messages import for_the_page
from ravine.lab.model.scene import Scene
from ravine.lab.model.wire import Column
from ravine.lab.views import alarms, paths
from ravine.lab.views.code.programs import Programs, programs
from ravine.lab.views.landscape import LossGrid, ground
from ravine.objectives.table import TableLoss
from ravine.render.data import csv_text
from ravine.render.data.runs import CALL_COLUMNS
from ravine.render.wording import fit as fit_wording
from ravine.render.wording.runs import calls_made
from ravine.wording import number

WEIGHTS_PLOTTED = 6


class TableRun(paths.PathRun):
    excess: Column
    """The loss above its lowest."""


class ReportedMethod(TypedDict):
    method: str
    lr: float
    origin: str
    steps: str


class FitReport(TypedDict):
    model: str
    goal: str
    methods: list[ReportedMethod]
    soonest: str
    verdict: str
    notes: list[str]


class Weight(TypedDict):
    name: str
    share: float | None
    best: float | None
    last: dict[str, float | None]
    courses: dict[str, Column] | None


def by_rarity(loss: TableLoss) -> list[int]:
    """The weights' indices: rare features first, then the largest weights, the intercept last."""
    features = loss.data.features

    def rank(j: int) -> tuple[bool, float]:
        return not features[j - 1].rare, -abs(loss.best[j])

    return [*sorted(range(1, len(features) + 1), key=rank), 0]


def runs(scene: Scene) -> Work[list[TableRun] | None]:
    fitted = yield from wait_for(fits(scene))
    method_summaries = paths.method_summaries(scene)
    yield [_described(scene, method_summaries[key], run) for key, run in fitted.items()]


def _described(scene: Scene, summary: paths.MethodSummary, run: FitRun) -> TableRun:
    tuned = {"lr": run.lr, "momentum": run.momentum}
    reason = verdict.of_ending(loss_of(scene), run)
    return {
        **summary,
        "settings": {name: tuned.get(name, value) for name, value in summary["settings"].items()},
        "steps": run.steps,
        "outcome": run.outcome,
        "reason": reason,
        "alarm": alarms.failure(summary["label"], run.outcome, reason),
        "max_lr": None,
        "restarts": [],
        "calls": paths.calls(run),
        "positions": run.weights.T[scene.axes],
        "losses": run.losses,
        "excess": run.excess,
        "speeds": np.append(0, np.linalg.norm(np.diff(run.weights, axis=0), axis=1)),
    }


def landscape(scene: Scene) -> LossGrid:
    loss, found = loss_of(scene), ground(scene)
    remarks = [found["slice"]] if found["slice"] else []
    found["slice"] = " ".join(remarks + _units(loss, scene.axes)) or None
    found["reading"] = loss.name
    found["coordinates"] = _trained_names(loss)
    return found


def code(scene: Scene) -> Work[Programs | None]:
    fitted = yield from wait_for(fits(scene))
    yield programs(TableWriter(scene), fitted)


def report(scene: Scene) -> Work[FitReport | None]:
    # On the steps that `fit` records, so that the two cannot name different winners.
    fitted = yield from wait_for(fits(scene, every_step=False))
    fitter, loss = fitter_of(scene), loss_of(scene)
    standings, data = fitter.standings(fitted), loss.data

    def origin(method: str) -> str:
        entry = scene.methods[method]
        if "lr" in entry.settings:
            return "yours"
        return "tuned" if fitter.can_tune(entry.rule) else "untuned, from the curvature"

    model = f"{fit_wording.title(data)}: {fit_wording.size(data)}."
    if data.logistic:
        zero, one = data.classes
        model += f" “{one}” counts as 1, and “{zero}” counts as 0."
    yield {
        "model": model,
        "goal": fit_wording.goal(standings.target_loss, fitter.batch_size),
        "methods": [
            {
                "method": method,
                "lr": run.lr,
                "origin": origin(method),
                "steps": fit_wording.steps_to_goal(run, fitter.batch_size),
            }
            for method, run in standings.runs.items()
        ],
        "soonest": fit_wording.soonest(standings.runs.values(), fitter.batch_size),
        "verdict": verdict.of_run(fitter.workload, standings.best),
        "notes": [*map(for_the_page, loss.notes), *fit_wording.references(data)],
    }


def _trained_names(loss: TableLoss) -> list[str]:
    """Each weight as it is trained, with its unit where that is not the column's."""
    intercept, *features = loss.coordinates
    return [
        f"{intercept}, centred" if loss.centre.any() else intercept,
        *(
            name if scale == 1 else f"{name}, per {number(scale, 4)}"
            for name, scale in zip(features, loss.scale[1:].tolist(), strict=True)
        ),
    ]


def _units(loss: TableLoss, axes: list[int]) -> list[str]:
    """Why the picture has other numbers for these weights than the Weights panel has."""
    sentences = []
    for j in axes:
        name, scale = loss.coordinates[j], float(loss.scale[j])
        if j == 0 and loss.centre.any():
            sentences.append("The intercept here is at the scaled columns' means, not at 0.")
        elif scale != 1:
            sentences.append(
                f"The weight of {name} is trained per {number(scale, 4)} of its units; "
                "under Weights it is per 1."
            )
    return sentences


def weights(scene: Scene) -> Work[list[Weight] | None]:
    """Every coefficient in its column's own units, with the course of the first few."""
    fitted = yield from wait_for(fits(scene))
    loss = loss_of(scene)
    best = loss.coefficients(loss.best)
    courses = {method: run.coefficients.T for method, run in fitted.items()}
    order = by_rarity(loss)
    plotted = list(dict.fromkeys([*scene.axes, *order]))[:WEIGHTS_PLOTTED]
    yield [
        {
            "name": loss.coordinates[j],
            "share": loss.data.features[j - 1].share if j else None,
            "best": None if loss.separable else best[j],
            "last": {method: course[j, -1] for method, course in courses.items()},
            "courses": {m: course[j] for m, course in courses.items()} if j in plotted else None,
        }
        for j in order
    ]


def csv(scene: Scene) -> Work[str | None]:
    fitted = yield from wait_for(fits(scene))
    # With a prefix, since a column may well be called step, loss or intercept.
    names = [f"weight_{feature.name}" for feature in loss_of(scene).data.features]
    with_calls = any(map(calls_made, fitted.values()))
    header = ["method", "step", "loss", "intercept", *names, *(CALL_COLUMNS if with_calls else [])]
    rows = []
    for method, run in fitted.items():
        for step, loss in enumerate(run.losses.tolist()):
            calls = [run.gradient_calls[step], run.loss_calls[step]] if with_calls else []
            rows.append([method, step, loss, *run.coefficients[step].tolist(), *calls])
    yield csv_text([header, *rows])
