"""A course, read from TOML. Each mistake names its file, lesson and field, and offers a way out."""

import re
import tomllib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails

from ravine import checks
from ravine.lab.lessons.exercise import Exercise, Goal
from ravine.lab.lessons.fields import Label, one_of
from ravine.lab.lessons.following import Follow
from ravine.lab.lessons.lesson import (
    FREE,
    Derivation,
    Experiment,
    Lesson,
    Milestone,
    Passage,
    Slider,
)
from ravine.lab.model.messages import explained
from ravine.lab.model.scenario import Draft, Model, Notation

VERSIONS = (1, 2)
"""Version 2 has Markdown in its texts. A file that gives no version is of version 1."""
MAX_LESSONS = 100


class Chapter(Model):
    title: Label
    lessons: Annotated[tuple[str, ...], Field(min_length=1)]


_PARTS: dict[str, type[Model]] = {
    "sliders": Slider,
    "experiments": Experiment,
    "exercises": Exercise,
    "milestone": Milestone,
    "derivation": Derivation,
    "follow": Follow,
    "beside": Passage,
    "below": Passage,
}
# Words that a teacher may reach for, which look nothing like the field.
_SYNONYMS = {
    "questions": "experiments",
    "question": "ask",
    "panels": "beside",
    "description": "text",
    "name": "title",
    "min": "range",
    "max": "range",
    "order": "lessons",
    "options": "choices",
    "correct": "right",
    "homework": "exercises",
    "solution": "same_as",
}
_EXAMPLES = {
    "version": "2",
    "course": '"Optimisation 101"',
    "lessons": '["lookahead", "bowl"]',
    "chapters": '[{ title = "Bowls", lessons = ["lookahead", "bowl"] }]',
    "notation": '"gamma"',
    "opens_on": '"bowl"',
    "title": '"A narrow bowl"',
    "text": '"Raise the momentum."',
    "scenario": '{ objective = "x^2 + 30y^2" }',
    "sliders": '[{ label = "Momentum", setting = "momentum", range = [0, 1] }]',
    "label": '"Momentum"',
    "setting": '"momentum"',
    "range": "[0, 1]",
    "step": "0.01",
    "experiments": '[{ ask = "…?", change = { lr = 0.1 }, answer = "…" }]',
    "ask": '"What will happen?"',
    "change": "{ lr = 0.1 }",
    "answer": '"It diverges."',
    "choices": '["It settles", "It diverges"]',
    "right": '"It diverges"',
    "exercises": '[{ ask = "…?", number = 0.5 }]',
    "same_as": '"nesterov"',
    "goal": "{ below = 1e-6, within = 40 }",
    "within": "40",
    "tolerance": "0.02, for 2%",
    "of": '"loss"',
    "beside": '["loss", "speed"]',
    "derivation": '{ title = "The step limit", text = "…" }',
}


@dataclass(frozen=True)
class Course:
    name: str
    order: tuple[str, ...]
    """The lessons in the navigation."""
    lessons: Mapping[str, Lesson]
    """Every lesson that a link may name: the built-in ones too."""
    chapters: tuple[Chapter, ...] = ()
    opens_on: str | None = None
    notation: Notation = "mu"

    @property
    def home(self) -> str:
        """The lesson that a bare address opens."""
        return self.opens_on or self.order[0]

    def get(self, name: str) -> Lesson:
        return self.lessons[one_of("lesson", self.lessons, name)]

    def without_secrets(self) -> "Course":
        """The course as students get it."""
        lessons = dict(self.lessons)
        for name, lesson in self.lessons.items():
            if any(exercise.secret for exercise in lesson.exercises):
                blanked = tuple(exercise.without_secret() for exercise in lesson.exercises)
                lessons[name] = lesson.model_copy(update={"exercises": blanked})
        return replace(self, lessons=lessons)


class Heading(Model):
    """What stands above a file's first lesson."""

    version: int = 1
    course: Label = "Ravine"
    lessons: list[str] | None = None
    chapters: Annotated[tuple[Chapter, ...], Field(max_length=MAX_LESSONS)] = ()
    opens_on: str | None = None
    notation: Notation = "mu"


@contextmanager
def located(file: str, lesson: str = "", field: str = "") -> Iterator[None]:
    """Puts the place in front of a ValueError's message."""
    try:
        yield
    except ValueError as error:
        place = file + f", lesson {lesson!r:.60}" * bool(lesson) + f", {field:.80}" * bool(field)
        raise ValueError(f"{place}: {error}") from None


def read(text: str, file: str, built_in: Mapping[str, Lesson]) -> Course:
    """Checks the form of each field. `ravine.lab.teaching` checks that the lessons also run."""
    data = _parsed(text, file)
    version = data.get("version", 1)
    with located(file, field="version"):
        if version not in VERSIONS:
            raise ValueError(
                f"This Ravine reads versions 1 and 2, not {version!r:.20}. "
                "Upgrade Ravine, or write version = 2."
            )
    tables = {name: value for name, value in data.items() if isinstance(value, dict)}
    _check_brackets(data, file)
    heading = _validated(Heading, {k: v for k, v in data.items() if k not in tables}, file)
    with located(file):
        if not (tables or heading.lessons or heading.chapters):
            raise ValueError("It has no lesson. Begin one with its name in brackets, as in [bowl].")
        if len(tables) > MAX_LESSONS:
            raise ValueError(f"A file may hold {MAX_LESSONS} lessons, not {len(tables)}. Split it.")

    own = {}
    for name, fields in tables.items():
        with located(file, name):
            if name in Heading.model_fields or (built_in and name in FREE):
                above = f" For the setting, write {name} = … above the first lesson."
                raise ValueError(
                    "This name is taken: choose another." + above * (name in _EXAMPLES)
                )
        with located(file, name, "name"):
            if "name" in fields:
                raise ValueError("A lesson's name is the one in brackets. Did you mean 'title'?")
        given = {"name": name, "tab": fields.get("title"), **fields}
        own[name] = _validated(Lesson, given, file, name, version)

    lessons = {**built_in, **own}
    with located(file, field="chapters" if heading.chapters else "lessons"):
        order = _order(heading, own, lessons)
    with located(file, field="opens_on"):
        one_of("lesson", order, heading.opens_on or order[0])
    return Course(
        heading.course, order, lessons, heading.chapters, heading.opens_on, heading.notation
    )


