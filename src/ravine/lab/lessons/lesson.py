"""The fields of one lesson."""

import math
import re
from functools import partial
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    computed_field,
    model_validator,
)

from ravine import checks
from ravine.lab.lessons.exercise import Exercise
from ravine.lab.lessons.fields import Label, Number, Prose, Question, digest, one_of, with_numbers
from ravine.lab.lessons.following import Follow
from ravine.lab.model.scenario import Draft, Model
from ravine.lab.model.wire import InTypeScript
from ravine.lab.views.registry import PANELS

FREE = ("explore", "table")
"""The two pages on which the user chooses the loss."""
READOUTS = ("speed", "limit")
MAX_CHOICES = 6
MAX_EXERCISES = 30
_OF_THE_LOSS = ("objective", "table", "network", "parameters", "view", "stretch", "axes", "bound")
_NUMERIC = ("lr", "momentum", "noise", "own", "parameters", "start", "view")


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


def _path(value: object) -> object:
    """ "parameters.a", "start[0]" and ["start", 0] are paths too."""
    if isinstance(value, str):
        return re.findall(r"[^.\[\]]+", value)
    return [str(part) for part in value] if isinstance(value, list) else value


def _patch(settings: dict[str, Any]) -> dict[str, Any]:
    settings = settings | {
        name: with_numbers(settings[name]) for name in _NUMERIC if name in settings
    }
    Draft.read(settings)
    if "lesson" in settings:
        raise ValueError("Leave out `lesson`. To use a built-in lesson, name it in `lessons`.")
    if "notation" in settings:
        raise ValueError("Move `notation` to the top of the file. It holds for the whole course.")
    return settings


Patch = Annotated[dict[str, Any], AfterValidator(_patch), InTypeScript("Partial<Scenario>")]
Readout = Annotated[str, AfterValidator(partial(one_of, "readout", READOUTS))]
Readouts = Annotated[tuple[Readout, ...], BeforeValidator(_listed)]


class Passage(Model):
    """Prose among the panels."""

    title: Label | None = None
    text: Prose


def _panel_or_passage(value: object, info: ValidationInfo) -> object:
    if isinstance(value, dict):
        return Passage.model_validate(value, context=info.context)
    return one_of("panel", PANELS, str(value))


Panels = Annotated[
    tuple[Annotated[str | Passage, BeforeValidator(_panel_or_passage)], ...],
    BeforeValidator(_listed),
]


class Derivation(Model):
    title: Label
    text: Prose
    source: Prose = ""


class Slider(Model):
    label: Label
    setting: Annotated[tuple[str, ...], Field(min_length=1), BeforeValidator(_path)]
    """The path to a number in the scenario, such as ("parameters", "a")."""
    range: tuple[Number, Number]
    step: Annotated[Number, Field(gt=0)] | None = None
    """None for a logarithmic slider."""

    @model_validator(mode="after")
    def _spanning(self) -> Self:
        low, high = self.range
        if not 0 < high - low < math.inf:
            raise ValueError("The range must run from a lower number to a higher one, as in [0, 1]")
        if self.step and self.step > high - low:
            raise ValueError(f"The step is longer than the range. Try {(high - low) / 100:.1g}")
        return self


class Experiment(Question):
    change: Patch = Field(default_factory=dict)
    answer: Prose
    choices: Annotated[tuple[Label, ...], Field(max_length=MAX_CHOICES)] = ()
    """The predictions that a learner picks from before running it."""
    right: Label | None = None
    readouts: Readouts = ()
    """Those that would give the answer away, and so appear once it has been run."""

    @computed_field(return_type=str)  # type: ignore[prop-decorator]
    @property
    def key(self) -> str:
        return digest(self.words, self.change)

    @model_validator(mode="after")
    def _answerable(self) -> Self:
        if len(self.choices) == 1 or len(set(self.choices)) < len(self.choices):
            raise ValueError('Give two or more different choices, as in choices = ["Yes", "No"]')
        if self.choices and self.right is None:
            raise ValueError(f'Say which choice is right, as in right = "{self.choices[0]}"')
        if self.right is not None and self.right not in self.choices:
            hint = checks.suggestion(self.right, self.choices)
            raise ValueError(f"`right` must repeat one of the `choices`.{hint}")
        return self


class Milestone(Model):
    label: Label
    of: str
    """"loss", "distance" from the origin, or a coordinate, whose size counts."""
    below: Number | None = None
    above: Number | None = None

    @model_validator(mode="after")
    def _one_bound(self) -> Self:
        if (self.below is None) == (self.above is None):
            raise ValueError("Give either `below` or `above`, as in below = 0.01")
        return self


class Lesson(Model):
    name: str
    title: Label
    tab: Label
    text: Prose
    scenario: Patch
    follow: Follow | None = None
    claim: Prose = ""
    experiments: Annotated[tuple[Experiment, ...], BeforeValidator(_listed)] = ()
    exercises: Annotated[
        tuple[Exercise, ...], Field(max_length=MAX_EXERCISES), BeforeValidator(_listed)
    ] = ()
    sliders: Annotated[tuple[Slider, ...], BeforeValidator(_listed)] = ()
    readouts: Readouts = ()
    milestone: Milestone | None = None
    beside: Panels = ("loss",)
    below: Panels = ()
    derivation: Derivation | None = None

    @computed_field(return_type=bool)  # type: ignore[prop-decorator]
    @property
    def free(self) -> bool:
        return self.name in FREE

    @property
    def panels(self) -> list[str]:
        """The names of those beside and below the picture."""
        return [item for item in (*self.beside, *self.below) if isinstance(item, str)]

    def preset_for(self, draft: Draft) -> dict[str, Any] | None:
        """The lesson's settings, if the draft's loss is the lesson's or one of its questions'."""
        if draft.loss in (None, Draft.read(self.scenario).loss):
            return self.scenario
        if all(draft.loss != Draft.read(question.change).loss for question in self.experiments):
            return None
        return {name: value for name, value in self.scenario.items() if name not in _OF_THE_LOSS}
