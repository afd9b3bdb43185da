"""Scenarios on a table: minibatch runs, fair settings, and how each weight gets on."""

from collections.abc import Iterable

import numpy as np

from ravine import rules
from ravine.engine import limits
from ravine.engine.fit import tuning
from ravine.engine.fit.training import Batches, Course, History, Settings, descend
from ravine.engine.outcome import Outcome
from ravine.lab.scenario import Draft, Setting
from ravine.lab.scene import Scene
from ravine.objectives import Objective
from ravine.objectives.table import Sheet, TableLoss, Upload, read
from ravine.render.data import csv_text

METHODS = ["gd", "heavy-ball", "adagrad"]
STEPS = 600
WEIGHTS_PLOTTED = 6
MAX_CELLS_READ = 2 * 10**9
_TUNING_WORK = 3e6
_REDUCTION = 1e-6
_RUNAWAY = 1e6


def columns(source: Sheet | Upload) -> dict[str, object]:
    sheet = read(source)
    return {"name": sheet.name, "columns": list(sheet.columns)}


def _table(objective: Objective) -> TableLoss:
    if not isinstance(objective, TableLoss):
        raise ValueError("This view is for a table.")
    return objective


def _course(scenario: Draft, loss: TableLoss, steps: int) -> Course:
    whole = scenario.batch_size >= loss.data.rows
    course = Course.of(loss, None if whole else Batches(scenario.batch_size, scenario.seed))
    advice = "Take fewer steps, or use `ravine fit`."
    limits.check("cells to read", steps * _step_cost(course), MAX_CELLS_READ, advice)
    return course


def _step_cost(course: Course) -> int:
    """A logistic loss is measured on the whole table, after every step."""
    data = course.loss.data
    return course.step_cost + (data.x.size + 20 * data.rows if data.logistic else 0)


def _by_rarity(loss: TableLoss) -> list[int]:
    """The weights' indices: rare features first, then the largest weights, the intercept last."""
    features = loss.data.features

    def rank(j: int) -> tuple[bool, float]:
        return not features[j - 1].rare, -abs(loss.best[j])

    return [*sorted(range(1, len(features) + 1), key=rank), 0]


def completed(draft: Draft, loss: TableLoss) -> Draft:
    """Every method gets tuned settings. The view pairs a common feature with a rare one."""
    affordable = MAX_CELLS_READ // 10 // _step_cost(Course.of(loss))
    steps = draft.steps or max(20, min(STEPS, affordable), draft.updates or 0)
    methods = draft.methods if "methods" in draft.model_fields_set else METHODS
    own = draft.own or {}
    own = own | tuned(draft, loss, [method for method in methods if method not in own], steps)
    order = _by_rarity(loss)
    common = [j for j in order[1:] if j == 0 or not loss.data.features[j - 1].rare]
    chosen = {
        "steps": steps,
        "methods": methods,
        "own": own,
        "axes": draft.axes or [common[0], order[0]],
    }
    fixed = {"objective": "", "start": loss.start.tolist(), "noise": 0, "parts": False}
    return draft.model_copy(update=chosen | fixed | {"parameters": {}})


def tuned(
    scenario: Draft, objective: Objective, methods: Iterable[str], steps: int
) -> dict[str, Setting]:
    """The same search for each method. Momentum is held, or it could tune itself away."""
    course = _course(scenario, _table(objective), steps)
    found = {
        method: tuning.tune(
            course,
            rules.get(method),
            lr=None,
            momentum=tuning.USUAL_MOMENTUM,
            steps=steps,
            reduction=_REDUCTION,
            work=_TUNING_WORK,
        )
        for method in methods
    }
    return {m: Setting(lr=float(f"{lr:.3g}"), momentum=mu) for m, (lr, mu) in found.items()}


def traces(scene: Scene) -> dict[str, History]:
    scenario = scene.scenario
    course = _course(scenario, _table(scene.objective), scenario.steps)

    def trace(method: str) -> History:
        settings = Settings(**scenario.setting(method).model_dump())
        return descend(course, rules.get(method), settings, scenario.steps, 0, every_step=True)

    return {method: trace(method) for method in scenario.methods}


@np.errstate(all="ignore")
def runs(scene: Scene) -> list[dict[str, object]]:
    loss = _table(scene.objective)

    def described(method: str, trace: History) -> dict[str, object]:
        last, lowest = loss.lowest_loss + trace.excess[-1], loss.lowest_loss
        ran_away = trace.overflowed or trace.excess[-1] > _RUNAWAY * trace.excess[0]
        outcome = Outcome.DIVERGED if ran_away else Outcome.UNFINISHED
        moves = np.linalg.norm(np.diff(trace.weights, axis=0), axis=1)
        return {
            "method": method,
            **scene.scenario.setting(method).model_dump(),
            "steps": len(moves),
            "outcome": Outcome.CONVERGED if loss.agrees(trace.weights[-1], 1e-6) else outcome,
            "reason": f"Its {loss.measure} is {last:.6g}, and a direct solver's is {lowest:.6g}.",
            "positions": trace.weights.T[scene.scenario.axes],
            "losses": lowest + trace.excess,
            "excess": trace.excess,
            "speeds": np.append(0, moves),
            "overshoots": 0,
            "restarts": [],
        }

    return [described(*pair) for pair in traces(scene).items()]


def weights(scene: Scene) -> dict[str, object]:
    """Every coefficient in its column's own units, with the course of the first few."""
    loss = _table(scene.objective)
    data, best = loss.data, loss.coefficients(loss.best)
    courses = {
        method: loss.coefficients(trace.weights).T for method, trace in traces(scene).items()
    }
    order = _by_rarity(loss)
    plotted = list(dict.fromkeys([*scene.scenario.axes, *order]))[:WEIGHTS_PLOTTED]
    return {
        "summary": f"{loss.name}: {data.rows:,} rows, {len(data.features)} features.",
        "notes": loss.notes,
        "weights": [
            {
                "name": loss.coordinates[j],
                "share": data.features[j - 1].share if j else None,
                "best": None if loss.separable else best[j],
                "last": {method: course[j, -1] for method, course in courses.items()},
                "courses": {m: course[j] for m, course in courses.items()}
                if j in plotted
                else None,
            }
            for j in order
        ],
    }


def csv(scene: Scene) -> str:
    loss = _table(scene.objective)
    rows = [
        [method, step, loss.lowest_loss + excess, *coefficients]
        for method, trace in traces(scene).items()
        for step, (excess, coefficients) in enumerate(
            zip(trace.excess.tolist(), loss.coefficients(trace.weights).tolist(), strict=True)
        )
    ]
    return csv_text([["method", "step", "loss", *loss.coordinates], *rows])
