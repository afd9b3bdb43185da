"""Every view that the page can ask for, and every panel that a lesson can name."""

from collections.abc import Callable
from typing import NamedTuple

from ravine.lab.model.scenario import LOSS
from ravine.lab.model.scene import PROBLEM, RUNS, Scene
from ravine.lab.views import (
    arithmetic,
    bowls,
    cuts,
    ensembles,
    landscape,
    maps,
    memory,
    needs,
    paths,
    race,
)
from ravine.lab.views.code import programs
from ravine.lab.views.needs import Need
from ravine.lab.views.training import geometry, starts

# A view may also depend on these, which the page's `model/scenario.ts` works out from the fields.
HELD_COORDINATES = "held"
"""The coordinates of the start that are not on screen."""
MAPPED = "mapped"
"""The methods on screen, apart from their step size and momentum."""


class View(NamedTuple):
    compute: Callable[[Scene], object] | None
    """A function that returns the answer, or a generator of the answer so far, which yields None
    until it has one to show. A scene's `kind_views` take its place. None if only an adapter
    provides the view."""
    depends: tuple[str, ...]
    """The page asks again only when one of these fields of the scenario changes."""
    needs: Need = needs.NOTHING
    is_slow: bool = False
    """Whether it can take seconds. It then gives way to the others, and the page abandons it as
    soon as it is out of date."""


def _runs_but(field: str) -> tuple[str, ...]:
    return tuple(other for other in RUNS if other != field)


_FRAME = ("view", "stretch", "axes")
VIEWS = {
    "runs": View(race.runs, (*RUNS, "axes", "parts")),
    "landscape": View(landscape.landscape, (*LOSS, *_FRAME, HELD_COORDINATES)),
    "endings": View(race.endings, RUNS),
    "bounds": View(race.bounds, (*RUNS, "bound")),
    "csv": View(race.csv, RUNS),
    "code": View(programs.code, RUNS),
    "steps": View(paths.steps, (*RUNS, "axes"), needs.PATHS),
    "arithmetic": View(arithmetic.arithmetic, (*RUNS, "axes"), needs.PATHS),
    "memory": View(memory.memory, RUNS, needs.PATHS),
    "maps": View(maps.maps, (*PROBLEM, "rules", MAPPED), needs.SHARED_SETTINGS, is_slow=True),
    "coarse_maps": View(maps.coarse_maps, (*PROBLEM, "rules", MAPPED), needs.PATHS, is_slow=True),
    "best": View(maps.best, RUNS, needs.SHARED_SETTINGS, is_slow=True),
    "basins": View(ensembles.basins, (*_runs_but("start"), *_FRAME), needs.PATHS, is_slow=True),
    "seeds": View(ensembles.seeds, _runs_but("seed"), needs.PATHS, is_slow=True),
    "directions": View(bowls.directions, RUNS, needs.PATHS),
    "regimes": View(bowls.regimes, (*LOSS, "methods", "rules", "own"), needs.PATHS),
    "law": View(bowls.law, (*LOSS, "methods", "rules", "own"), needs.PATHS),
    "sections": View(cuts.sections, (*LOSS, "view", "axes"), needs.PATHS),
    "chord": View(cuts.chord, (*LOSS, "view", "axes", "start"), needs.PATHS),
    "weights": View(None, (*RUNS, "axes"), needs.FIT),
    "report": View(None, RUNS, needs.FIT),
    "units": View(None, RUNS, needs.TRAINING),
    "plane": View(geometry.plane, RUNS, needs.TRAINING, is_slow=True),
    "curvature": View(geometry.curvature, RUNS, needs.TRAINING, is_slow=True),
    "starts": View(starts.starts, _runs_but("seed"), needs.RANDOM_STARTS, is_slow=True),
}
SLOW = ("replay", *(name for name, view in VIEWS.items() if view.is_slow))
SKETCHES = {"maps": "coarse_maps"}
"""Where coordinates are shown, the page first asks for a sketch, and shows that while it waits."""


class LessonPanel(NamedTuple):
    view: str
    narrower_need: Need | None = None
    """If it needs more of a loss than its view does."""

    @property
    def needs(self) -> Need:
        return self.narrower_need or VIEWS[self.view].needs


# By their names in the front end's panels/registry.ts.
PANELS = {
    "accuracy": LessonPanel("runs", needs.HELD_OUT_ACCURACY),
    "arithmetic": LessonPanel("arithmetic"),
    "basins": LessonPanel("basins", needs.DRAWABLE),
    "chord": LessonPanel("chord", needs.SURFACE),
    "curvature": LessonPanel("curvature"),
    "directions": LessonPanel("directions", needs.BOWL),
    "held-out": LessonPanel("runs", needs.HELD_OUT_LOSS),
    "law": LessonPanel("law", needs.BOWL),
    "learnt": LessonPanel("weights"),
    "loss": LessonPanel("runs"),
    "maps": LessonPanel("maps"),
    "memory": LessonPanel("memory", needs.VELOCITY),
    "methods": LessonPanel("runs"),
    "outcomes": LessonPanel("endings"),
    "plane": LessonPanel("plane"),
    "portrait": LessonPanel("directions", needs.BOWL),
    "position": LessonPanel("runs", needs.COORDINATES),
    "regimes": LessonPanel("regimes", needs.BOWL),
    "report": LessonPanel("report"),
    "sections": LessonPanel("sections", needs.SURFACE),
    "seeds": LessonPanel("seeds"),
    "speed": LessonPanel("runs", needs.COORDINATES),
    "starts": LessonPanel("starts"),
    "steps": LessonPanel("steps"),
    "unrolled": LessonPanel("memory", needs.VELOCITY),
    "velocity": LessonPanel("steps"),
    "weights": LessonPanel("weights"),
}


def computed(name: str, scene: Scene) -> object:
    """The view's answer, or the generator of it."""
    view = VIEWS[name]
    compute = scene.kind_views.get(name, view.compute)
    if compute is None or not view.needs.is_met(scene):
        raise ValueError(f"The view of {name} is for {view.needs.words}.")
    return compute(scene)
