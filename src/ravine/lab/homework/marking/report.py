"""The marks for a terminal: a row for each student, and how the class did on each question."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from rich import box
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table

from ravine.lab.homework import numbers
from ravine.lab.homework.marking.gradebook import everything_in
from ravine.lab.homework.marking.marks import Listed, Marked, Marks, Row
from ravine.lab.homework.marking.texts import in_full, one_line
from ravine.lab.lessons.exercise import Exercise
from ravine.lab.lessons.lesson import Experiment
from ravine.render.terminal.parts import plain
from ravine.wording import counted, number

_COMMON = 3
_SIGNS = {True: "✓", False: "✗", None: "?"}
_LONGEST_NAME, _LONGEST_TEXT = 40, 600


def summary(marks: Marks) -> Iterator[RenderableType]:
    marked = [row for row in marks.rows if row.work]
    unmarked = [row for row in marks.rows if not row.work]
    others = f", and {counted(len(unmarked), 'file')} that could not be" if unmarked else ""
    yield plain(f"{marks.course.name}: {counted(len(marked), 'hand-in')} marked{others}", "bold")
    yield _students(marks, marked)
    yield plain("✓ right   ✗ wrong   ? for you to read   · no answer")
    if any(row.notes for row in marks.rows):
        yield _notes(marks.rows)
    for exercise in marks.exercises:
        yield from _exercise(exercise, marked)
    for experiment in marks.predictions:
        yield from _prediction(experiment, marked)
    yield from _left_over(marked)


def answers(marks: Marks) -> Iterator[RenderableType]:
    for row in marks.rows:
        yield plain(f"{one_line(row.student)} ({one_line(str(row.file))})".lstrip(), "bold")
        yield from map(_indented, row.notes)
        for given in everything_in(row, marks):
            sign = "" if given.is_right is None else _SIGNS[given.is_right]
            yield _indented(" ".join(filter(None, [f"{given.question}:", sign, given.message])))
            yield _indented(given.answer, 6)
        yield ""


def _indented(text: str, by: int = 2) -> RenderableType:
    """Each of its lines, so that no text can pass for a row or a heading."""
    return Padding(plain(text), (0, 0, 0, by), expand=False)


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(plain(heading), overflow="fold")
    return table


def _students(marks: Marks, rows: list[Row]) -> Table:
    lessons = {name: [*some] for name, some in groupby(marks.exercises, lambda one: one.lesson)}
    table = _table("Student", *lessons, "Score", "Predicted" if marks.predictions else "", "")
    for row in rows:
        signs = [" ".join(_sign(row, one) for one in some) for some in lessons.values()]
        right, made = marks.predicted(row)
        totals = [f"{row.score}/{marks.out_of}", f"{right}/{made}" if made else ""]
        name, flag = one_line(row.student, _LONGEST_NAME), "see below" if row.notes else ""
        table.add_row(*map(plain, [name, *signs, *totals, flag]))
    return table


def _notes(rows: list[Row]) -> Table:
    table = _table("File", "Student", "Note")
    folder = os.path.commonpath([row.file.absolute().parent for row in rows])
    for row in rows:
        if row.notes:
            file = one_line(str(row.file.absolute().relative_to(folder)))
            notes = one_line(" ".join(row.notes), _LONGEST_TEXT)
            table.add_row(*map(plain, [file, one_line(row.student, _LONGEST_NAME), notes]))
    return table


def _sign(row: Row, listed: Listed[Exercise]) -> str:
    marked = row.answers.get(listed.place)
    return _SIGNS[marked.verdict["is_right"]] if marked and _is_answered(marked) else "·"


def _is_answered(marked: Marked) -> bool:
    return bool(marked.verdict["message"])


def _heading(label: str, words: str) -> RenderableType:
    return plain(f"\n{label}: {one_line(words)}", "bold")


def _exercise(listed: Listed[Exercise], rows: list[Row]) -> Iterator[RenderableType]:
    yield _heading(listed.label, listed.question.words)
    given = [(row, row.answers[listed.place]) for row in rows if listed.place in row.answers]
    given = [(row, marked) for row, marked in given if _is_answered(marked)]
    unanswered = f"{len(rows) - len(given):,} with no answer"
    if listed.question.kind == "text":
        yield _indented(f"{len(given):,} to read, {unanswered}.")
        for row, marked in given:
            text = one_line(marked.answer.text, _LONGEST_TEXT)
            yield _indented(f"{one_line(row.student, _LONGEST_NAME)}: {text}", 4)
        return

    wrong = [marked for _, marked in given if marked.verdict["is_right"] is False]
    right_count = sum(bool(marked.verdict["is_right"]) for _, marked in given)
    yield _indented(f"{right_count:,} right, {len(wrong):,} wrong, {unanswered}.")
    mistakes = [_mistake(marked, listed.question) for marked in wrong]
    examples = dict(reversed(mistakes))
    for kind, count in Counter(kind for kind, _ in mistakes).most_common(_COMMON):
        yield _indented(f"{count:,} × {one_line(examples[kind], _LONGEST_TEXT)}", 4)


def _mistake(marked: Marked, exercise: Exercise) -> tuple[str, str]:
    """What it shares with others of its kind, and how to show it."""
    message = marked.verdict["message"]
    if exercise.kind != "number":
        kind = re.sub(r"−?\d[\d.,e−]*", "", message)
        has_own_numbers = exercise.kind == "goal" and kind != message
        return kind, "such as: " * has_own_numbers + message
    shown = in_full(marked.answer)
    with suppress(ValueError):
        shown = number(numbers.read(marked.answer.text), 3)
    return shown, shown


def _prediction(listed: Listed[Experiment], rows: list[Row]) -> Iterator[RenderableType]:
    counts = Counter(row.choices[listed.place] for row in rows if listed.place in row.choices)
    if counts:
        yield _heading(f"{listed.lesson}, prediction {listed.number}", listed.question.words)
        for choice in listed.question.choices:
            yield _indented(
                f"{counts[choice]:,} × {choice}" + " ✓" * (choice == listed.question.right), 4
            )


def _left_over(rows: list[Row]) -> Iterator[RenderableType]:
    counts = Counter((one.lesson, one.key, one.ask) for row in rows for one in row.left_over)
    if not counts:
        return
    yield plain("\nAnswers that are left over", "bold")
    yield _indented("--answers shows them. If you reworded the exercise, give it this name.")
    for (lesson, key, ask), count in counts.most_common(10):
        place = f'{one_line(lesson, _LONGEST_NAME)}, name = "{one_line(key, 60)}"'
        yield _indented(f"{count:,} × {place}: {one_line(ask)}", 4)
