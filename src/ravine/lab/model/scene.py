"""A scenario together with its loss: what every view is computed from."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from ravine.engine.bounds import Bound, bounds
from ravine.engine.compare import Comparison
from ravine.engine.methods import MethodEntry, with_matrices
from ravine.engine.problem import Problem, ProblemOptions, make_problem
from ravine.engine.run import Run, run_entry, running
from ravine.engine.sheet import frames
from ravine.engine.work import Result, Work, finish
from ravine.lab.model import methods, texts
from ravine.lab.model.attachments import Attachments, is_attached
from ravine.lab.model.bowl import bowl_of
from ravine.lab.model.cache import KEPT, Cache, Task, side_by_side
from ravine.lab.model.scenario import LOSS, Draft, Range, Scenario, Setting, check_axes
from ravine.lab.model.wire import Bytes
from ravine.objectives import Objective, resolve
from ravine.objectives.objective import Floats
from ravine.rules import Rule
from ravine.rules.muon import MatrixRule

PROBLEM = (*LOSS, "start", "steps", "noise", "seed", "batch_size")
RUNS = (*PROBLEM, "methods", "rules", "lr", "momentum", "own", "tuned")
"""The fields of a scenario that decide its runs."""
_DISPLAY = {"log_log", "by_gradient_calls", "parts", "torch", "surface", "camera", "notation"}
_SUITING_ANY_LOSS = {"lesson", "methods", "rules", "noise", "seed", *_DISPLAY}
# A slider waits for one piece of each method's training.
_STEPS_IN_A_PIECE = 5

Opener = Callable[[Mapping[str, Any]], "Scene"]
"""Completes a partial scenario."""


class Scene:
    """It serves any `Objective` that a notebook gives, by the loss's contract alone.

    An adapter in `lab.kinds` is a subclass, which overrides what its kind does differently.
    """

    kind_fields: ClassVar[tuple[str, ...]] = ()
    """The fields of a scenario that only this kind has."""
    shared_sliders: ClassVar[tuple[str, ...]] = ("lr", "momentum", "noise", "seed")
    """Of the fields that every scenario has, those that a lesson may give a slider."""
    kind_sliders: ClassVar[tuple[str, ...]] = ()
    """The numbers within `kind_fields` that a lesson may give a slider."""
    kind_views: ClassVar[Mapping[str, Callable[[Any], object]]] = {}
    """By name, the views that it computes in its own way."""
    stage_views: ClassVar[tuple[str, ...]] = ()
    """Those that its main picture may ask for, besides the runs and the landscape."""
    menus: ClassVar[Mapping[str, list[str]]] = {}
    """The choices in its picker on the page."""
    free_lesson: ClassVar[str] = "explore"
    """The page on which a user chooses such a loss."""
    introduction: ClassVar[str] = (
        "Each method trains the same model from the same first weights. Tune the step sizes, so "
        "that the race is fair."
    )
    """That page's text, if the loss shows no coordinates."""
    tunes_each_method: ClassVar[bool] = False
    """Whether it is trained as by `ravine.fit`: from a fixed start, with no noise or schedule, and
    with each method at its own tuned step size."""

    # How a scenario names such a loss, and what it opens with.

    @classmethod
    def claims(cls, draft: Draft) -> bool:
        return True

    @classmethod
    def expand_shorthand(cls, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        """The fields, with any short way of asking for this kind written in full."""
        return fields

    @classmethod
    def fields_for(cls, objective: Objective, attachments: Attachments) -> dict[str, object] | None:
        """The fields that stand for this objective, if it is of this kind."""
        return {"objective": attachments.register(objective)}

    @classmethod
    def loss(cls, draft: Draft, attachments: Attachments) -> Objective:
        return resolve(attachments.lookup("loss", draft.objective or ""), draft.parameters)

    @classmethod
    def with_defaults(cls, draft: Draft, attachments: Attachments) -> Draft:
        """With what this kind chooses for itself. `opening.completing` chooses the rest."""
        loss, chosen = cls.loss(draft, attachments), dict[str, object]()
        if loss.example_count and "batch_size" not in draft.model_fields_set:
            chosen["batch_size"] = loss.example_count
        return draft.model_copy(update=chosen)

    @classmethod
    def options_of(cls, draft: Draft, loss: Objective) -> ProblemOptions:
        """The keywords of `ravine.run` that pose the problem."""
        return {
            "start": loss.random_start(draft.seed) if draft.start is None else draft.start,
            "steps": draft.steps,
            "noise": draft.noise,
            "seed": draft.seed,
            "batch_size": draft.batch_size if loss.example_count else None,
        }

    def __init__(
        self, scenario: Scenario, attachments: Attachments, cache: Cache | None = None
    ) -> None:
        self.scenario = scenario
        self.attachments = attachments
        self.cache = cache or Cache()
        self.objective = self.loss(scenario, attachments)
        self.options = self.options_of(scenario, self.objective)
        self.problem: Problem = make_problem(self.objective, **self.options)

    def check(self) -> None:
        """Refuses what the engine would, without making the runs."""
        for entry in self.methods.values():
            with_matrices(self.objective, entry.rule)
            methods.check(entry, self.problem.start, self.scenario.steps)

    def edited(self, changes: Mapping[str, Any], opener: Opener) -> Scenario:
        """The scenario after the user has changed its loss."""
        return opener(self.carried_over(changes) | dict(changes)).scenario

    def carried_over(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that suit the loss that these changes name."""
        kept = self.scenario.model_dump(include=_SUITING_ANY_LOSS)
        if "network" not in changes:
            suiting = [k for k, one in self.methods.items() if not isinstance(one.rule, MatrixRule)]
            kept["methods"] = suiting or None
        return kept | {"own": methods.labelled(self.scenario.own) or None}

    def picture(self, x: Floats) -> Bytes | None:
        """What a model has learnt at this position, if this kind can draw that."""
        return None

    # What is on screen.

    @property
    def coordinates(self) -> tuple[str, ...]:
        return self.objective.coordinate_names(self.problem.dimension)

    @property
    def axes(self) -> list[int]:
        """The coordinates on screen."""
        axes = self.scenario.axes or []
        check_axes(axes, self.problem.dimension)
        return axes

    @property
    def view(self) -> tuple[Range, Range]:
        if not self.scenario.view:
            raise ValueError("The scenario has no view.")
        return self.scenario.view

    # Its methods.

    @cached_property
    def written(self) -> texts.Written:
        """The scenario's `rules`."""
        return texts.by_name(self.scenario.rules)

    def rule_of(self, key: str) -> Rule:
        return methods.rule_of(key, self.scenario.own, self.written, self.attachments)

    @cached_property
    def own(self) -> methods.Own:
        """The settings that methods do not share: the scenario's, over any that are tuned."""
        scenario = self.scenario
        if not scenario.tuned:
            return scenario.own
        bowl = bowl_of(self.problem)
        return {
            key: bowl.best(self.rule_of(key)) | scenario.own.get(key, {})
            for key in scenario.methods
        }

    @property
    def shared(self) -> dict[str, Setting]:
        return self.scenario.model_dump(include={*methods.SHARED}, exclude_none=True)

    @cached_property
    def methods(self) -> dict[str, MethodEntry]:
        """By key."""
        return methods.entries_by_key(
            self.scenario.methods, self.own, self.shared, self.written, self.attachments
        )

    def settings_of(self, key: str) -> dict[str, Setting]:
        """Each numeric setting of a method, in the scenario's words."""
        rule = self.methods[key].rule
        in_use = {**rule.settings, **self.shared, **self.own.get(key, {})}
        return {name: in_use[name] for name in rule.numeric}

    def bounds(self) -> list[Bound]:
        settings = [self.settings_of(key) for key in self.methods]
        return bounds(self.scenario.bound, self.problem, settings)

    # The keys of its work in the cache.

    def key(self, fields: Iterable[str], rules: Iterable[Rule]) -> Hashable:
        """Equal in two scenes if these fields are, and the loss and these rules do the same.

        Names that are no fields of a scenario, which a view's `depends` may have, are ignored.
        """
        known = [rule.fingerprint() for rule in rules]
        return self.scenario.model_dump_json(include=set(fields)), self._loss_fingerprint, *known

    @cached_property
    def _loss_fingerprint(self) -> bytes | None:
        """A user's own loss at the start, which shows an edit to what its functions read."""
        if not is_attached(self.scenario.objective) or self.objective.snapshot_count:
            return None
        loss, start = self.objective, self.problem.start[:, None]
        first, second = (np.append(loss.values(start), loss.gradients(start)) for _ in range(2))
        # With a random one in the key, every request would begin the work again.
        return first.tobytes() if first.tobytes() == second.tobytes() else None

    def method_task(
        self,
        name: str,
        entry: MethodEntry,
        work: Callable[[MethodEntry], Work[Result]],
        depends: Iterable[str] = PROBLEM,
    ) -> Task[Result]:
        """Work on one method, which is kept when only another's setting changes."""
        source = self.scenario.own.get(entry.key, {}).get("method")
        settings = repr(self.settings_of(entry.key))
        key = self.key(depends, [entry.rule]), entry.key, source, settings
        # A run's snapshots may take hundreds of megabytes.
        kept = len(self.methods) + 1 if self.objective.snapshot_count else KEPT
        return self.cache.task(name, key, partial(work, entry), kept)

    def for_each_method(
        self,
        name: str,
        work: Callable[[MethodEntry], Work[Result]],
        depends: Iterable[str] = PROBLEM,
    ) -> Work[dict[str, Result]]:
        """By key, each method's result so far."""
        entries = self.methods.values()
        return side_by_side({e.key: self.method_task(name, e, work, depends) for e in entries})

    # Its runs.

    def fresh_runs(self, seed: int | None = None) -> Comparison:
        """Fresh runs, with every row."""
        problem = self.problem
        if seed is not None:
            problem = make_problem(self.objective, **self.options | {"seed": seed})
        return Comparison([run_entry(problem, entry) for entry in self.methods.values()])

    @property
    def full_runs(self) -> list[Run]:
        """For a loss that shows coordinates: the runs that the picture and its panels share."""

        def work() -> Work[list[Run]]:
            yield self.fresh_runs().runs

        return finish(iter(self.cache.task("paths", self.key(RUNS, []), work, kept=1)))

    def forget_runs(self) -> None:
        self.cache.forget("paths", self.key(RUNS, []))

    def run_so_far(self, entry: MethodEntry) -> Work[Run]:
        """For a loss that shows no coordinates: one method's run, kept only at `frames`."""

        def work(entry: MethodEntry) -> Work[Run]:
            keep = frames(self.problem.steps)
            return running(self.problem, entry, piece_length=_STEPS_IN_A_PIECE, keep=keep)

        return iter(self.method_task("training", entry, work))

    def runs_so_far(self) -> Work[list[Run]]:
        """Every method's run so far, for any loss."""
        if self.objective.shows_coordinates:
            yield self.full_runs
            return
        tasks = {key: Task(self.run_so_far(entry)) for key, entry in self.methods.items()}
        for runs in side_by_side(tasks):
            yield list(runs.values())
