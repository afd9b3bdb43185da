"""The settings that a student may choose for a goal."""

import math
from collections.abc import Mapping
from typing import Any

from ravine.lab.lessons import Lesson
from ravine.lab.model.methods import SHARED
from ravine.lab.model.scenario import Scenario
from ravine.lab.model.scene import Scene
from ravine.wording import quote, typeset_number

_OF_METHODS = (*SHARED, "own")
"""The fields of a scenario that do not pose the problem."""


def movable(lesson: Lesson, scene: Scene) -> dict[tuple[str, ...], tuple[float, float]]:
    """By the path to its setting, the range of each slider that leaves the problem as it is."""
    if not lesson.sliders:
        # On a network, each method has a slider for its own step size.
        steps: list[tuple[str, ...]] = [("own", key, "lr") for key in scene.methods]
        if scene.objective.shows_coordinates:
            steps = [("lr",)]
        return {**dict.fromkeys(steps, (0, math.inf)), ("momentum",): (0, 1)}
    return {one.setting: one.range for one in lesson.sliders if one.setting[0] in _OF_METHODS}


def with_sliders(scene: Scene, lesson: Lesson, sliders: Mapping[str, object]) -> Scene:
    """The lesson's scene at these values. One that does not count raises ValueError."""
    ranges = movable(lesson, scene)
    paths = {".".join(path): path for path in (*ranges, *(one.setting for one in lesson.sliders))}
    labels = {one.setting: str(one.label) for one in lesson.sliders}
    fields = scene.scenario.model_dump()
    for name, value in sliders.items():
        path = paths.get(name, tuple(name.split(".")))
        given, label = _value_at(path, scene), quote(labels.get(path, name))
        if given is not None and value == given:
            continue
        if path not in ranges:
            if given is None:
                raise ValueError(f"This lesson has no slider {label}.")
            shown = typeset_number(given, 6) if isinstance(given, float) else given
            raise ValueError(f"Put {label} back to {shown}. The goal is for the lesson's own.")
        low, high = ranges[path]
        if not (isinstance(value, float) and low <= value <= high):
            span = f"from {typeset_number(low)} " + (
                "up" if high == math.inf else f"to {typeset_number(high)}"
            )
            raise ValueError(f"For this goal, {label} must be one number {span}.")
        if path[0] == "own":
            fields["own"].setdefault(path[1], {})[path[2]] = value
        else:
            fields[path[0]] = value
    moved = type(scene)(Scenario.read(fields), scene.attachments)
    moved.check()
    return moved


def _value_at(path: tuple[str, ...], scene: Scene) -> float | str | None:
    """None if the path leads to no setting."""
    value: Any = scene.scenario.model_dump()
    value["own"] = {key: scene.settings_of(key) for key in scene.methods}
    for part in path:
        if isinstance(value, list):
            value = {str(place): item for place, item in enumerate(value)}
        value = value.get(part) if isinstance(value, dict) else None
    return value if isinstance(value, int | float | str) else None
