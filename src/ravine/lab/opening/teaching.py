"""Opens a teacher's file, and tries every lesson in it before a student does."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ravine.lab.homework.vetting import vet
from ravine.lab.kinds.listed import expand_shorthand
from ravine.lab.lessons import LESSONS, Course, Lesson
from ravine.lab.lessons.course import located, read
from ravine.lab.lessons.fields import one_of
from ravine.lab.lessons.lesson import Milestone, Slider
from ravine.lab.model.attachments import Attachments, MissingFile
from ravine.lab.model.methods import SHARED
from ravine.lab.model.scenario import Draft
from ravine.lab.model.scene import Scene
from ravine.lab.opening.completing import opened
from ravine.lab.views import needs
from ravine.lab.views.registry import PANELS, computed

MAX_FILE_BYTES = 1_000_000
_RANDOMISING = (("noise",), ("batch_size",))


def load(path: str | os.PathLike[str]) -> Course:
    """The course in a TOML file. A mistake raises ValueError, with its place."""
    file = str(path)
    with located(file):
        try:
            with Path(path).expanduser().open("rb") as source:
                data = source.read(MAX_FILE_BYTES + 1)
            if len(data) > MAX_FILE_BYTES:
                raise ValueError(f"A file of lessons may have {MAX_FILE_BYTES / 1e6:g} MB.")
            text = data.decode("utf-8-sig")
        except OSError as error:
            raise ValueError(f"{error.strerror}.") from None
        except UnicodeDecodeError:
            raise ValueError("It is not UTF-8 text. Save it with that encoding.") from None
    course = read(text, file, LESSONS)
    lessons = {
        name: lesson if lesson is LESSONS.get(name) else checked_lesson(lesson, file)
        for name, lesson in course.lessons.items()
    }
    return replace(course, lessons=lessons)


def opening_scene(course: Course, lesson: str) -> Scene:
    return opened({"lesson": lesson}, Attachments(), course)


def checked_lesson(lesson: Lesson, file: str) -> Lesson:
    """The lesson, with its losses and sliders named as the page will name them."""
    questions = [
        q.model_copy(update={"change": expand_shorthand(q.change)}) for q in lesson.experiments
    ]
    in_full = {"scenario": expand_shorthand(lesson.scenario), "experiments": tuple(questions)}
    lesson = lesson.model_copy(update=in_full)

    def scene_of(change: dict[str, Any]) -> Scene:
        course = Course("", (lesson.name,), {**LESSONS, lesson.name: lesson})
        if not Draft.read(lesson.scenario | change).loss:
            raise ValueError('It has no loss. Add one, as in objective = "x^2 + 30y^2".')
        try:
            scene = opened({"lesson": lesson.name, **change}, Attachments(), course)
        except MissingFile:
            raise ValueError('A lesson holds no data. The one table is file = "houses".') from None
        if not math.isfinite(scene.problem.first_loss):
            raise ValueError("The loss is undefined at the start. Move `start`, or leave it out.")
        return scene

    with located(file, lesson.name, "scenario"):
        scene = scene_of({})
    lesson = lesson.model_copy(update={"scenario": _as_opened(lesson.scenario, scene)})
    for place in ("beside", "below"):
        with located(file, lesson.name, place):
            _check_panels([name for name in getattr(lesson, place) if isinstance(name, str)], scene)
    with located(file, lesson.name, "scenario.bound"):
        _check_bounds(lesson, scene)
    with located(file, lesson.name, "follow"):
        _check_following(lesson, scene)
    with located(file, lesson.name, "milestone.of"):
        _check_milestone(lesson.milestone, scene)

    experiments, scenes = [], [scene]
    for number, experiment in enumerate(lesson.experiments, 1):
        with located(file, lesson.name, f"experiments[{number}].change"):
            changed = scene_of(experiment.change)
            _check_panels(lesson.panels, changed)
            _check_bounds(lesson, changed)
            _check_milestone(lesson.milestone, changed)
        scenes.append(changed)
        change = _as_opened(experiment.change, changed)
        experiments.append(experiment.model_copy(update={"change": change}))

    sliders = []
    for number, slider in enumerate(lesson.sliders, 1):
        with located(file, lesson.name, f"sliders[{number}].setting"):
            slider = _connected(slider, scene)
            _check_effect(slider, lesson, scenes)
        with located(file, lesson.name, f"sliders[{number}].range"):
            _check_range(slider, scene)
        sliders.append(slider)
    lesson = lesson.model_copy(update={"sliders": (*sliders,), "experiments": (*experiments,)})
    vet(lesson, scene, file)
    return lesson


def _as_opened(settings: dict[str, Any], scene: Scene) -> dict[str, Any]:
    """A link is known to be in a lesson by its loss, so both must write the loss alike."""
    if "objective" not in settings:
        return settings
    fields = {"objective", "parameters", *scene.kind_fields}
    return settings | scene.scenario.model_dump(include=fields)


def _check_panels(names: list[str], scene: Scene) -> None:
    for name in names:
        if not PANELS[name].needs.is_met(scene):
            fitting = [other for other, panel in PANELS.items() if panel.needs.is_met(scene)]
            raise ValueError(
                f"The panel {name!r} is for {PANELS[name].needs.words}. "
                f"This loss can have {', '.join(fitting)}."
            )
        try:
            answer = computed(PANELS[name].view, scene)
            if isinstance(answer, Iterator):
                next(answer)  # Long work refuses before its first piece, or not at all.
        except ValueError as error:
            raise ValueError(f"The panel {name!r} cannot be drawn. {error}") from None


def _check_bounds(lesson: Lesson, scene: Scene) -> None:
    if scene.bounds() and "loss" not in lesson.panels:
        raise ValueError('A bound is drawn in the panel "loss". Add that to `beside` or `below`.')


def _check_following(lesson: Lesson, scene: Scene) -> None:
    for name in lesson.follow.fields(scene.scenario.parameters) if lesson.follow else ():
        if name in lesson.scenario:
            raise ValueError(f"`{name}` is in the scenario too. Leave it out there.")


def _check_milestone(milestone: Milestone | None, scene: Scene) -> None:
    if not milestone:
        return
    measures = ["loss"]
    if scene.objective.shows_coordinates:
        if len(scene.axes) == scene.problem.dimension:
            measures.append("distance")
        measures += [scene.coordinates[axis] for axis in scene.axes]
    one_of("measure", measures, milestone.of)


def _slidable(scene: Scene) -> dict[str, tuple[str, ...]]:
    """By name, the path to each number that a slider may set."""
    scenario, loss = scene.scenario, scene.objective
    names = list(scene.shared_sliders)
    if loss.example_count:
        names.append("batch_size")
    names += scene.kind_sliders
    names += [f"parameters.{name}" for name in scenario.parameters]
    paths = {name: tuple(name.split(".")) for name in names}

    has_paths = needs.PATHS.is_met(scene)
    for key, entry in scene.methods.items():
        if key in scene.own or not has_paths:
            paths |= {f"own.{key}.{name}": ("own", key, name) for name in entry.rule.numeric}
    if has_paths:
        for axis, coordinate in enumerate(scene.coordinates):
            paths[f"start.{coordinate}"] = ("start", str(axis))
    return paths


def _connected(slider: Slider, scene: Scene) -> Slider:
    """The slider with the full path to its number, and a step unless it can be logarithmic."""
    paths, name = _slidable(scene), ".".join(slider.setting)
    if name in scene.scenario.parameters and name not in paths:
        name = f"parameters.{name}"
    path = slider.setting
    if path not in paths.values():
        path = paths[one_of("setting", paths, name)]

    (low, high), step = slider.range, slider.step
    if not step and path[0] == "seed":
        step = 1
    elif not step and (low <= 0 or path[-1] == "momentum"):
        step = 10.0 ** math.floor(math.log10((high - low) / 100))
    return slider.model_copy(update={"setting": path, "step": step})


def _check_effect(slider: Slider, lesson: Lesson, scenes: list[Scene]) -> None:
    """Refuses a slider that changes nothing, in the lesson or in any of its questions."""
    name = slider.setting[0]
    # A student can write a method that takes the setting, or add one in the panel of methods.
    can_add = "methods" in lesson.panels or any(one.rule for one in lesson.exercises)
    if name in SHARED and not can_add:
        if not any(_takes_shared(name, scene) for scene in scenes):
            raise ValueError(
                f"No method here takes the shared {name}: each has none, has its own or is tuned. "
                f"Add one that does, or move a method's own, as in own.heavy-ball.{name}."
            )
    elif name == "seed":
        can_randomise = any(other.setting in _RANDOMISING for other in lesson.sliders)
        if not (can_randomise or any(_is_random(scene) for scene in scenes)):
            raise ValueError("Nothing here is random, so the seed changes nothing. Add `noise`.")


def _takes_shared(name: str, scene: Scene) -> bool:
    return any(
        name in entry.rule.settings and name not in scene.own.get(key, {})
        for key, entry in scene.methods.items()
    )


def _is_random(scene: Scene) -> bool:
    return not scene.problem.is_deterministic or scene.objective.draws_start


def _check_range(slider: Slider, scene: Scene) -> None:
    field, *rest = slider.setting
    if field in ("parameters", "start"):
        return
    for end in slider.range:
        own = scene.scenario.own
        value: object = {rest[0]: end} if rest else end
        if field == "own":
            value = own | {rest[0]: own.get(rest[0], {}) | {rest[1]: end}}
        try:
            opened(scene.scenario.model_dump(exclude={"lesson"}) | {field: value}, Attachments())
        except ValueError as error:
            raise ValueError(f"It cannot reach {end:g}. {error}") from None
