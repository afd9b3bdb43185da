"""The lab in a notebook."""

import asyncio
import threading
from collections.abc import Mapping
from concurrent.futures import wait
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets

from ravine import rules
from ravine.engine.compare import Comparison
from ravine.engine.methods import entries
from ravine.engine.run import Run
from ravine.engine.work import finish
from ravine.files import replacing
from ravine.lab import page
from ravine.lab.hosts.jobs import Job, JobInTurns
from ravine.lab.kinds import listed as kinds
from ravine.lab.lessons import LESSONS
from ravine.lab.model import methods, texts, wire
from ravine.lab.model.scenario import Draft, Scenario
from ravine.lab.opening import teaching
from ravine.lab.views.registry import SLOW
from ravine.lab.workbench import Workbench
from ravine.objectives import Objective

# What a new loss or lesson chooses afresh, and so what changing one of these resets.
_RESETTING = {"lesson", "objective", "table"}
# How long the kernel stays with a quick request. Most are answered by then, in one exchange.
_PROMPT_SECONDS = 0.05


def _is_file(lesson: object) -> bool:
    return isinstance(lesson, Path) or str(lesson).lower().endswith(".toml")


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:  # In a script, no page asks anything.
        return None


class Lab(anywidget.AnyWidget):
    """The lab as a widget: `Lab()`, `Lab("beale", lr=0.002)` or `Lab(lesson="saddle")`.

    The loss is a built-in name, a formula or an `Objective`. Every field of a scenario is both a
    keyword and an attribute, which follows the page and sets it: `lab.momentum = 0.9`.
    `methods` takes all that `compare` does: names, your own rules, and settings by label.
    `Lab(lesson="mine.toml")` opens the first of your own lessons in that file.
    """

    _esm = page.bundle()
    scenario = traitlets.Dict().tag(sync=True)
    """All the settings as a plain dict. `Lab(**scenario)` opens them again."""

    def __init__(self, objective: str | Objective | None = None, **settings: Any) -> None:
        self._workbench = Workbench()
        if _is_file(settings.get("lesson")):
            course = teaching.load(settings["lesson"])
            self._workbench = Workbench(course)
            own = [name for name in course.order if course.get(name) is not LESSONS.get(name)]
            settings["lesson"] = course.opens_on or (own or course.order)[0]
        self._jobs: dict[str, Job | JobInTurns] = {}
        self._takes_turns = False
        self._cells_thread, self._cells_loop = threading.current_thread(), _running_loop()
        super().__init__(scenario=self._completed({"objective": objective, **settings}))
        self.on_msg(self._on_request)

    def update(self, **settings: Any) -> None:
        """Change several settings at once. A new lesson or objective starts from its preset."""
        if settings.keys() & _RESETTING:
            self.scenario = {"notation": self.scenario["notation"], **settings}
            return
        only_methods_given = "methods" in settings and "own" not in settings
        settings = self._distribute_settings({"rules": self.scenario["rules"], **settings})
        old, new = Scenario.read(self.scenario), Draft.read(settings)
        steps = new.steps or max(old.steps, new.updates or 0)
        consequences: dict[str, object] = {
            "steps": steps,
            "updates": steps if old.updates == old.steps else min(old.updates, steps),
            "parameters": old.parameters | (new.parameters or {}),
        }
        written = texts.by_name(new.rules)
        gone = texts.by_name(old.rules).keys() - written.keys()
        kept = {k: v for k, v in old.own.items() if methods.source_of(k, old.own) not in gone}
        consequences["own"] = kept
        if new.start and len(new.start) != len(old.start or ()):
            consequences |= {"axes": None, "view": None}
        if new.own is not None:
            own = kept | new.own if only_methods_given else new.own
            settings["own"] = methods.with_labels(
                own, old.own, settings.get("methods", old.methods)
            )
        # A new label gets its own rule's defaults, where those are not the sliders'.
        if only_methods_given and new.own and new.lr is None and old.lr is not None:
            scene = self._workbench.scene(old)
            for key, chosen in methods.labelled(new.own).items():
                rule = methods.rule_of(key, new.own, written, scene.attachments)
                settings["own"][key] = methods.unshared(rule, scene.problem) | {**chosen}
        settings.pop("parameters", None)
        self.scenario = self.scenario | consequences | settings

    @property
    def runs(self) -> Comparison:
        """The runs on screen, to their last step. Assign a `Run` or `Comparison` to show it."""
        return self._workbench.scene(Scenario.read(self.scenario)).fresh_runs()

    @runs.setter
    def runs(self, runs: Run | Comparison) -> None:
        listed = [runs] if isinstance(runs, Run) else list(runs.values())
        reference = listed[-1]  # The shared sliders get its settings.
        problem = reference.problem
        scheduled = [run for run in listed if not run.has_constant_settings]
        if any(run.convention == "torch" for run in scheduled):
            raise ValueError("The lab follows a schedule in the paper's convention, not torch's.")
        shared = {"lr": reference.lr, "momentum": reference.momentum}

        def settings_of(run: Run) -> dict[str, Any]:
            rule = rules.get(run.method) if run.rule.built_in else run.rule
            implied = rule.extra_settings | shared
            differing = {k: v for k, v in run.settings.items() if not np.array_equal(v, implied[k])}
            return {"method": rule, **differing}

        loss = reference.objective
        has_own_start = not loss.shows_coordinates and (loss.draws_start or loss.snapshot_count)
        scenario = self._completed(
            {
                "notation": self.scenario["notation"],
                "objective": loss,
                "start": None if has_own_start else problem.start,
                "steps": problem.steps,
                "noise": problem.noise,
                "seed": problem.seed,
                "batch_size": problem.batch_size,
                "methods": {run.key: settings_of(run) for run in listed},
                "own": {},
                **shared,
            }
        )
        shown = self._workbench.scene(Scenario.read(scenario)).problem
        same_draws = problem.is_deterministic or shown.seed == problem.seed
        if not (same_draws and np.array_equal(shown.start, problem.start)):
            raise ValueError("In the lab, one seed draws a network's weights and its batches.")
        self.scenario = scenario

    def save(self, path: str | Path) -> None:
        """Write one HTML file that replays this scenario with no Python."""
        scenario = Scenario.read(self.scenario)
        with self._workbench.scene(scenario).objective.showing_progress("Saving", None) as progress:
            replay = finish(self._workbench.replay(scenario, progress=progress))
        assert replay
        with replacing(path) as draft:
            draft.write_text(replay, encoding="utf-8")

    def __getattr__(self, name: str) -> Any:
        if name not in Scenario.model_fields:
            raise AttributeError(f"Lab has no attribute {name!r}")
        # A copy: editing the stored lists in place would bypass the checks and the page.
        return Scenario.read(self.scenario).model_dump(mode="json")[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Scenario.model_fields:
            self.update(**{name: value})
        else:
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *Scenario.model_fields]

    @traitlets.validate("scenario")
    def _validated(self, proposal: Mapping[str, Any]) -> dict[str, Any]:
        return self._completed(proposal["value"])

    def _completed(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        if _is_file(settings.get("lesson")):
            raise ValueError('A file of lessons needs a new lab: Lab(lesson="mine.toml").')
        settings = self._distribute_settings(settings)
        if isinstance(objective := settings.get("objective"), Objective):
            settings = {**settings, **kinds.fields_for(objective, self._workbench.attachments)}
            self._takes_turns |= objective.borrows_users_objects
        return self._workbench.open(settings).model_dump(mode="json")

    def _distribute_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """As in `compare`, a setting may be given by method, or be one of a rule's own."""
        fields = dict(settings)
        by_method = [name for name in methods.SHARED if isinstance(fields.get(name), Mapping)]
        if fields.get("methods") is not None and (by_method or fields.keys() - Draft.model_fields):
            given = methods.with_written_rules(fields)
            known = {name for one in entries(given) for name in one.rule.extra_settings}
            names = by_method + [name for name in fields if name in known]
            shared = {name: fields.pop(name) for name in names}
            listed = entries(given, **shared)
            fields["methods"] = {one.key: {"method": one.rule, **one.settings} for one in listed}
        return methods.with_method_keys(fields, self._workbench.attachments)

    def _on_request(self, _: object, message: Mapping[str, str], __: object) -> None:
        """Work is done on threads, so that compiling a map holds up nothing else. But Colab does
        not deliver what a thread sends, so the page asks here until its reply is ready."""
        is_beside_cells = threading.current_thread() is not self._cells_thread
        if self._takes_turns and is_beside_cells and self._cells_loop:
            # JupyterLab may ask on a subshell's thread, while a cell is using the user's model.
            self._cells_loop.call_soon_threadsafe(self._on_request, None, message, None)
            return
        name = message["id"]
        if "kind" in message and self._takes_turns:
            self._jobs[name] = JobInTurns(self._workbench, message["kind"], message["request"])
        elif "kind" in message:
            self._jobs[name] = Job(self._workbench, message["kind"], message["request"])
            wait([self._jobs[name].reply], 0 if message["kind"] in SLOW else _PROMPT_SECONDS)
        if name not in self._jobs:
            return
        if "abandoned" in message:
            self._jobs.pop(name).abandon()
            return
        if isinstance(job := self._jobs[name], JobInTurns):
            job.take_turn()
        if job.reply.done():
            self.send({"id": name, "reply": _text_of(self._jobs.pop(name))})
        else:
            self.send({"id": name})


def _text_of(job: Job | JobInTurns) -> str:
    if error := job.reply.exception():  # A user's own function can raise anything.
        return wire.refusal(ValueError(f"{type(error).__name__}: {error}")).text
    return job.reply.result().text
