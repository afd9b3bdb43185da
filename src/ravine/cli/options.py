"""The arguments and options that several commands have, with their help."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from ravine.objectives import BUILT_IN, NETWORK_DATA

Loss = Annotated[
    str | None,
    typer.Argument(
        metavar="LOSS",
        help=f"A formula in quotes, a table file, one of {', '.join(BUILT_IN)}, "
        f"or a network on {', '.join(NETWORK_DATA)}.",
    ),
]
Start = Annotated[str | None, typer.Option(metavar="X,Y", help="Where to start, as in -5,-2.")]
Steps = Annotated[str | None, typer.Option(metavar="N", help="How many updates to make.")]
Parameters = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Fix a name in the formula. Repeatable."),
]
RuleFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--rule", metavar="FILE", help="A method of your own. The file is never run as Python."
    ),
]
OwnSettings = Annotated[
    list[str] | None,
    typer.Option(
        "--with", metavar="NAME=VALUE", help="A rule's own setting, as in beta2=0.99. Repeatable."
    ),
]
Target = Annotated[
    str | None,
    typer.Option(
        metavar="LOSS|COLUMN",
        help="The loss to count steps to; by default a millionth of the way left to the minimum, "
        "or 0.05 for a network. For a table file, the column to predict.",
    ),
]
Noise = Annotated[
    str, typer.Option(metavar="S", help="Standard deviation of the noise on each gradient.")
]
Seed = Annotated[
    int,
    typer.Option(metavar="N", help="Seed of the noise, the batches, and a network's weights."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, with every digit.")]
StillPlot = Annotated[Path | None, typer.Option(metavar="FILE", help="Save a PNG, SVG or PDF.")]
Title = Annotated[
    str | None, typer.Option(metavar="TEXT", help='The plot\'s title. "" leaves the heading out.')
]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV, with every digit.")]

_table_option = partial(typer.Option, rich_help_panel="Table files")
Columns = Annotated[
    list[str] | None,
    _table_option("--columns", "--column", metavar="A,B", help="Use these columns alone."),
]
Exclude = Annotated[list[str] | None, _table_option(metavar="A,B", help="Leave these columns out.")]
Standardize = Annotated[bool, _table_option(help="Without it, see the ravine that raw units make.")]
DecimalMark = Annotated[
    str | None,
    _table_option(metavar="SIGN", help="The decimal mark, . or , if the file leaves it open."),
]
Missing = Annotated[
    list[str] | None,
    _table_option(metavar="VALUES", help="What means missing: -200,NA or, in one column, age=99."),
]
Sheet = Annotated[str | None, _table_option(metavar="NAME", help="The sheet of an xlsx workbook.")]

_network_option = partial(typer.Option, rich_help_panel="Networks")
Hidden = Annotated[
    str | None, _network_option(metavar="N,N", help="Each hidden layer's width. By default 16,16.")
]
Activation = Annotated[str | None, _network_option(metavar="NAME", help="tanh, relu or sigmoid.")]
LabelNoise = Annotated[
    str | None, _network_option(metavar="SHARE", help="The share of wrong labels, as in 0.1.")
]
BatchSize = Annotated[
    int | None,
    typer.Option(metavar="N", help="A network's points or a table's rows in a minibatch."),
]


def panel_option(names: str) -> Any:
    return typer.Option("--panel", "--panels", metavar="A,B", help=f"What to plot: {names}.")
