"""Opens a teacher's file, and tries every lesson in it before a student does."""

import math
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ravine.lab.bowl import bowl_of
from ravine.lab.lessons import LESSONS, Course, Lesson
from ravine.lab.lessons.course import located, read
from ravine.lab.lessons.lesson import (
    BOWL,
    DRAWABLE,
    NO_NETWORK,
    NO_TABLE,
    PANELS,
    SURFACE,
    Milestone,
    Slider,
    one_of,
)
from ravine.lab.losses import HOUSES, Losses
from ravine.lab.opening import complete
from ravine.lab.scenario import Draft
from ravine.lab.scene import Scene

MAX_FILE_BYTES = 1_000_000
_KINDS_BY_DIMENSION = {1: (DRAWABLE,), 2: (SURFACE, DRAWABLE)}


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
    course, losses = read(text, file, LESSONS), Losses()
    lessons = {
        name: lesson if lesson is LESSONS.get(name) else tried(lesson, file, losses)
        for name, lesson in course.lessons.items()
    }
    return replace(course, lessons=lessons)


def tried(lesson: Lesson, file: str, losses: Losses) -> Lesson:
    """The lesson, with its losses and sliders named as the page will name them."""

    def scene_of(change: dict[str, Any]) -> Scene:
        course = Course("", (lesson.name,), {**LESSONS, lesson.name: lesson})
        draft = Draft.read(lesson.scenario | change)
        if not (draft.objective or draft.table):
            raise ValueError('It has no loss. Add one, as in objective = "x^2 + 30y^2".')
        if draft.table and draft.table.file != HOUSES:
            raise ValueError(f'A lesson holds no data. The one table is file = "{HOUSES}".')
        scenario = complete({"lesson": lesson.name, **change}, losses, course)
        scene = Scene(scenario, losses.of(scenario))
        if not math.isfinite(scene.problem.first_loss):
            raise ValueError("The loss is undefined at the start. Move `start`, or leave it out.")
        return scene

    with located(file, lesson.name, "scenario"):
        scene = scene_of({})
    lesson = lesson.model_copy(update={"scenario": _spelt_out(lesson.scenario, scene)})
    for place in ("beside", "below"):
        with located(file, lesson.name, place):
            _check_panels(getattr(lesson, place), scene)
    with located(file, lesson.name, "milestone.of"):
        _check_milestone(lesson.milestone, scene)

    sliders, experiments = [], []
    for number, slider in enumerate(lesson.sliders, 1):
        with located(file, lesson.name, f"sliders[{number}].setting"):
            slider = _connected(slider, scene)
        with located(file, lesson.name, f"sliders[{number}].range"):
            _check_range(slider, scene)
        sliders.append(slider)
    for number, experiment in enumerate(lesson.experiments, 1):
        with located(file, lesson.name, f"experiments[{number}].change"):
            changed = scene_of(experiment.change)
            _check_panels((*lesson.beside, *lesson.below), changed)
            _check_milestone(lesson.milestone, changed)
        change = _spelt_out(experiment.change, changed)
        experiments.append(experiment.model_copy(update={"change": change}))
    return lesson.model_copy(update={"sliders": (*sliders,), "experiments": (*experiments,)})


def _spelt_out(settings: dict[str, Any], scene: Scene) -> dict[str, Any]:
    """A link is known to be in a lesson by its loss, so both must write the loss alike."""
    if "objective" not in settings:
        return settings
    return settings | scene.scenario.model_dump(
        include={"objective", "parameters", *["network"] * bool(scene.scenario.network)}
    )


def _check_panels(names: tuple[str, ...], scene: Scene) -> None:
    scenario = scene.scenario
    kinds = ["", "a formula", NO_NETWORK, NO_TABLE]
    if scenario.table or scenario.network:
        kinds = ["", "a table", NO_NETWORK] if scenario.table else ["", "a network", NO_TABLE]
    else:
        kinds += _KINDS_BY_DIMENSION.get(len(scenario.start), ())
        with suppress(ValueError):
            bowl_of(scene.objective, scenario.start)
            kinds.append(BOWL)
    fitting = [name for name, panel in PANELS.items() if panel.needs in kinds]
    if misfits := [name for name in names if name not in fitting]:
        needs = PANELS[misfits[0]].needs
        raise ValueError(
            f"The panel {misfits[0]!r} is for {needs}. This loss can have {', '.join(fitting)}."
        )


def _check_milestone(milestone: Milestone | None, scene: Scene) -> None:
    if milestone and scene.scenario.network:
        one_of("measure", ["loss"], milestone.of)
    elif milestone:
        shown = [scene.coordinates[axis] for axis in scene.scenario.axes]
        whole = len(shown) == len(scene.coordinates)
        one_of("measure", ["loss", *["distance"] * whole, *shown], milestone.of)


def _connected(slider: Slider, scene: Scene) -> Slider:
    """The slider with the full path to its number, and a step unless it can be logarithmic."""
    scenario = scene.scenario
    if scenario.table:
        names, owners = ["seed", "batch_size"], scenario.methods
    elif scenario.network:
        names = ["lr", "momentum", "noise", "seed", "batch_size", "network.label_noise"]
        owners = scenario.methods
    else:
        names = ["lr", "momentum", "noise", "seed"]
        names += [f"parameters.{name}" for name in scenario.parameters]
        owners = [key for key in scenario.methods if key in scene.own]
    paths = {name: tuple(name.split(".")) for name in names}
    for key in owners:
        paths |= {f"own.{key}.{n}": ("own", key, n) for n in scene.methods[key].rule.numeric}
    for axis, coordinate in enumerate(
        () if scenario.table or scenario.network else scene.coordinates
    ):
        paths[f"start.{coordinate}"] = ("start", str(axis))
    name = ".".join(slider.setting)
    if name in scenario.parameters and name not in paths:
        name = f"parameters.{name}"
    path = slider.setting if slider.setting in paths.values() else None
    path = path or paths[one_of("setting", paths, name)]

    (low, high), step = slider.range, slider.step
    if not step and path[0] == "seed":
        step = 1
    elif not step and (low <= 0 or path[-1] == "momentum"):
        step = 10.0 ** math.floor(math.log10((high - low) / 100))
    return slider.model_copy(update={"setting": path, "step": step})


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
            complete(scene.scenario.model_dump(exclude={"lesson"}) | {field: value}, Losses())
        except ValueError as error:
            raise ValueError(f"It cannot reach {end:g}. {error}") from None
