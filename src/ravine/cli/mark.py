"""`ravine mark`: a class's hand-ins, as a table or for the gradebook."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console, Group

from ravine.cli.output import progress_bar


def mark(
    paths: Annotated[
        list[Path],
        typer.Argument(
            help="Your file of lessons (.toml), and then hand-ins or folders of them. "
            "For the built-in course, give only those.",
            metavar="PATHS",
            readable=False,
        ),
    ],
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for the gradebook.")] = False,
    answers: Annotated[
        bool, typer.Option("--answers", help="List every answer in full, with its verdict.")
    ] = False,
) -> None:
    """Mark the files that students saved with "Hand in". Every result is worked out again."""
    from ravine.lab.homework.marking import files, gradebook, report
    from ravine.lab.homework.marking.marks import Marks
    from ravine.lab.lessons import BUILT_IN_COURSE
    from ravine.lab.opening import teaching

    course_file = paths.pop(0) if paths[0].suffix.lower() == ".toml" else None
    course = teaching.load(course_file) if course_file else BUILT_IN_COURSE
    found = [path for path in files.find(paths) if path != course_file]
    if not found:
        raise ValueError("There are no hand-ins. Name them, as in: ravine mark course.toml handins")
    marks = Marks(course, partial(teaching.opening_scene, course))
    with progress_bar("Marking") as progress:
        marks.mark(found, progress)
    if not course_file and not any(row.work for row in marks.rows):
        row = marks.rows[-1]  # Files that could not be read have no name, and so come first.
        raise ValueError(
            f"No file is a hand-in for the built-in course. {row.file.name}: {row.notes[0]} "
            "For your own course, name its file first, as in: ravine mark course.toml handins"
        )

    if csv:
        typer.echo(gradebook.by_answer(marks) if answers else gradebook.by_student(marks), nl=False)
    else:
        Console().print(Group(*(report.answers(marks) if answers else report.summary(marks))))
