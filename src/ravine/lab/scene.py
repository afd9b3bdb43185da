"""A scenario together with its loss: what every view is computed from."""

from dataclasses import dataclass

from ravine.engine.compare import Comparison, compare
from ravine.engine.problem import ProblemOptions, Progress, pose
from ravine.lab.scenario import Scenario
from ravine.objectives import Objective


def unheard(done: int, total: int) -> None:
    """Progress that nobody follows."""


@dataclass(frozen=True)
class Scene:
    scenario: Scenario
    objective: Objective
    progress: Progress = unheard
    """Long work calls this as it goes. A host raises in it to abandon the work."""

    def __post_init__(self) -> None:
        pose(self.objective, **self.options)

    @property
    def options(self) -> ProblemOptions:
        s = self.scenario
        return {"start": s.start, "steps": s.steps, "noise": s.noise, "seed": s.seed}

    @property
    def coordinates(self) -> tuple[str, ...]:
        return self.objective.coordinate_names(len(self.scenario.start))

    def compare(self, seed: int | None = None) -> Comparison:
        self.progress(0, 1)
        settings = {method: self.scenario.setting(method) for method in self.scenario.methods}
        options = self.options if seed is None else self.options | {"seed": seed}
        return compare(
            self.objective,
            self.scenario.methods,
            lr={method: setting.lr for method, setting in settings.items()},
            momentum={method: setting.momentum for method, setting in settings.items()},
            **options,
        )
