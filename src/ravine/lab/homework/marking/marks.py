"""Works out every student's results again, from their answers alone."""

import multiprocessing
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, NamedTuple

from ravine.engine import threads
from ravine.engine.problem import Progress
from ravine.lab.homework import work
from ravine.lab.homework.checking import Checker
from ravine.lab.homework.marking import files
from ravine.lab.homework.verdict import Verdict, unmarked
from ravine.lab.homework.work import Answer, HandIn, SavedAnswer, SomeQuestion
from ravine.lab.lessons import Course
from ravine.lab.lessons.exercise import Exercise
from ravine.lab.lessons.lesson import Experiment
from ravine.lab.model.scene import Scene
from ravine.wording import counted

Place = tuple[str, str]
"""A question's lesson and key."""
SceneOf = Callable[[str], Scene]
"""Opens a lesson by its name. It is pickled for other processes."""
_FILES_FOR_A_PROCESS = 25
"""With fewer, to start one takes longer than it saves."""


@dataclass(frozen=True)
class Listed(Generic[SomeQuestion]):
    lesson: str
    number: int
    """Within its lesson, from 1."""
    question: SomeQuestion

    @property
    def place(self) -> Place:
        return self.lesson, self.question.key

    @property
    def label(self) -> str:
        return f"{self.lesson} {self.number}"


class Marked(NamedTuple):
    answer: Answer
    verdict: Verdict


@dataclass
class Row:
    file: Path
    student: str = ""
    work: HandIn | None = None
    """None if the file could not be marked. A note says why."""
    answers: dict[Place, Marked] = field(default_factory=dict)
    choices: dict[Place, str] = field(default_factory=dict)
    """The first predictions."""
    notes: list[str] = field(default_factory=list)

    @property
    def score(self) -> int:
        return sum(bool(marked.verdict["is_right"]) for marked in self.answers.values())

    @property
    def left_over(self) -> list[SavedAnswer]:
        return [one for one in self.work.answers if one.is_left_over] if self.work else []


class Marks:
    def __init__(self, course: Course, scene_of: SceneOf) -> None:
        self.course, self._scene_of = course, scene_of
        self.rows: list[Row] = []
        self.exercises: list[Listed[Exercise]] = []
        self.predictions: list[Listed[Experiment]] = []
        self._checkers: dict[Place, Checker] = {}
        for name in course.order:
            lesson = course.lessons[name]
            for number, exercise in enumerate(lesson.exercises, 1):
                self.exercises.append(Listed(name, number, exercise))
                self._checkers[name, exercise.key] = Checker(exercise, lesson, scene_of(name))
            for number, experiment in enumerate(lesson.experiments, 1):
                if experiment.choices:
                    self.predictions.append(Listed(name, number, experiment))

    @property
    def out_of(self) -> int:
        return sum(listed.question.kind != "text" for listed in self.exercises)

    def predicted(self, row: Row) -> tuple[int, int]:
        """How many of a student's first predictions were right, and how many they made."""
        made = [one for one in self.predictions if one.place in row.choices]
        return sum(row.choices[one.place] == one.question.right for one in made), len(made)

    def mark(self, paths: Sequence[Path], progress: Progress | None = None) -> None:
        for done, row in enumerate(self._rows(paths), 1):
            self.rows.append(row)
            if progress:
                progress(done, len(paths))
        self.rows.sort(key=lambda row: (not row.work, _folded(row.student)))
        _flag_namesakes([row for row in self.rows if row.work])

    def _rows(self, paths: Sequence[Path]) -> Iterator[Row]:
        """Rules are interpreted, so threads would not share the work."""
        count = min(threads.worker_count(compiled=True), len(paths) // _FILES_FOR_A_PROCESS)
        if count < 2:
            yield from map(self.row, paths)
            return
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(count, context, _begin, (self.course, self._scene_of)) as pool:
            yield from pool.map(_row_in_process, paths)

    def row(self, path: Path) -> Row:
        row = Row(path)
        try:
            handed_in = files.read(path)
            row.student = handed_in.student
            row.work = self._matched(handed_in)
        except ValueError as error:
            row.notes.append(f"Not marked. {error}")
            return row
        for saved in row.work.answers:
            place = saved.lesson, saved.key
            if place in self._checkers and not saved.is_left_over:
                row.answers[place] = Marked(saved.answer, self._verdict(place, saved.answer, row))
        made = [one for one in row.work.predictions if not one.is_left_over]
        row.choices = {(one.lesson, one.key): one.choice for one in made}
        if row.left_over:
            row.notes.append(f"{counted(len(row.left_over), 'answer')} left over.")
        return row

    def _matched(self, handed_in: HandIn) -> HandIn:
        today = work.matched(handed_in, self.course)
        # Courses that were given no name all have the same one.
        lessons = {entry.lesson for entry in (*today.answers, *today.predictions)}
        if lessons and lessons.isdisjoint(self.course.order):
            raise ValueError("It is for another course: none of its lessons is in this one.")
        return today

    def _verdict(self, place: Place, answer: Answer, row: Row) -> Verdict:
        try:
            return self._checkers[place].check(answer)
        except Exception as error:  # Whatever one answer does, the class gets its marks.
            row.notes.append(f"An answer in {place[0]} could not be checked.")
            return unmarked(f"It could not be checked: {error!r:.200}")


_marks_of_process: Marks


def _begin(course: Course, scene_of: SceneOf) -> None:
    global _marks_of_process
    _marks_of_process = Marks(course, scene_of)


def _row_in_process(path: Path) -> Row:
    return _marks_of_process.row(path)


def _folded(name: str) -> str:
    """Equal for two ways of typing one name."""
    letters = unicodedata.normalize("NFKD", name).casefold()
    words = "".join(c for c in letters if c.isalnum() or c.isspace()).split()
    return " ".join(words)


def _flag_namesakes(rows: list[Row]) -> None:
    """Only the teacher can tell two students of one name from one who handed in twice."""
    by_name = defaultdict(list)
    for row in rows:
        if name := _folded(row.student):
            by_name[tuple(sorted(name.split()))].append(row)
        else:
            row.notes.insert(0, "It has no name.")
    for namesakes in by_name.values():
        first = namesakes[0]
        are_alike = all((r.answers, r.choices) == (first.answers, first.choices) for r in namesakes)
        for row in namesakes if len(namesakes) > 1 else ():
            what = "the same work" if are_alike else "different work"
            row.notes.insert(0, f"One of {len(namesakes)} files with this name, and {what}.")
