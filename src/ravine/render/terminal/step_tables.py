"""A table of steps for each run, side by side where the terminal is wide enough.

The tables are lines of text. Rich's own table takes a millisecond or two for each row.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.style import Style

from ravine.engine.loop.rows import Numbers
from ravine.engine.paths import Path
from ravine.engine.run import Run
from ravine.render.palette import run_colours
from ravine.render.wording.metrics import names_of
from ravine.render.wording.runs import most_moved
from ravine.wording import number, printable

SHOWN_COORDINATES = 3
_MOST_STEPS_IN_FULL = 24
_BETWEEN_TABLES, _BETWEEN_COLUMNS = "   ", "  "
# The quantities to leave out, from most to least detail. The first choice that fits is shown.
_LEFT_OUT_SIDE_BY_SIDE: list[list[str]] = [[], ["gradient"], ["gradient", "velocity"]]
_LEFT_OUT_STACKED = [*_LEFT_OUT_SIDE_BY_SIDE, ["gradient", "velocity", "lookahead"]]

ShownSteps = Sequence[int | None]
"""The step of each row. None is a row that marks a gap."""


class _Column(NamedTuple):
    quantity: str
    heading: str
    cells: list[str]


class _Table(NamedTuple):
    """Each of its lines is `width` wide."""

    label: str
    colour: str
    header: str
    rows: list[str]
    width: int


class StepTables:
    """For rich to print, which tells it the terminal's width."""

    def __init__(
        self, runs: Sequence[Path], every_step: bool, digits: int, step_name: str = "step"
    ) -> None:
        self._runs = runs
        self._colours = run_colours(runs)
        steps = _shown_steps(runs, every_step)
        step_cells = ["⋮" if step is None else str(step) for step in steps]
        self._step_column = _Column("step", step_name, step_cells)
        self._columns = [_metric_columns(run, steps, digits) for run in runs]
        if drawn := [
            run for run in runs if isinstance(run, Run) and run.objective.shows_coordinates
        ]:
            coordinates = most_moved(drawn, SHOWN_COORDINATES)
            for run, columns in zip(drawn, self._columns, strict=True):
                columns[:0] = _path_columns(run, steps, coordinates, digits)

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for left_out in _LEFT_OUT_SIDE_BY_SIDE:
            tables = self._tables(left_out, steps_in_each=False)
            gaps = len(_BETWEEN_TABLES) * (len(tables) - 1)
            if sum(table.width for table in tables) + gaps <= options.max_width:
                yield from _side_by_side(tables)
                return
        for left_out in _LEFT_OUT_STACKED:
            tables = self._tables(left_out, steps_in_each=True)
            if all(table.width <= options.max_width for table in tables):
                break
        for table in tables:
            yield from _side_by_side([table])

    def _tables(self, left_out: Sequence[str], steps_in_each: bool) -> list[_Table]:
        tables = []
        for index, run in enumerate(self._runs):
            columns = [column for column in self._columns[index] if column.quantity not in left_out]
            if steps_in_each or index == 0:
                columns.insert(0, self._step_column)
            tables.append(_table(printable(run.label), self._colours[index], columns))
        return tables


def _shown_steps(runs: Sequence[Path], every_step: bool) -> ShownSteps:
    """Of the steps that were scored: the first few, the quarters, and each run's last two."""
    scored = np.unique(np.concatenate([run.scored_steps for run in runs]))
    last = len(scored) - 1
    if every_step or last <= _MOST_STEPS_IN_FULL:
        return [int(step) for step in scored]
    rows = {*range(6), last // 4, last // 2, 3 * last // 4}
    for run in runs:
        rows.update(np.searchsorted(scored, run.scored_steps[-2:]).tolist())

    shown: list[int | None] = [int(scored[0])]
    for before, row in pairwise(sorted(rows)):
        if row > before + 1:
            shown.append(None)
        shown.append(int(scored[row]))
    return shown


def _path_columns(
    run: Run, steps: ShownSteps, coordinates: Sequence[int], digits: int
) -> list[_Column]:
    row_of_step = {step: row for row, step in enumerate(run.kept_steps.tolist())}
    rows = [row_of_step.get(step) for step in steps]
    # The gradient beside a step is the one that led to it, which the step before took.
    rows_before = [
        row_of_step.get(step - 1) if step is not None and step <= run.steps else None
        for step in steps
    ]
    quantities = {
        "gradient": (run.gradients, rows_before),
        "velocity": (run.velocities, rows),
        "position": (run.positions, rows),
    }
    if run.looks_ahead:
        quantities["lookahead"] = (run.lookaheads, rows)

    columns = []
    for quantity, (vectors, chosen_rows) in quantities.items():
        for index in coordinates:
            if len(coordinates) == 1:
                heading = quantity
            elif quantity == "position":
                heading = run.coordinates[index]
            else:
                heading = f"{quantity} {run.coordinates[index]}"
            cells = _number_cells(vectors[:, index], chosen_rows, digits)
            columns.append(_Column(quantity, printable(heading.strip()), cells))
    return columns


def _metric_columns(run: Path, steps: ShownSteps, digits: int) -> list[_Column]:
    """The loss, and whatever else is measured."""
    scored = run.scored_steps
    places = np.searchsorted(scored, [step or 0 for step in steps]).clip(max=len(scored) - 1)
    rows = [
        int(row) if scored[row] == step else None for row, step in zip(places, steps, strict=True)
    ]
    columns = []
    for metric, values in {"losses": run.losses, **run.metrics}.items():
        names = names_of(metric)
        if names.is_share:
            cells = ["" if row is None else f"{values[row]:.1%}" for row in rows]
        else:
            cells = _number_cells(values, rows, digits)
        columns.append(_Column("metric", printable(names.heading), cells))
    return columns


def _number_cells(values: Numbers, rows: Sequence[int | None], digits: int) -> list[str]:
    return ["" if row is None else number(values[row], digits) for row in rows]


def _table(label: str, colour: str, columns: Sequence[_Column]) -> _Table:
    headings, aligned_columns = [], []
    for column in columns:
        column_width = max(cell_len(column.heading), *map(len, column.cells))
        headings.append(_right_aligned(column.heading, column_width))
        aligned_columns.append([cell.rjust(column_width) for cell in column.cells])
    header = _BETWEEN_COLUMNS.join(headings)
    rows = [_BETWEEN_COLUMNS.join(cells) for cells in zip(*aligned_columns, strict=True)]

    width = max(cell_len(header), cell_len(label))
    spare = width - cell_len(label)
    return _Table(
        label=" " * (spare // 2) + label + " " * (spare - spare // 2),
        colour=colour,
        header=_right_aligned(header, width),
        rows=["─" * width, *(row.rjust(width) for row in rows)],
        width=width,
    )


def _right_aligned(text: str, width: int) -> str:
    """Unlike `str.rjust`, it knows that some characters take two cells."""
    return " " * (width - cell_len(text)) + text


def _side_by_side(tables: Sequence[_Table]) -> Iterator[Segment]:
    for index, table in enumerate(tables):
        gap = _BETWEEN_TABLES if index else ""
        yield Segment(gap + table.label, Style(color=table.colour, bold=True))
    yield Segment.line()
    yield Segment(_BETWEEN_TABLES.join(table.header for table in tables), Style(bold=True))
    yield Segment.line()
    for rows in zip(*(table.rows for table in tables), strict=True):
        yield Segment(_BETWEEN_TABLES.join(rows) + "\n")
    yield Segment.line()
