"""The `ravine` command. Each subcommand parses its arguments and calls the library."""

import io
import sys
from typing import Annotated

import typer

from ravine.cli.compare import compare
from ravine.cli.fit import fit
from ravine.cli.lab import lab
from ravine.cli.mark import mark
from ravine.cli.sweep import sweep
from ravine.wording import printable

app = typer.Typer(
    help="See, tune and use momentum gradient descent. Start with `ravine lab`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
# A formula may begin with a minus sign, and is then not an option.
_FORMULA_FIRST = {"ignore_unknown_options": True}
app.command()(lab)
app.command(context_settings=_FORMULA_FIRST)(compare)
app.command(context_settings=_FORMULA_FIRST)(sweep)
app.command()(fit)
app.command()(mark)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version  # It is slow to load.

        print(f"ravine {version('ravine')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="ravine")
    except (ValueError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename2 or error.filename}: {error.strerror}."
        print(f"Error: {printable(message)}", file=sys.stderr)
        sys.exit(2)