def _order(heading: Heading, own: Collection[str], known: Collection[str]) -> tuple[str, ...]:
    listed = [name for chapter in heading.chapters for name in chapter.lessons]
    if listed and heading.lessons:
        raise ValueError("The chapters give the order. Leave out the `lessons` above them.")
    if twice := [name for name, count in Counter(listed).items() if count > 1]:
        raise ValueError(f"{twice[0]!r:.60} is listed twice. Keep it in one chapter.")
    order = tuple(dict.fromkeys(listed or heading.lessons or [*own, *FREE]))
    for name in order:
        one_of("lesson", known, name)
    if left_out := [name for name in own if name not in order]:
        raise ValueError(f"The list leaves out {left_out[0]!r:.60}. Add it where it belongs.")
    return order


def _parsed(text: str, file: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        message = str(error)
    place = re.search(r"at line (\d+)", message)
    lines = text.split("\n")[: int(place[1]) if place else None]
    above = "\n".join(lines)
    lesson = ["", *re.findall(r"^\s*\[+([\w-]+)[\w.-]*\]", above, re.MULTILINE)][-1]
    field = ["", *re.findall(r"^\s*([\w-]+)\s*=", above, re.MULTILINE)][-1]
    if "\\" in lines[-1] and re.search("escape|hex", message, re.IGNORECASE):
        advice = r"Put text with maths in single quotes, as in '$\eta$', or in three of them."
    elif re.search("[“”‘’]", lines[-1]):
        advice = "Put straight quotes around text, not curly ones."
    elif re.search("twice|overwrite", message):
        advice = "Give each lesson and field once. A question begins with [[name.experiments]]."
    else:
        advice = "Text needs quotes, a number a decimal point, and { … } must stay on one line."
    with located(file, lesson, "" if lines[-1].lstrip().startswith("[") else field):
        raise ValueError(f"{message}. {advice}")


def _check_brackets(data: Mapping[str, Any], file: str) -> None:
    """In TOML, a part whose brackets omit its lesson's name belongs to no lesson."""
    lesson = ""
    for name, value in data.items():
        listed = isinstance(value, list) and any(isinstance(item, dict) for item in value)
        # A whole lesson may have the name of one of the other parts, such as `derivation`.
        is_part = name in ("scenario", "sliders", "experiments", "milestone")
        if lesson and (is_part or (name in _PARTS and (listed or _lacks_scenario(value)))):
            brackets = f"[[{lesson}.{name}]]" if listed else f"[{lesson}.{name}]"
            with located(file, lesson, name):
                raise ValueError(f"Put the lesson's name in the brackets: {brackets}.")
        if listed and name not in (*_PARTS, "chapters"):
            with located(file, field=name):
                raise ValueError("Begin each lesson with its own name in brackets, as in [bowl].")
        lesson = name if isinstance(value, dict) else lesson


def _lacks_scenario(value: object) -> bool:
    return isinstance(value, dict) and "scenario" not in value


def _validated(
    model: type[Model], data: object, file: str, lesson: str = "", version: int = 1
) -> Any:
    try:
        return model.model_validate(data, context={"version": version})
    except ValidationError as error:
        # A misspelt field is both unknown and missing, and the first says more.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    # People count from 1.
    parts = [f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]]
    with located(file, lesson, "".join(parts).lstrip(".")):
        raise ValueError(_explained(fault, model))


def _explained(fault: ErrorDetails, model: type[Model]) -> str:
    *parents, field = [part for part in fault["loc"] if isinstance(part, str)]
    if fault["type"] == "extra_forbidden":
        part = (_PARTS | {"chapters": Chapter})[parents[0]] if parents else model
        return "There is no such field. " + _offer(field, Goal if "goal" in parents else part)
    message = explained(fault)
    if fault["type"] == "value_error":
        return message if message.endswith((".", "?")) else f"{message}."
    example = f" For example: {field} = {_EXAMPLES[field]}" if field in _EXAMPLES else ""
    return f"{message}.{example}"


def _offer(field: str, model: type[Model]) -> str:
    known = [name for name in model.model_fields if name != "name" or model is Exercise]
    if model is Heading and field in ("title", "name"):
        return "To name the course, write `course`. A lesson begins with a line such as [bowl]."
    if model is Heading and field in Lesson.model_fields:
        return "A lesson begins with its name in brackets, as in [bowl]."
    if model is Exercise and field in ("answer", "right"):
        return "Give the answer as `number`, `same_as` or `goal`. Free text has none."
    if field in Heading.model_fields:
        return "Move it to the top of the file, above the first lesson."
    if field in Draft.model_fields and model in (Lesson, Experiment):
        return f"Move it into `{'scenario' if model is Lesson else 'change'}`."
    guess = checks.suggestion(_SYNONYMS.get(field, field), known).strip()
    return guess or f"The fields are {', '.join(known)}."
