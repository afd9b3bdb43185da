"""Answers the page's requests. Hosts differ only in how they carry them."""

import base64
import json
import time
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from threading import Lock
from typing import Any, TypedDict

import numpy as np
from pydantic import Field

from ravine.engine.problem import Progress
from ravine.engine.work import Work, finish, wait_for
from ravine.lab import page
from ravine.lab.homework import work
from ravine.lab.homework.checking import Checker
from ravine.lab.homework.verdict import Verdict
from ravine.lab.kinds.listed import expand_shorthand, file_contents, kind_of
from ravine.lab.lessons import BUILT_IN_COURSE, Course
from ravine.lab.lessons.prose import texts_in
from ravine.lab.model import wire
from ravine.lab.model.attachments import Attachments
from ravine.lab.model.cache import Cache
from ravine.lab.model.scenario import Draft, Model, Scenario, TableFile
from ravine.lab.model.scene import RUNS, Scene
from ravine.lab.model.wire import Reply
from ravine.lab.opening import writing
from ravine.lab.opening.adding import with_method
from ravine.lab.opening.catalog import catalog
from ravine.lab.opening.completing import opened
from ravine.lab.views import needs
from ravine.lab.views.abilities import free_page
from ravine.lab.views.registry import PANELS, SKETCHES, VIEWS, computed
from ravine.rules.text import time_limit

PICTURE_SECONDS, PANEL_SECONDS = 0.05, 0.25
"""How long a request with `stream` works before it gets the answer so far. A slow view works
longer, since redrawing its panel takes time too."""
RULE_SECONDS = 5.0
"""How long the rules that came as text may take in one piece of work, which cannot be abandoned."""
_TRIAL_SECONDS = 2.0
"""How long an edited rule is tried for. After that it is taken, since the next edit waits."""
_ALWAYS_REPLAYED = ("runs", "landscape", "bounds", "code", "csv")
_VIEWS_UNDER_WAY = 4
"""Of one name. Each tab of a browser may have its own."""


class DroppedFile(Model):
    name: str = Field(max_length=255)
    base64: str


class _ToCheck(Model):
    lesson: str
    exercise: str
    answer: work.Answer


class _SavedScene(Model):
    scenario: Scenario
    replies: dict[str, str]


class _Known(Model):
    """A site has saved the replies to its lessons, which a browser would take minutes to make."""

    known: tuple[_SavedScene, ...] = ()

    def replies(self, scenario: Scenario) -> dict[str, str]:
        def same(other: Scenario) -> bool:
            fields = (*RUNS, "view", "stretch", "axes", "bound")
            return all(getattr(other, field) == getattr(scenario, field) for field in fields)

        return next((one.replies for one in self.known if same(one.scenario)), {})


_NOTHING_KNOWN = _Known()


class Saved(TypedDict):
    """All that a page needs for a scenario and its lesson's questions, with no Python."""

    catalog: str
    scenes: list[dict[str, Any]]
    texts: list[str]
    preset: dict[str, Any] | None
    """The lesson as it opens, of which its claim speaks."""


