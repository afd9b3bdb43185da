"""The marks as CSV: a row for each student, or one for each answer."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ravine.lab.homework.marking.marks import Marks, Row
from ravine.lab.homework.marking.texts import in_full, one_line, tidied
from ravine.render.data.formats import csv_text
from ravine.wording import printable

# Where a semicolon is the separator, a spreadsheet begins a new cell after one, or after a line.
_FORMULA = re.compile(r"""(^|[;\n])(?=[ "]*[-=+@＝＋－＠])""")
# What it would turn into a date, or into a number with other digits.
_MANGLED = re.compile(r" *(0\d+|\d{16,}|\d+([-/:,]\d+)+|\d+\.\d+\.\d*) *")


def by_student(marks: Marks) -> bytes:
    labels = [listed.label for listed in marks.exercises]
    table: list[list[object]] = [
        ["student", "score", "out_of", *labels, "predicted_right", "predicted", "notes", "file"]
    ]
    for row in marks.rows:
        results: list[object] = [None] * (len(labels) + 4)
        if row.work:
            results = [row.score, marks.out_of, *_cells(marks, row), *marks.predicted(row)]
        table.append([one_line(row.student), *results, " ".join(row.notes), str(row.file)])
    return _as_file(table)


def _cells(marks: Marks, row: Row) -> Iterator[object]:
    """1 or 0, the words of free text, or nothing if there is no answer."""
    for listed in marks.exercises:
        marked = row.answers.get(listed.place)
        if marked and listed.question.kind == "text":
            yield in_full(marked.answer)
        elif marked and marked.verdict["is_right"] is not None:
            yield int(marked.verdict["is_right"])
        else:
            yield None


class Given(NamedTuple):
    question: str
    answer: str
    is_right: bool | None = None
    message: str = ""


def everything_in(row: Row, marks: Marks) -> Iterator[Given]:
    """A student's answers, predictions, answers that are left over, and rules of their own."""
    for exercise in marks.exercises:
        if marked := row.answers.get(exercise.place):
            is_right, message = marked.verdict["is_right"], marked.verdict["message"]
            if line := marked.verdict["line"]:
                message = f"Line {line}: {message}"
            message = "" if exercise.question.kind == "text" else message
            yield Given(exercise.label, in_full(marked.answer), is_right, message)
    for experiment in marks.predictions:
        if choice := row.choices.get(experiment.place):
            label = f"{experiment.lesson} prediction {experiment.number}"
            yield Given(label, choice, choice == experiment.question.right)
    for saved in row.left_over:
        label = f"{one_line(saved.lesson)}, left over"
        yield Given(label, in_full(saved.answer), None, f"It answers: {one_line(saved.ask)}")
    for rule in row.work.rules if row.work else ():
        yield Given(f"{one_line(rule.lesson)}, own rule", tidied(rule.text))


def by_answer(marks: Marks) -> bytes:
    table: list[list[object]] = [["student", "question", "answer", "right", "message", "file"]]
    for row in marks.rows:
        problem = [] if row.work else [Given("", "", None, " ".join(row.notes))]
        for question, answer, is_right, message in [*problem, *everything_in(row, marks)]:
            mark = None if is_right is None else int(is_right)
            table.append([one_line(row.student), question, answer, mark, message, str(row.file)])
    return _as_file(table)


def _as_file(table: Iterable[Iterable[object]]) -> bytes:
    """Excel reads UTF-8 only after a byte-order mark. A script may take that mark for a part of
    the first column's name, so the first column only numbers the rows."""
    rows = (
        [number or "row", *(_kept_as_text(c) if isinstance(c, str) else c for c in row)]
        for number, row in enumerate(table)
    )
    return csv_text(rows).encode("utf-8-sig")


def _kept_as_text(cell: str) -> str:
    cell = _FORMULA.sub(r"\1'", printable(cell))
    return f"'{cell}" if _MANGLED.fullmatch(cell) else cell
