"""Stability maps for the loss on screen, and each method's best setting."""

import math
from functools import partial
from typing import NotRequired, TypedDict, cast

import numpy as np

from ravine import rules
from ravine.engine import methods
from ravine.engine.loop.sweep_kernel import is_traced
from ravine.engine.methods import MethodEntry
from ravine.engine.outcome import Outcome
from ravine.engine.run import run_entry
from ravine.engine.sweep import Sweep
from ravine.engine.sweep.best import Best
from ravine.engine.sweep.grid import Grid
from ravine.engine.sweep.step_size import tuning_step_size
from ravine.engine.work import Work, wait_for
from ravine.lab.model.cache import side_by_side
from ravine.lab.model.scene import PROBLEM, Scene
from ravine.lab.model.wire import Column
from ravine.lab.views import alarms
from ravine.lab.views.training import starts
from ravine.program import wasm
from ravine.render.wording.runs import target_digits
from ravine.rules import Rule
from ravine.wording import rounded

MAPPED = ("heavy-ball", "nesterov")
MAX_OTHER_MAPS = 3
SIZE = 128
MAX_COORDINATES = 50
# Cells × steps × coordinates in one map. Past it the grid gets coarser, down to a point.
_COMPILED_WORK, _PYTHON_WORK = 1e9, 2e5
_SMALLEST_SIZE = 8
_COARSENESS = 4
# After a best setting that draws an alarm, the search goes on below this share of its step size.
_BACKING_OFF = 0.9
# The same in one piece of work, which a slider may wait for. A browser's Python is slower.
_PIECE = 1e6 if wasm.AVAILABLE else 3e7

# Where a cell is a whole training, there are few: these multiples of the default step size.
# They are fewer than `sweep` takes, since someone is watching the map fill in.
_TRAINING_FACTORS = 2.0 ** np.arange(-2, 6)
_TRAINING_MOMENTA = np.linspace(0, 0.9, 7).round(2)
# Tuning has starts of its own, so that those in the comparison are new to it.
_TUNING_SEEDS = range(starts.STARTS, starts.STARTS + 8)


class BestCell(TypedDict):
    lr: float
    momentum: float
    loss: float
    steps_to_target: int | None
    steps_to_settle: int | None
    outcome: str


class StabilityMap(TypedDict):
    method: str
    lr: Column
    momentum: Column
    steps_to_settle: Column
    losses: Column
    """NaN where the run diverged or left the domain, and infinite where it is still to come."""
    edge: Column | None
    best: BestCell | None
    advice: str
    """What the best setting does, or why there is none."""


class Maps(TypedDict):
    target: float | None
    target_digits: int
    maps: list[StabilityMap]


class Tuned(TypedDict):
    lr: float
    momentum: NotRequired[float]


def maps(scene: Scene) -> Work[Maps | None]:
    """Of the methods that `_mapped` chooses."""
    if not scene.objective.shows_coordinates:
        yield from _training_maps(scene)
        return
    described = []
    for key, rule in _mapped(scene).items():
        sweep = yield from wait_for(_sweeping(scene, rule))
        best = yield from wait_for(_choosing_stable(sweep))
        described.append(_described(key, sweep, best, _advice(sweep, best)))
    yield _with_target(scene, described)


def coarse_maps(scene: Scene) -> Work[Maps | None]:
    """Coarse maps, shown while the full ones are made. They mark no best setting."""
    described = []
    for key, rule in _mapped(scene).items():
        sweep = yield from wait_for(_sweeping(scene, rule, _COARSENESS))
        described.append(_described(key, sweep))
    yield _with_target(scene, described)


def best(scene: Scene) -> Work[dict[str, Tuned | str] | None]:
    """Each method's best setting, from searches of equal size, or else why it has none."""
    found: dict[str, Tuned | str] = {}
    searched = set()
    for key, entry in scene.methods.items():
        momentum = _kept_momentum(scene, entry)
        search = entry.rule.fingerprint(), momentum
        is_repeat = search in searched
        searched.add(search)
        if is_repeat:
            found[key] = "Its best would only repeat another run of the same method."
        elif not scene.objective.shows_coordinates:
            starts.check_size(scene)
            tuning = scene.method_task("step size", entry, partial(_tuning, scene))
            lr = yield from wait_for(iter(tuning))
            assert lr is not None
            found[key] = {"lr": lr}
        else:
            sweep = yield from wait_for(_sweeping(scene, entry.rule, momentum=momentum))
            cell = yield from wait_for(_choosing_stable(sweep))
            if cell:
                found[key] = {"lr": cell.lr, "momentum": cell.momentum}
            else:
                found[key] = _advice(sweep, None)
    yield found