class Workbench:
    """Starts no thread, and is safe to call from many. A request carries its whole scenario, so
    tabs share nothing but the cache and the files that were dropped in."""

    def __init__(self, course: Course = BUILT_IN_COURSE) -> None:
        self.course = course.without_secrets()
        self.attachments = Attachments()
        self._cache = Cache()
        # Two threads that train at once spend their time handing over the interpreter's lock.
        self._training = Lock()

    def scene(self, scenario: Scenario) -> Scene:
        return kind_of(scenario)(scenario, self.attachments, self._cache)

    def open(self, fields: dict[str, Any]) -> Scenario:
        """The whole scenario that has these fields."""
        return opened(fields, self.attachments, self.course).scenario

    def reply(self, name: str, body: str | bytes) -> Reply:
        reply = finish(self.replying(name, body))
        assert reply
        return reply

    def replying(self, name: str, body: str | bytes) -> Work[Reply | None]:
        """None after each short piece of work, and then the reply. To abandon the request, a host
        stops advancing this."""
        try:
            request = json.loads(body)
            if not isinstance(request, dict):
                raise ValueError("A request must be a JSON object.")
            if name in VIEWS:
                is_streamed = bool(request.pop("stream", False))
                yield from self._viewing(name, Scenario.read(request), is_streamed)
            elif name == "open" and "write" in request:
                edit = writing.Edit.read(request.pop("write"))
                yield from self._writing(edit, request)
            elif name == "replay":
                known = _Known.read({"known": request.pop("known", ())})
                html = yield from wait_for(self.replay(Scenario.read(request), known))
                yield wire.answer(html)
            else:
                yield wire.answer(self._answer(name, request))
        except (ValueError, RecursionError) as error:
            yield wire.refusal(error)

    def _answer(self, name: str, request: dict[str, Any]) -> object:
        match name:
            case "catalog":
                return catalog(self.course)
            case "font":
                return np.frombuffer(page.maths_font(), np.int8)
            case "editor":
                return page.bundle("editor")
            case "open" if "add" in request:
                key = str(request.pop("add"))
                return self.open(request | with_method(self.scene(Scenario.read(request)), key))
            case "open" if "begin" in request:
                original = str(request.pop("begin"))
                scene = self.scene(Scenario.read(request))
                return self.open(request | writing.with_new_rule(scene, original))
            case "open" if "without" in request:
                unwanted = Draft.read({"rules": request.pop("without")}).rules
                given = {name: value for name, value in request.items() if value is not None}
                return self.open(request | writing.without_rules(Draft.read(given), unwanted))
            case "open" if "previous" in request:
                previous = self.scene(Scenario.read(request.pop("previous")))
                return previous.edited(
                    expand_shorthand(request), partial(opened, attachments=self.attachments)
                )
            case "open":
                return self.open(request)
            case "file":
                dropped = DroppedFile.read(request)
                data = base64.b64decode(dropped.base64, validate=True)
                return self.attachments.add_file(dropped.name, data)
            case "columns":
                return file_contents(TableFile.read(request), self.attachments)
            case "check":
                return self._verdict(_ToCheck.read(request))
            case "work":
                return work.matched(work.read(str(request.get("text"))), self.course)
        raise ValueError(f"Unknown request {name!r:.40}.")

    def _verdict(self, asked: _ToCheck) -> Verdict:
        lesson = self.course.get(asked.lesson)
        exercise = next((one for one in lesson.exercises if one.key == asked.exercise), None)
        if not exercise:
            raise ValueError("This exercise has changed. Reload the page.")
        scene = opened({"lesson": lesson.name}, self.attachments, self.course)
        return Checker(exercise, lesson, scene).check(asked.answer, may_tell=not exercise.secret)

    def _writing(self, edit: writing.Edit, fields: dict[str, Any]) -> Work[Reply | None]:
        """Refuses a text that fails in its run, so that the scenario keeps the last good one."""
        scenario = self.open(fields | writing.with_text(self.scene(Scenario.read(fields)), edit))
        rules = [entry.rule for entry in self.scene(scenario).methods.values()]
        # A trace has been through every line already.
        if any(rule.text == edit.text and not rule.trace for rule in rules):
            deadline = time.monotonic() + _TRIAL_SECONDS
            for _ in self._viewing("runs", scenario, is_streamed=False):
                if time.monotonic() > deadline:
                    break
                yield None
        yield wire.answer(scenario)

    def _viewing(self, name: str, scenario: Scenario, is_streamed: bool) -> Work[Reply | None]:
        view, scene = VIEWS[name], self.scene(scenario)
        with time_limit(RULE_SECONDS):
            answer = computed(name, scene)
        if not isinstance(answer, Iterator):
            yield wire.answer(answer)
            return

        # It stays in the cache while it is under way, so that the next request goes on with it.
        rules = {key: entry.rule for key, entry in scene.methods.items()}
        key = scene.key(view.depends, rules.values()), *rules
        task = self._cache.task(name, key, lambda: answer, _VIEWS_UNDER_WAY)
        is_training = view.is_slow and not scene.objective.shows_coordinates
        deadline = time.monotonic() + (PANEL_SECONDS if view.is_slow else PICTURE_SECONDS)
        had_answer = False
        while True:
            with self._training if is_training else nullcontext(), time_limit(RULE_SECONDS):
                went_on = task.advance()
            if not went_on:
                self._cache.forget(name, key)
                yield wire.answer(task.result)
                return
            # A view's first answer may be its last, so only a later one is sent early.
            if is_streamed and had_answer and time.monotonic() > deadline:
                yield wire.answer(task.result, more=True)
                return
            had_answer = task.result is not None
            yield None

    def saving(
        self, scenario: Scenario, known: _Known = _NOTHING_KNOWN, progress: Progress | None = None
    ) -> Work[Saved | None]:
        # A run that is refused leaves nothing to save.
        yield from wait_for(self._viewing("runs", scenario, is_streamed=True))
        lesson = self.course.get(scenario.lesson)
        names = sorted(self._saved_views(scenario), key=lambda name: (name != "runs", name))
        questions = [{"lesson": lesson.name, **one.change} for one in lesson.experiments]
        texts: dict[str, int] = {}  # Most replies recur from one scene to the next.

        scenes: list[dict[str, Any]] = []
        for asked in [{}, *questions]:
            shown = self.open(asked) if asked else scenario
            # With the parts, which a reader may switch on.
            request = shown.model_copy(update={"parts": True}).model_dump_json()
            places: dict[str, int] = {}
            for name in names:
                if progress:
                    progress(
                        len(scenes) * len(names) + len(places), (1 + len(questions)) * len(names)
                    )
                if not (text := known.replies(shown).get(name)):
                    reply = yield from wait_for(self.replying(name, request))
                    assert reply
                    text = reply.text
                places[name] = texts.setdefault(text, len(texts))
            scenes.append(
                {"asked": asked, "scenario": shown.model_dump(mode="json"), "replies": places}
            )
        listed = wire.answer(catalog(self.course)).text
        preset = None if lesson.free else self.open({"lesson": lesson.name}).model_dump(mode="json")
        yield {"catalog": listed, "scenes": scenes, "texts": list(texts), "preset": preset}

    def _saved_views(self, scenario: Scenario) -> set[str]:
        scene, lesson = self.scene(scenario), self.course.get(scenario.lesson)
        panels = lesson.panels
        if lesson.free and (instead := free_page(scene)):
            panels = instead["beside"] + instead["below"]
        names = {*_ALWAYS_REPLAYED, *scene.stage_views, *(PANELS[panel].view for panel in panels)}
        if scene.objective.snapshot_count:
            names.add("plane")
        if needs.PATHS.is_met(scene):
            names |= {"steps", *(SKETCHES[name] for name in names & SKETCHES.keys())}
        return names

    def replay(
        self, scenario: Scenario, known: _Known = _NOTHING_KNOWN, progress: Progress | None = None
    ) -> Work[str | None]:
        """One HTML file."""
        saved = yield from wait_for(self.saving(scenario, known, progress))
        assert saved
        lesson, contents = self.course.get(scenario.lesson), dict(saved)
        if any(text.has_maths for text in texts_in(lesson)):
            contents["font"] = self.reply("font", "{}").text
        yield page.replay(lesson.title, contents)
