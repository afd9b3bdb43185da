"""`ravine fit`: a regression on a table, with the methods compared."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

import ravine
from ravine.cli import options
from ravine.cli.methods import entries, read_rules
from ravine.cli.output import check_output, plot_keywords
from ravine.cli.parsing import split_commas
from ravine.rules import RULES
from ravine.wording import listing, printable


def fit(
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A CSV, TSV, Parquet or xlsx file.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column to predict.")
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"Repeatable: {', '.join(RULES)}."),
    ] = None,
    rule: options.RuleFiles = None,
    lr: Annotated[
        list[str] | None,
        typer.Option(metavar="η", help="Step size. By default, tuned for each method."),
    ] = None,
    momentum: Annotated[
        list[str] | None, typer.Option(metavar="μ", help="By default, tuned for each method.")
    ] = None,
    own: options.OwnSettings = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="The most updates to make.")
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(metavar="N", help="Rows in a minibatch. By default, all of them.")
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", help="Passes over the table, in place of --steps.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seed of the minibatches.")] = 0,
    synthetic: Annotated[
        bool, typer.Option("--synthetic", help="Fit made-up house prices, in place of a FILE.")
    ] = False,
    json: options.Json = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print the coefficients as CSV.")] = False,
    plot: options.StillPlot = None,
    title: options.Title = None,
    panels: Annotated[
        list[str] | None, options.panel_option("loss, rare or a rare feature")
    ] = None,
    columns: options.Columns = None,
    exclude: options.Exclude = None,
    standardize: options.Standardize = True,
    decimal: options.DecimalMark = None,
    missing: options.Missing = None,
    sheet: options.Sheet = None,
) -> None:
    """Fit a table by linear regression, or logistic if the target has two values.

    It compares the methods, each tuned, and shows how they learn the weights of rare features.
    Coefficients are in the columns' own units. Give a setting once, or once for each method.
    """
    # These load the table reader, which the other commands should not wait for.
    from ravine.engine.fit.regression import METHODS
    from ravine.objectives.table import read
    from ravine.render.data.fit import fit_csv, fit_json
    from ravine.render.terminal.fit import fit_report

    drawing = plot_keywords(plot, title, panels)
    check_output(json, csv, plot)
    if synthetic == (file is not None):
        raise ValueError("Give either a FILE, or --synthetic for made-up house prices.")
    if file and target is None:
        names = listing(read(file, sheet=sheet).columns, 30)
        raise ValueError(f"Name the column to predict with --target. The columns are {names}.")
    result = ravine.fit(
        file or ravine.synthetic_houses(),
        "price" if target is None else target,
        columns=columns,
        exclude=exclude,
        methods=entries([*split_commas(method), *read_rules(rule)] or METHODS, lr, momentum, own),
        steps=steps,
        batch_size=batch_size,
        epochs=epochs,
        seed=seed,
        standardize=standardize,
        decimal=decimal,
        missing=missing,
        sheet=sheet,
    )
    if plot:
        result.plot(plot, **drawing)
    if json:
        print(fit_json(result))
    elif csv:
        print(fit_csv(result), end="")
        for sentence in (*result.notes, result.verdict):
            print(printable(sentence), file=sys.stderr)
    else:
        Console(highlight=False).print(fit_report(result))