def _kept_momentum(scene: Scene, entry: MethodEntry) -> float | None:
    """Two runs of one rule each keep their momentum, or the search would make them the same."""
    rule = entry.rule.fingerprint()
    twins = [other for other in scene.methods.values() if other.rule.fingerprint() == rule]
    momentum = scene.settings_of(entry.key).get("momentum")
    return momentum if len(twins) > 1 and isinstance(momentum, float | int) else None


def _choosing_stable(sweep: Sweep) -> Work[Best | None]:
    """The best setting at which the page raises no alarm. A lucky run may do well at a step size
    that is past its limit."""
    below = math.inf
    while best := (yield from wait_for(sweep.choosing_best(below))):
        if _is_stable(sweep, best):
            break
        below = _BACKING_OFF * best.lr
    yield best


def _is_stable(sweep: Sweep, best: Best) -> bool:
    edge = math.inf if sweep.edge is None else np.interp(best.momentum, sweep.momentum, sweep.edge)
    if best.lr > edge and best.steps_to_settle is None and best.outcome is not Outcome.CONVERGED:
        return False
    settings = {"lr": best.lr, "momentum": best.momentum}
    settings = {name: value for name, value in settings.items() if name in sweep.rule.settings}
    return not alarms.alarm(run_entry(sweep.problem, MethodEntry("", "", sweep.rule, settings)))


def _advice(sweep: Sweep, best: Best | None) -> str:
    if best is None and sweep.best is not None:
        return "Every setting that does well here is unstable."
    return sweep.advice_on(best)


def _tuning(scene: Scene, entry: MethodEntry) -> Work[float | None]:
    rule = methods.with_default_settings(scene.problem, entry.rule, entry.settings)
    return tuning_step_size(scene.problem, rule, _TUNING_SEEDS)


def _mapped(scene: Scene) -> dict[str, Rule]:
    """Of the methods on screen: the user's own, heavy ball and Nesterov, or else the first few."""
    on_screen = {key: entry.rule for key, entry in scene.methods.items()}
    mapped = {key: rule for key, rule in on_screen.items() if not rule.built_in}
    for name in MAPPED:
        if any(rule.built_in and rule.name == name for rule in on_screen.values()):
            mapped.setdefault(name, rules.get(name))
    return mapped or dict(list(on_screen.items())[:MAX_OTHER_MAPS])


def _sweeping(
    scene: Scene, rule: Rule, coarseness: int = 1, momentum: float | None = None
) -> Work[Sweep]:
    """A few rows at a time, or only the row of this momentum."""
    dimension = scene.problem.dimension
    if dimension > MAX_COORDINATES:
        raise ValueError(f"The lab maps up to {MAX_COORDINATES} coordinates.")
    work = _COMPILED_WORK if is_traced(scene.problem, rule) else _PYTHON_WORK
    cell = scene.scenario.steps * dimension
    size = min(SIZE, math.isqrt(int(work / cell)), 4 * SIZE // dimension)
    size = max(_SMALLEST_SIZE, size) // coarseness
    rows_at_once = max(1, int(_PIECE / (size * cell)))
    if rule.text and not rule.trace:  # It is interpreted for each cell in turn.
        rows_at_once = 1
    return Grid.of(scene.problem, rule, momentum=momentum, size=size).sweeping(rows_at_once)


def _training_maps(scene: Scene) -> Work[Maps]:
    """They take seconds, so half of each is shown early."""
    starts.check_size(scene)
    tasks = {}
    for key, rule in _mapped(scene).items():
        work = partial(_training_map, scene, key, rule)
        tasks[key] = scene.cache.task("map", (key, scene.key(PROBLEM, [rule])), work)
    for so_far in side_by_side(tasks):
        yield _with_target(scene, list(so_far.values()))


def _training_map(scene: Scene, key: str, rule: Rule) -> Work[StabilityMap]:
    usual = methods.usual_lr(scene.problem, rule)
    lrs = [rounded(lr, 2) for lr in usual * _TRAINING_FACTORS]
    grid = Grid.of(scene.problem, rule, lrs, _TRAINING_MOMENTA if rule.uses_momentum else None)
    for sweep in grid.sweeping(rows_at_once=4):
        yield _described(key, sweep)
    best = yield from wait_for(sweep.choosing_best(), meanwhile=_described(key, sweep))
    yield _described(key, sweep, best, sweep.advice_on(best))


def _with_target(scene: Scene, described: list[StabilityMap]) -> Maps:
    problem = scene.problem
    return {"target": problem.target, "target_digits": target_digits(problem), "maps": described}


def _described(key: str, sweep: Sweep, best: Best | None = None, advice: str = "") -> StabilityMap:
    return {
        "method": key,
        "lr": sweep.lr,
        "momentum": sweep.momentum,
        "steps_to_settle": sweep.steps_to_settle.ravel(),
        "losses": np.where(sweep.failed, np.nan, sweep.losses).ravel(),
        "edge": sweep.edge,
        "best": cast(BestCell, best._asdict()) if best else None,
        "advice": advice,
    }
