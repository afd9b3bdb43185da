"""The lessons. Their text and presets are in lessons.toml."""

import tomllib
from importlib.resources import files
from typing import Any

from ravine import checks
from ravine.lab.scenario import Model


class Slider(Model):
    label: str
    setting: tuple[str, ...]
    """The path to a number in the scenario, such as ("parameters", "a")."""
    range: tuple[float, float]
    step: float | None = None
    """None for a logarithmic slider."""


class Experiment(Model):
    ask: str
    change: dict[str, Any]
    answer: str


class Milestone(Model):
    label: str
    of: str
    below: float | None = None
    above: float | None = None


class Lesson(Model):
    name: str
    tab: str
    title: str
    text: str
    claim: str = ""
    """Empty for free exploration."""
    experiments: tuple[Experiment, ...] = ()
    sliders: tuple[Slider, ...] = ()
    readouts: tuple[str, ...] = ()
    milestone: Milestone | None = None
    beside: tuple[str, ...]
    below: tuple[str, ...] = ()
    """Panels, by their names in the front end's `panels/registry.ts`."""
    scenario: dict[str, Any]


_TEXT = files("ravine.lab").joinpath("lessons.toml").read_text(encoding="utf-8")
LESSONS = {name: Lesson(name=name, **fields) for name, fields in tomllib.loads(_TEXT).items()}


def get(name: str) -> Lesson:
    if name not in LESSONS:
        raise ValueError(
            f"Unknown lesson {name!r:.60}.{checks.suggestion(name, LESSONS)} "
            f"The lessons are {', '.join(LESSONS)}."
        )
    return LESSONS[name]
