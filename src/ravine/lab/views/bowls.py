"""Why momentum is faster on a quadratic: each direction apart, the regimes, and the √κ law."""

import math
from functools import lru_cache
from itertools import count

import numpy as np

from ravine import rules, theory
from ravine.engine.run import Run
from ravine.engine.run import run as single_run
from ravine.lab.bowl import Bowl, bowl_of, is_covered
from ravine.lab.scene import Scene
from ravine.objectives.objective import Floats

DIRECTIONS_SHOWN = 6
LEFT = 1e-3
"""A run has arrived once this share of its distance is left."""
LARGEST_KAPPA = 1000
_KAPPAS = (2, 4, 10, 20, 40, 100, 200, 400, 1000)
_COLUMNS, _ROWS = 96, 64
_EDGE_POINTS = 161


def _bowl(scene: Scene) -> Bowl:
    return bowl_of(scene.objective, scene.scenario.start)


@np.errstate(all="ignore")
def directions(scene: Scene) -> dict[str, object]:
    """Each run along the eigenvectors, from the flattest to the steepest."""
    bowl, runs = _bowl(scene), scene.runs
    d = len(bowl.centre)
    shown = np.linspace(0, d - 1, min(d, DIRECTIONS_SHOWN)).round().astype(int)
    curvatures = bowl.shape.eigenvalues[shown]
    return {
        "count": d,
        "curvatures": curvatures,
        "runs": [
            {
                "method": run.key,
                "errors": bowl.shape.components(run.positions - bowl.centre).T[shown],
                "velocities": bowl.shape.components(run.velocities)[:, 0],
                "rates": [_rate(run, curvature) for curvature in curvatures],
                "damping": _damping(run, bowl.flattest),
            }
            for run in runs
        ],
        "critical": next((_critical(run, bowl) for run in runs if _is_damped(run)), None),
    }


def _has_theory(run: Run) -> bool:
    return is_covered(run.rule) and max(map(len, run.schedules)) == 1


def _is_damped(run: Run) -> bool:
    return _has_theory(run) and run.rule.uses_momentum


def _rate(run: Run, curvature: float) -> float | None:
    return theory.rate(run.rule, run.lr, run.momentum, curvature) if _has_theory(run) else None


def _damping(run: Run, curvature: float) -> str:
    if not _has_theory(run):
        return ""
    regime = theory.regime(run.rule, run.lr, run.momentum, curvature)
    critical = theory.critical_momentum(run.rule, run.lr, curvature) if _is_damped(run) else None
    if critical is not None and math.isclose(run.momentum, critical, abs_tol=1e-6):
        return "critically damped"
    return {"smooth": "overdamped", "ringing": "underdamped"}.get(regime, regime)


def _critical(run: Run, bowl: Bowl) -> dict[str, object] | None:
    """The flattest direction of this run, had it had just the momentum for critical damping."""
    momentum = theory.critical_momentum(run.rule, run.lr, bowl.flattest)
    if momentum is None:
        return None
    path = single_run(
        "parabola",
        parameters={"a": bowl.flattest},
        start=bowl.shape.components(run.positions[0] - bowl.centre)[0],
        method=run.rule,
        lr=run.lr,
        momentum=momentum,
        steps=run.problem.steps,
    )
    return {
        "method": run.key,
        "momentum": momentum,
        "errors": path.positions[:, 0],
        "velocities": path.velocities[:, 0],
    }


def regimes(scene: Scene) -> dict[str, object]:
    """For the first method with momentum: its worst rate at each setting, and the regimes' edges.

    Cells are even in √η and in momentum, row by row from the bottom left."""
    bowl = _bowl(scene)
    covered = {key: one.rule for key, one in scene.methods.items() if is_covered(one.rule)}
    key = next((key for key, rule in covered.items() if rule.uses_momentum), None)
    if key is None:
        raise ValueError("This map is for heavy ball or Nesterov. Add one to the methods.")
    rule, momenta = covered[key], np.linspace(0, 1, _EDGE_POINTS)
    stable = theory.stability_bound(rule, momenta) / bowl.steepest
    rings_from, rings_to = theory.ringing_bounds(rule, momenta)
    largest = 1.1 * stable.max()
    across, up = ((np.arange(size) + 0.5) / size for size in (_COLUMNS, _ROWS))
    lr, momentum = np.meshgrid(largest * across**2, up)
    ends = (bowl.flattest, bowl.steepest)
    rates = np.max([theory.rates(rule, lr * end, momentum) for end in ends], axis=0)
    return {
        "method": key,
        # Without momentum, either rule is plain descent.
        "marked": [key for key, one in covered.items() if one.family in ("gd", rule.family)],
        "largest_lr": largest,
        "columns": _COLUMNS,
        "rates": rates.ravel(),
        "edges": {
            "creeping": np.minimum(rings_from / bowl.flattest, stable),
            "zigzagging": np.minimum(rings_to / bowl.steepest, stable),
            "stable": stable,
        },
        "best": theory.optimal(rule, *ends)._asdict(),
        "is_round": bowl.flattest == bowl.steepest,
    }


def law(scene: Scene) -> dict[str, object]:
    """How many updates each method needs at its best setting, by κ: measured, and in theory."""
    bowl = _bowl(scene)
    kappa = bowl.shape.condition_number
    spectrum = bowl.shape.eigenvalues / bowl.steepest
    d = max(2, len(spectrum))
    others = tuple(tuple(np.geomspace(1 / other, 1, d)) for other in _KAPPAS)
    smooth = np.geomspace(1, LARGEST_KAPPA, 60)
    families: dict[str, str] = {}
    for key, one in scene.methods.items():
        if is_covered(one.rule):
            families.setdefault(one.rule.family or "", key)
    if not families:
        raise ValueError("The law is for plain descent, heavy ball and Nesterov. Add one of them.")
    near = kappa <= LARGEST_KAPPA * (1 + 1e-9)
    return {
        "left": LEFT,
        "kappa": kappa,
        "kappas": np.array(_KAPPAS),
        "smooth": smooth,
        "methods": [
            {
                "method": key,
                "grows_as": "κ" if family == "gd" else "√κ",
                "measured": _measured(family, others),
                "theory": np.array([_in_theory(family, other) for other in smooth]),
                "measured_here": _measured(family, (tuple(spectrum),))[0] if near else None,
                "theory_here": _in_theory(family, kappa),
            }
            for family, key in families.items()
        ],
    }


def _in_theory(method: str, kappa: float) -> float:
    rate = theory.optimal(method, 1, kappa).rate
    return max(1, math.log(LEFT) / math.log(rate)) if rate > 0 else 1


@lru_cache(maxsize=256)
def _measured(method: str, spectra: tuple[tuple[float, ...], ...]) -> Floats:
    """On each of these bowls at once, from 1 along every direction."""
    rule, curvatures = rules.get(method), np.transpose(spectra)
    lr, momentum, _ = np.transpose([theory.optimal(rule, one[0], one[-1]) for one in spectra])
    values = rule.values(lr=lr, momentum=momentum)
    x, needed = np.ones(curvatures.shape), np.zeros(len(spectra))
    state, away = rule.at_rest(x), needed == 0
    for step in count():
        away &= (x * x).sum(axis=0) > LEFT**2 * len(x)
        if not away.any():
            break
        needed += away
        *_, x, state = rule.advance(x, state, step, values, curvatures.__mul__)
    return needed
