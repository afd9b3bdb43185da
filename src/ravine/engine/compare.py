"""Several methods on one loss, from the same start and with the same noise."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ravine import rules
from ravine.engine.problem import ProblemOptions, Progress, pose
from ravine.engine.run import Run, solve
from ravine.engine.schedule import Setting
from ravine.objectives import Objective

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_METHODS = ("gd", "heavy-ball", "nesterov")
PerMethod = Setting | Mapping[str, Setting] | None


class Comparison(Mapping[str, Run]):
    """Runs by method. Printing it gives the same tables as `ravine compare`."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = list(runs)

    def __getitem__(self, method: str) -> Run:
        return {run.method: run for run in self.runs}[method]

    def __iter__(self) -> Iterator[str]:
        return (run.method for run in self.runs)

    def __len__(self) -> int:
        return len(self.runs)

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Draw the paths and the losses, and save them if given a PNG, SVG, PDF or GIF path."""
        from ravine.render.path_figure import plot_runs

        return plot_runs(self.runs, path)

    def __repr__(self) -> str:
        from ravine.render.terminal import as_text, runs_report

        return as_text(runs_report(self.runs))


def _by_method(name: str, setting: PerMethod, methods: list[str]) -> dict[str, Setting | None]:
    if not isinstance(setting, Mapping):
        return dict.fromkeys(methods, setting)
    given = {rules.get(method).name: value for method, value in setting.items()}
    if stray := sorted(given.keys() - methods):
        raise ValueError(
            f"{name} is given for {stray[0]}, which is not among the methods compared."
        )
    return {method: given.get(method) for method in methods}


def compare(
    objective: str | Objective = "parabola",
    methods: Sequence[str] = DEFAULT_METHODS,
    *,
    lr: PerMethod = None,
    momentum: PerMethod = None,
    exact: bool = False,
    convention: str = "paper",
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Comparison:
    """Like `run`, for each method. `lr` and `momentum` may also be dictionaries by method.

    >>> runs = compare("parabola", ["heavy-ball", "nesterov"], steps=2, exact=True)
    >>> [str(run.positions[-1, 0]) for run in runs.values()]
    ['7/8', '15/16']
    """
    listed = [methods] if isinstance(methods, str) else methods
    names = list(dict.fromkeys(rules.get(method).name for method in listed))
    if not names:
        raise ValueError(f"Name at least one method: {', '.join(rules.RULES)}.")
    problem = pose(objective, **options)
    lrs, momenta = _by_method("lr", lr, names), _by_method("momentum", momentum, names)
    runs: list[Run] = []

    def overall(done: int, total: int) -> None:
        if progress:
            progress(len(runs) * total + done, len(names) * total)

    for name in names:
        settings = (lrs[name], momenta[name], exact, convention, progress and overall)
        runs.append(solve(problem, rules.get(name), *settings))
    return Comparison(runs)
