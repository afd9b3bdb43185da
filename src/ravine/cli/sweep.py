"""`ravine sweep`: one method over a grid of step sizes and momenta."""

from typing import Annotated, Any

import numpy as np
import typer
from rich.console import Console

import ravine
from ravine.cli import options
from ravine.cli.losses import NetworkFlags, ProblemFlags, TableFlags, read_problem
from ravine.cli.methods import extra_settings, read_rules
from ravine.cli.output import check_output, plot_keywords, progress_bar
from ravine.cli.parsing import axis_values, number, once
from ravine.engine import limits
from ravine.engine.sweep import Axis
from ravine.objectives.objective import NO_PRESET
from ravine.render.data import sweep_csv, sweep_json
from ravine.render.terminal.sweep import sweep_report
from ravine.rules import RULES


def sweep(
    loss: options.Loss = None,
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"{', '.join(RULES)}. By default nesterov."),
    ] = None,
    rule: options.RuleFiles = None,
    lr: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RANGE",
            help="Step sizes: LOW:HIGH on a log scale (linear from 0), or a list with commas. "
            "By default, from the curvature.",
        ),
    ] = None,
    momentum: Annotated[
        list[str] | None,
        typer.Option(metavar="RANGE", help="LOW:HIGH, or a list with commas. By default 0:0.99."),
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Values along each range: 64, or 12 for a network."),
    ] = None,
    own: options.OwnSettings = None,
    start: options.Start = None,
    steps: options.Steps = None,
    parameters: options.Parameters = None,
    target: options.Target = None,
    noise: options.Noise = "0",
    seed: options.Seed = 0,
    json: options.Json = False,
    csv: options.Csv = False,
    plot: options.StillPlot = None,
    title: options.Title = None,
    panels: Annotated[list[str] | None, options.panel_option("steps, loss")] = None,
    hidden: options.Hidden = None,
    activation: options.Activation = None,
    label_noise: options.LabelNoise = None,
    batch_size: options.BatchSize = None,
    columns: options.Columns = None,
    exclude: options.Exclude = None,
    standardize: options.Standardize = True,
    decimal: options.DecimalMark = None,
    missing: options.Missing = None,
    sheet: options.Sheet = None,
) -> None:
    """Try a grid of step sizes and momenta, and draw the stability map.

    The best setting is the one whose loss stays at the target from the earliest step, of those
    that still arrive with the step size 2% off. With no LOSS it maps the parabola.
    """
    drawing = plot_keywords(plot, title, panels)
    check_output(json, csv, plot)
    objective, problem = read_problem(
        "parabola" if loss is None else loss,
        ProblemFlags(start, steps, parameters, target, noise, seed, batch_size),
        NetworkFlags(hidden, activation, label_noise),
        TableFlags(columns, exclude, standardize, decimal, missing, sheet),
    )
    if method and rule:
        raise ValueError("A sweep takes one method. Give either --method or --rule.")
    chosen = once("--rule", read_rules(rule)) or once("--method", method) or "nesterov"
    settings: dict[str, Any] = {
        name: once(name, values) for name, values in extra_settings(own, [chosen]).items()
    }
    if size is None:
        preset = NO_PRESET if isinstance(objective, str) else objective.preset
        size = preset.sweep_size
    with progress_bar("Sweeping") as progress:
        grid = ravine.sweep(
            objective,
            method=chosen,
            lr=_axis("--lr", lr, size, logarithmic=True),
            momentum=_axis("--momentum", momentum, size, logarithmic=False),
            size=size,
            progress=progress,
            **problem,
            **settings,
        )
    if plot:
        grid.plot(plot, **drawing)
    if json:
        print(sweep_json(grid))
    elif csv:
        print(sweep_csv(grid), end="")
    else:
        Console(highlight=False).print(sweep_report(grid))


def _axis(option: str, texts: list[str] | None, size: int, logarithmic: bool) -> Axis | None:
    """The values that were listed, or `size` of them across LOW:HIGH. None if not given."""
    text = once(option, texts)
    if text is None:
        return None
    if ":" not in text:
        return axis_values(option, text)
    if text.count(":") > 1:
        raise ValueError(f"{option} takes LOW:HIGH. Set the number of values with --size.")
    low, high = (float(number(option, part)) for part in text.split(":"))
    limits.check("cells", size, limits.MAX_CELLS, "Use a smaller --size.")
    if logarithmic and min(low, high) > 0:
        return np.geomspace(low, high, size)
    return np.linspace(low, high, size)
