"""A student's work: what the browser keeps and "Hand in" saves, and how it finds its questions."""

import json
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, TypeVar

from pydantic import ConfigDict, Field

from ravine.lab.homework.typos import differ_by_typos
from ravine.lab.lessons import Course
from ravine.lab.lessons.exercise import Exercise, Kind
from ravine.lab.lessons.lesson import Experiment
from ravine.lab.model.scenario import Model
from ravine.lab.model.wire import InTypeScript
from ravine.wording import quote

FORMAT, VERSION = "ravine hand-in", 1
MAX_BYTES = 1_000_000
MAX_ENTRIES = 1_000


class Stored(Model):
    """Whatever else a file claims, such as a mark, is dropped."""

    model_config = ConfigDict(extra="ignore")


class Answer(Stored):
    text: str = ""
    """A rule, a number as it was typed, or free text."""
    sliders: Annotated[
        dict[str, float | str | None], InTypeScript("Record<string, number | string>")
    ] = Field(default_factory=dict)
    """By the dotted path of each one's setting. A text is a schedule."""


class Entry(Stored):
    lesson: str
    key: str
    ask: str = ""
    others: tuple[str, ...] = ()
    """The keys of the lesson's other questions at the time, which it is known not to answer."""
    is_left_over: bool = False
    """Whether today's course has no place for it."""


class SavedAnswer(Entry):
    kind: Kind
    answer: Answer


class Prediction(Entry):
    choice: str


class SavedRule(Stored):
    lesson: str
    text: str


class HandIn(Stored):
    format: Literal["ravine hand-in"]
    version: Literal[1]
    course: str
    student: str = ""
    answers: Annotated[tuple[SavedAnswer, ...], Field(max_length=MAX_ENTRIES)] = ()
    predictions: Annotated[tuple[Prediction, ...], Field(max_length=MAX_ENTRIES)] = ()
    rules: Annotated[tuple[SavedRule, ...], Field(max_length=MAX_ENTRIES)] = ()


SomeEntry = TypeVar("SomeEntry", bound=Entry)
SomeQuestion = TypeVar("SomeQuestion", Exercise, Experiment)


def read(text: str | bytes) -> HandIn:
    if len(text) > MAX_BYTES:
        raise ValueError(f"It is too large: a hand-in has at most {MAX_BYTES / 1e6:g} MB.")
    try:
        data = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError):
        raise ValueError("It is damaged, or is not a file that Hand in saved.") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise ValueError("It is not a file that Hand in saved.")
    if isinstance(data.get("version"), int) and data["version"] > VERSION:
        raise ValueError("It was saved by a newer Ravine, which is needed to read it.")
    try:
        return HandIn.read(data)
    except ValueError as error:
        raise ValueError(f"It is damaged. {error}") from None


def matched(work: HandIn, course: Course) -> HandIn:
    """With each entry under its question as that is asked today, or else marked as left over.

    Of several for one question, the last answer counts, and the first prediction.
    """
    if not differ_by_typos(work.course, course.name):
        raise ValueError(f"It is for the course {quote(work.course)}, not {quote(course.name)}.")
    answers = _one_for_each((a, _placed_answer(a, course)) for a in reversed(work.answers))
    predictions = _one_for_each((p, _placed_prediction(p, course)) for p in work.predictions)
    today = {
        "course": str(course.name),
        "answers": tuple(reversed(answers)),
        "predictions": tuple(predictions),
        "rules": tuple(dict.fromkeys(work.rules)),
    }
    return work.model_copy(update=today)


def _placed_answer(saved: SavedAnswer, course: Course) -> SavedAnswer | None:
    lesson = course.lessons.get(saved.lesson)
    exercises = lesson.exercises if lesson else ()
    exercise = _question_of(saved, [one for one in exercises if one.kind == saved.kind])
    return _under(saved, exercise, exercises) if exercise else None


def _placed_prediction(saved: Prediction, course: Course) -> Prediction | None:
    lesson = course.lessons.get(saved.lesson)
    experiments = lesson.experiments if lesson else ()
    if not (experiment := _question_of(saved, experiments)):
        return None
    choices = [choice for choice in experiment.choices if choice == saved.choice]
    choices = choices or [one for one in experiment.choices if differ_by_typos(saved.choice, one)]
    if len(choices) != 1:
        return None
    return _under(saved, experiment, experiments).model_copy(update={"choice": str(choices[0])})


def _question_of(entry: Entry, questions: Sequence[SomeQuestion]) -> SomeQuestion | None:
    """The one with its key. Failing that, the only new one that has its words, but for typos."""
    if same := [question for question in questions if question.key == entry.key]:
        return same[0]
    new = [question for question in questions if question.key not in entry.others]
    alike = [question for question in new if question.words == entry.ask]
    alike = alike or [question for question in new if differ_by_typos(entry.ask, question.words)]
    return alike[0] if len(alike) == 1 else None


def _under(entry: SomeEntry, question: SomeQuestion, siblings: Sequence[SomeQuestion]) -> SomeEntry:
    others = tuple(one.key for one in siblings if one.key != question.key)
    today = {"key": question.key, "ask": question.words, "others": others, "is_left_over": False}
    return entry.model_copy(update=today)


def _one_for_each(entries: Iterable[tuple[SomeEntry, SomeEntry | None]]) -> list[SomeEntry]:
    """Takes each entry as it was saved and as it is placed, and keeps their order.

    A question goes to the first entry that has its very key, or else to the first that found it.
    """
    pairs = list(entries)
    winners: dict[tuple[str, str], SomeEntry] = {}
    for needs_same_key in (True, False):
        for saved, placed in pairs:
            if placed and (placed.key == saved.key or not needs_same_key):
                winners.setdefault((placed.lesson, placed.key), placed)

    kept: dict[str, SomeEntry] = {}
    for saved, placed in pairs:
        if placed and placed == winners[placed.lesson, placed.key]:
            entry = placed
        else:
            entry = saved.model_copy(update={"is_left_over": True})
        kept.setdefault(entry.model_dump_json(), entry)
    return list(kept.values())
