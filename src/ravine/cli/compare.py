from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

import ravine
from ravine.cli import options
from ravine.engine.compare import DEFAULT_METHODS, PerMethod
from ravine.render import data, terminal, wording
from ravine.rules import RULES


def _setting(option: str, texts: list[str] | None, methods: list[str]) -> PerMethod:
    values = [options.number(option, text) for text in texts or ()]
    if len(values) <= 1:
        return values[0] if values else None
    methods = list(dict.fromkeys(methods))
    if len(values) != len(methods):
        raise ValueError(f"Give {option} once, or once for each of {', '.join(methods)}.")
    return dict(zip(methods, values, strict=True))


def compare(
    loss: options.Loss = None,
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"Repeatable: {', '.join(RULES)}, or all."),
    ] = None,
    lr: Annotated[
        list[str] | None,
        typer.Option(
            metavar="η", help="Step size, as in 0.1 or 1/9. Once, or once for each method."
        ),
    ] = None,
    momentum: Annotated[
        list[str] | None,
        typer.Option(metavar="μ", help="From 0 to 1. Once, or once for each method."),
    ] = None,
    start: options.Start = None,
    steps: options.Steps = None,
    parameters: options.Parameters = None,
    target: options.Target = None,
    noise: options.Noise = "0",
    seed: options.Seed = 0,
    exact: Annotated[bool, typer.Option("--exact", help="Work in fractions.")] = False,
    every_step: Annotated[bool, typer.Option("--every-step", help="Shorten nothing.")] = False,
    digits: Annotated[
        int, typer.Option(min=1, max=17, metavar="N", help="Significant digits in the table.")
    ] = wording.DIGITS,
    json: options.Json = False,
    csv: options.Csv = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save a PNG, SVG, PDF or animated GIF.")
    ] = None,
    columns: options.Columns = None,
    exclude: options.Exclude = None,
    standardize: options.Standardize = True,
    decimal: options.DecimalMark = None,
    missing: options.Missing = None,
    sheet: options.Sheet = None,
) -> None:
    """Run methods side by side on one loss.

    With no LOSS it works through two updates on a parabola. Settings that you leave out come
    from the built-in loss's preset, or from the curvature.
    """
    options.check_output(json, csv, plot, animated=True)
    methods = [name for text in method or () for name in text.split(",")]
    if loss is None:
        loss, methods = "parabola", methods or ["heavy-ball", "nesterov"]
        steps = steps or "2"
    methods = list(RULES) if methods == ["all"] else methods or list(DEFAULT_METHODS)
    objective, problem = options.problem(
        loss,
        start,
        steps,
        parameters,
        target,
        noise,
        seed,
        columns=columns,
        exclude=exclude,
        standardize=standardize,
        decimal=decimal,
        missing=missing,
        sheet=sheet,
    )
    with options.progress_bar("Running") as progress:
        runs = ravine.compare(
            objective,
            methods,
            lr=_setting("--lr", lr, methods),
            momentum=_setting("--momentum", momentum, methods),
            exact=exact,
            progress=progress,
            **problem,
        ).runs
    if plot:
        from ravine.render.path_figure import plot_runs

        with options.progress_bar("Drawing") as progress:
            plot_runs(runs, plot, progress)
    if json:
        print(data.runs_json(runs))
    elif csv:
        print(data.runs_csv(runs), end="")
    else:
        Console(highlight=False).print(terminal.runs_report(runs, every_step, digits))
