"""A scenario together with its loss: what every view is computed from."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from ravine.engine.compare import Comparison, compare
from ravine.engine.methods import Entry
from ravine.engine.problem import Problem, ProblemOptions, Progress, pose
from ravine.engine.run import Run
from ravine.lab.bowl import bowl_of
from ravine.lab.given import Given
from ravine.lab.methods import Own, contestants, rule_of
from ravine.lab.scenario import Scenario
from ravine.lab.streaming import Turn
from ravine.objectives import Objective

LOSS = ("lesson", "objective", "table", "network", "parameters")
PROBLEM = (*LOSS, "start", "steps", "noise", "seed", "batch_size")
RUNS = (*PROBLEM, "methods", "lr", "momentum", "own", "tuned")
"""The fields of a scenario that decide its runs."""


def unheard(done: int, total: int) -> None:
    """Progress that nobody follows."""


@dataclass(frozen=True)
class Scene:
    scenario: Scenario
    objective: Objective
    progress: Progress = unheard
    """Long work calls this as it goes. A host raises in it to abandon the work."""
    given: Given = field(default_factory=Given)
    turn: Turn = field(default_factory=Turn)

    def __post_init__(self) -> None:
        _ = self.problem

    @cached_property
    def problem(self) -> Problem:
        return pose(self.objective, **self.options)

    @property
    def options(self) -> ProblemOptions:
        s = self.scenario
        options: ProblemOptions = {"steps": s.steps, "noise": s.noise, "seed": s.seed}
        return options | {"batch_size": s.batch_size} if s.network else options | {"start": s.start}

    @property
    def coordinates(self) -> tuple[str, ...]:
        return self.objective.coordinate_names(len(self.scenario.start))

    @cached_property
    def own(self) -> Own:
        """The settings that methods do not share: the scenario's, over any that are tuned."""
        s = self.scenario
        if not s.tuned or s.table:
            return s.own
        bowl = bowl_of(self.objective, s.start)
        return {k: bowl.best(rule_of(k, s.own, self.given)) | s.own.get(k, {}) for k in s.methods}

    @cached_property
    def methods(self) -> dict[str, Entry]:
        """By key. On a table nothing is shared, and what is not a method's own is left to tune."""
        s = self.scenario
        shared = {} if s.table else {"lr": s.lr, "momentum": s.momentum}
        return contestants(s.methods, self.own, shared, self.given)

    @property
    def runs(self) -> list[Run]:
        """Made once, for the main picture and all the panels that follow it."""
        self.progress(0, 1)
        question = self.scenario.model_dump_json(include={*RUNS})
        return list(self.turn.tasks.latest("runs", {question: self.compare})[0].runs)

    def compare(self, seed: int | None = None) -> Comparison:
        methods = {key: {"method": one.rule, **one.settings} for key, one in self.methods.items()}
        options = self.options if seed is None else self.options | {"seed": seed}
        runs = compare(self.objective, methods, **options).runs
        return Comparison([replace(run, label=self.methods[run.key].label) for run in runs])
