"""Runs as a report: the loss, a table of steps for each run, and how each ended."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from ravine.engine.compare import Comparison
from ravine.engine.paths import Paths
from ravine.engine.run import Run
from ravine.render.palette import coloured
from ravine.render.terminal.parts import as_string, heading, plain
from ravine.render.terminal.step_tables import SHOWN_COORDINATES, StepTables
from ravine.render.wording.runs import (
    arrival,
    calls_made,
    saved_conditions,
    settings_beyond_label,
    target_digits,
)
from ravine.wording import DIGITS, number, printable


def comparison_text(comparison: Comparison) -> str:
    return as_string(runs_report(comparison.runs))


def paths_text(paths: Paths) -> str:
    title = plain(f"{paths.objective.reading}\n{saved_conditions(paths)}")
    tables = StepTables(list(paths.values()), False, DIGITS, paths.step_name)
    return as_string(Group(title, "", tables))


def runs_report(
    runs: Sequence[Run], every_step: bool = False, digits: int = DIGITS
) -> RenderableType:
    problem = runs[0].problem
    parts: list[RenderableType] = [heading(problem), "", StepTables(runs, every_step, digits)]
    parts += [_summary(run, colour) for run, colour in coloured(runs)]
    if problem.objective.shows_coordinates and problem.dimension > SHOWN_COORDINATES:
        parts.append(f"\nThese coordinates move most. JSON and CSV hold all {problem.dimension:,}.")
    return Group(*parts)


def _summary(run: Run, colour: str) -> Group:
    settings = "".join(f", {phrase}" for phrase in settings_beyond_label(run))
    title = Text.assemble(
        plain(run.label, f"bold {colour}"), printable(f"{settings}: "), (run.outcome, "bold")
    )
    sentences = []
    if run.overshoots is not None:
        sentences.append(f"Overshoots: {run.overshoots:,}.")
    if run.target is not None:
        target = number(run.target, target_digits(run.problem, DIGITS))
        sentences.append(f"Target loss {target}: {arrival(run) or 'not reached'}.")
    if cost := calls_made(run):
        sentences.append(f"In all: {cost}.")
    details = f"{run.reason}\n{' '.join(sentences)}".strip()
    return Group(title, Padding.indent(plain(details), 2))
