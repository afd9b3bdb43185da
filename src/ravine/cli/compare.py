"""`ravine compare`: several methods on one loss, step by step."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

import ravine
from ravine import wording
from ravine.cli import options
from ravine.cli.losses import NetworkFlags, ProblemFlags, TableFlags, read_problem
from ravine.cli.methods import entries, read_rules
from ravine.cli.output import check_output, plot_keywords, progress_bar
from ravine.cli.parsing import split_commas
from ravine.objectives import Objective
from ravine.render.data import runs_csv, runs_json
from ravine.render.terminal.runs import runs_report
from ravine.rules import ALL_RULES, CLASSICAL, RULES


def compare(
    loss: options.Loss = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help=f"Repeatable: {', '.join(RULES)}, muon for a network, or all."
        ),
    ] = None,
    rule: options.RuleFiles = None,
    lr: Annotated[
        list[str] | None,
        typer.Option(
            metavar="η",
            help="Step size, as in 0.1 or 1/9, or a schedule: warmup(0.1), step(0.1), cosine(0.1).",
        ),
    ] = None,
    momentum: Annotated[
        list[str] | None,
        typer.Option(metavar="μ", help="From 0 to 1, or a schedule such as k/(k+3)."),
    ] = None,
    own: options.OwnSettings = None,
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
    title: options.Title = None,
    panels: Annotated[
        list[str] | None,
        options.panel_option("path, loss, curvature and others (a wrong name lists them)"),
    ] = None,
    stretch: Annotated[
        bool, typer.Option("--stretch", help="Plot the paths with a scale for each axis.")
    ] = False,
    log_log: Annotated[
        bool, typer.Option("--log-log", help="Plot the loss against logarithmic steps.")
    ] = False,
    bound: Annotated[
        list[str] | None,
        typer.Option(metavar="FORMULA", help="Repeatable: plot a bound on the loss, as in 2/k^2."),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="AXIS", help="Plot the loss against steps or gradient-calls."),
    ] = None,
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
    """Run methods side by side on one loss.

    With no LOSS it works through two updates on a parabola. Settings that you leave out come
    from the built-in loss's preset, or from the curvature. Give a setting once, or once for each
    method. Repeat it with one method to see that method at several settings.
    """
    drawing = plot_keywords(plot, title, panels)
    if not plot and (log_log or bound or against):
        raise ValueError("--log-log, --bound and --against describe a plot: add --plot FILE.")
    drawing |= {"stretch": stretch, "log_log": log_log, "bound": bound or None, "against": against}
    check_output(json, csv, plot, can_animate=True)
    names, own_rules = split_commas(method), read_rules(rule)
    usual: tuple[str, ...] = CLASSICAL
    if loss is None:
        loss = "parabola"
        usual = ("heavy-ball", "nesterov")
        steps = steps or "2"
    objective, problem = read_problem(
        loss,
        ProblemFlags(start, steps, parameters, target, noise, seed, batch_size),
        NetworkFlags(hidden, activation, label_noise),
        TableFlags(columns, exclude, standardize, decimal, missing, sheet),
    )
    methods = entries([*_method_names(names, objective), *own_rules] or usual, lr, momentum, own)
    with progress_bar("Running") as progress:
        comparison = ravine.compare(objective, methods, exact=exact, progress=progress, **problem)
    if plot:
        with progress_bar("Drawing") as progress:
            comparison.plot(plot, progress=progress, **drawing)
    if json:
        print(runs_json(comparison.runs))
    elif csv:
        print(runs_csv(comparison.runs), end="")
    else:
        report = runs_report(comparison.runs, every_step, digits)
        Console(highlight=False).print(report, crop=False)


def _method_names(typed: list[str], objective: str | Objective) -> list[str]:
    if typed != ["all"]:
        return typed
    has_matrices = isinstance(objective, Objective) and objective.matrices is not None
    return list(ALL_RULES if has_matrices else RULES)
