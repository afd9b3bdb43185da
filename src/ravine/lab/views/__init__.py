"""What the page can ask about a scenario. `frontend/src/model/answers.ts` has each one's type."""

from collections.abc import Callable
from typing import NamedTuple

from ravine.lab.scene import Scene
from ravine.lab.views import (
    arithmetic,
    bowls,
    code,
    cuts,
    ensembles,
    landscape,
    maps,
    memory,
    paths,
    tables,
)
from ravine.lab.views.network import geometry, race, trials


class View(NamedTuple):
    compute: Callable[[Scene], object]
    """Gives the answer, or if it is slow, `Pieces` of work that end in it."""
    depends: tuple[str, ...]
    """The page asks again only when one of these fields of the scenario changes.
    `held` stands for the coordinates of the start that are not on screen, and `rules` for
    the user's own rules, apart from their step size and momentum."""


_LOSS = ("lesson", "objective", "table", "network", "parameters")
_PROBLEM = (*_LOSS, "start", "steps", "noise", "seed", "batch_size")
_RUNS = (*_PROBLEM, "methods", "lr", "momentum", "own", "tuned")


def _without(fields: tuple[str, ...], field: str) -> tuple[str, ...]:
    return tuple(other for other in fields if other != field)


VIEWS = {
    "runs": View(paths.runs, (*_RUNS, "axes", "parts")),
    "steps": View(paths.steps, (*_RUNS, "axes")),
    "arithmetic": View(arithmetic.arithmetic, (*_RUNS, "axes")),
    "csv": View(paths.csv, _RUNS),
    "memory": View(memory.memory, _RUNS),
    "landscape": View(landscape.landscape, (*_LOSS, "view", "axes", "held")),
    "maps": View(maps.maps, (*_PROBLEM, "rules")),
    "coarse_maps": View(maps.coarse_maps, (*_PROBLEM, "rules")),
    "best": View(maps.best, (*_PROBLEM, "methods", "own")),
    "basins": View(ensembles.basins, (*_without(_RUNS, "start"), "view", "axes")),
    "seeds": View(ensembles.seeds, _without(_RUNS, "seed")),
    "directions": View(bowls.directions, _RUNS),
    "regimes": View(bowls.regimes, (*_LOSS, "methods", "own")),
    "law": View(bowls.law, (*_LOSS, "methods", "own")),
    "sections": View(cuts.sections, (*_LOSS, "view", "axes")),
    "chord": View(cuts.chord, (*_LOSS, "view", "axes", "start")),
    "weights": View(tables.weights, (*_RUNS, "axes")),
    "report": View(tables.report, _RUNS),
    "plane": View(geometry.plane, _RUNS),
    "curvature": View(geometry.curvature, _RUNS),
    "starts": View(trials.starts, _without(_RUNS, "seed")),
    "code": View(code.snippets, _RUNS),
}
_ON_A_NETWORK = {
    "runs": race.runs,
    "landscape": race.landscape,
    "maps": trials.maps,
    "best": trials.best,
    **{kind: VIEWS[kind].compute for kind in ("csv", "code", "plane", "curvature", "starts")},
}
# The requests that can take seconds. They give way to the others, and the page abandons one as
# soon as it is out of date.
SLOW = ("maps", "coarse_maps", "best", "basins", "seeds", "replay", "plane", "curvature", "starts")
# The page first asks for a sketch, and shows that while it waits for the view itself.
SKETCHES = {"maps": "coarse_maps"}


def computed(kind: str, scene: Scene) -> object:
    if not scene.scenario.network:
        return VIEWS[kind].compute(scene)
    if kind not in _ON_A_NETWORK:
        raise ValueError(f"A network has no view of {kind}.")
    return _ON_A_NETWORK[kind](scene)
