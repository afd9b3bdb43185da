"""Several methods on one loss, from the same start and with the same noise."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ravine.checks import Number
from ravine.display import Reported
from ravine.engine.methods import Methods, entries
from ravine.engine.problem import Progress, Start, make_problem
from ravine.engine.run import Run, run_entry
from ravine.engine.schedule import Schedule
from ravine.objectives import Objective
from ravine.rules import CLASSICAL


class Comparison(Reported, Mapping[str, Run]):
    """Runs by method, or by label. Printing it gives the same tables as `ravine compare`."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = list(runs)

    def __getitem__(self, key: str) -> Run:
        return {run.key: run for run in self.runs}[key]

    def __iter__(self) -> Iterator[str]:
        return (run.key for run in self.runs)

    def __len__(self) -> int:
        return len(self.runs)


def compare(
    objective: str | Objective = "parabola",
    methods: Methods = CLASSICAL,
    *,
    lr: Schedule | Mapping[Any, Schedule] | None = None,
    momentum: Schedule | Mapping[Any, Schedule] | None = None,
    start: Start | None = None,
    steps: int | None = None,
    parameters: Mapping[str, Number] | None = None,
    target: Number | None = None,
    noise: Number = 0,
    seed: int = 0,
    batch_size: int | None = None,
    exact: bool = False,
    convention: str = "paper",
    progress: Progress | None = None,
    **settings: Any,
) -> Comparison:
    """Like `run`, which describes the keywords, for each method.

    Args:
        methods: Names and rules. For one method at several settings, a dictionary from labels to
            `dict(method=..., lr=..., ...)`, or a list of those.
        lr, momentum, settings: For every method that has the setting, or a dictionary by method.

    >>> runs = compare("parabola", ["heavy-ball", "nesterov"], steps=2, exact=True)
    >>> [str(run.positions[-1, 0]) for run in runs.values()]
    ['7/8', '15/16']
    """
    listed = entries(methods, lr=lr, momentum=momentum, **settings)
    problem = make_problem(objective, start, steps, parameters, target, noise, seed, batch_size)
    runs: list[Run] = []

    def report_overall(done: int, total: int) -> None:
        if shown:
            shown(len(runs) * total + done, len(listed) * total)

    with problem.objective.showing_progress("Training", progress) as shown:
        for entry in listed:
            runs.append(
                run_entry(problem, entry, exact, convention, report_overall if shown else None)
            )
    return Comparison(runs)
