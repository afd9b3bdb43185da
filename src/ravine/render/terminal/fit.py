"""A fit as a report: the coefficients, the methods compared, and the rare features."""

import math
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ravine.engine.fit import Fit, FitRun, RareFeature, RareStudy
from ravine.engine.fit.rare import LABELS
from ravine.objectives.table import Scaling
from ravine.objectives.table.dataset import RARE_SHARE
from ravine.render.palette import METHOD_COLOURS, SPEED_COLOURS, coloured
from ravine.render.terminal.parts import as_string, plain
from ravine.render.wording import fit as fit_wording
from ravine.render.wording.fit import loss_text
from ravine.render.wording.runs import calls_made
from ravine.wording import counted, listing, number, printable

_MOST_RARE_FEATURES = 20


def fit_text(fit: Fit) -> str:
    return as_string(fit_report(fit))


def fit_report(fit: Fit) -> RenderableType:
    colour = SPEED_COLOURS[2] if fit.converged else METHOD_COLOURS["heavy-ball"]
    lead, colon, rest = printable(fit.verdict).partition(":")
    parts: list[RenderableType] = [
        plain(fit_wording.title(fit.data), "bold"),
        plain(fit_wording.size(fit.data)),
        *map(plain, fit.notes),
        "",
        *_coefficients(fit),
        "",
        *_methods(fit),
        "",
        *_rare(fit),
        "",
        plain(f"{fit.objective.measure} {loss_text(fit.loss)}", "bold"),
        Text.assemble((lead + colon, f"bold {colour}"), rest),
    ]
    return Group(*parts)


def _table(headers: Sequence[str | Text], rows: Iterable[Sequence[str | Text]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for place, header in enumerate(headers):
        table.add_column(header, justify="right" if place else "left", overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return table


def _coefficients(fit: Fit) -> Iterator[RenderableType]:
    loss = fit.objective
    columns = {"log odds" if fit.data.logistic else "coefficient": loss.coefficients(fit.weights)}
    if not fit.converged and not loss.separable:
        columns["direct solver"] = loss.coefficients(loss.best)
    cells = [[number(value) for value in values.tolist()] for values in columns.values()]
    yield _table(["feature", *columns], zip(loss.coordinates, *cells, strict=True))
    yield from (plain(sentence, "dim") for sentence in fit_wording.references(fit.data))


def _method_row(run: FitRun, colour: str, batch_size: int | None) -> list[str | Text]:
    # In a ravine, what matters of the momentum is how far it is from 1.
    digits = 2 + max(1, -math.floor(math.log10(max(1 - run.momentum, 1e-13))))
    return [
        plain(run.label, f"bold {colour}"),
        number(run.lr, 4),
        number(run.momentum, digits) if run.rule.uses_momentum else "",
        fit_wording.steps_to_goal(run, batch_size),
        loss_text(run.loss) if batch_size else fit_wording.steps_text(run.predicted_steps),
        run.outcome,
    ]


def _methods(fit: Fit) -> Iterator[RenderableType]:
    yield plain(fit_wording.goal(fit.target_loss, fit.batch_size), "bold")
    yield plain(_conditioning(fit))
    loss_or_theory = "last loss" if fit.batch_size else "theory"
    yield _table(
        ["method", "step size", "momentum", "steps", loss_or_theory, "outcome"],
        (_method_row(run, colour, fit.batch_size) for run, colour in coloured(fit.runs.values())),
    )
    if len(fit.runs) > 1:
        yield plain(fit_wording.soonest(fit.runs.values(), fit.batch_size))
    for run in fit.runs.values():
        if cost := calls_made(run):
            yield plain(f"{run.label} made {cost} in {counted(run.steps, 'step')}.")


def _conditioning(fit: Fit) -> str:
    """The condition number that the methods met, and in brackets another to compare it with."""
    standard = f"{number(fit.condition_numbers['standard'], 4)} standardised"
    raw = f"{number(fit.condition_numbers['raw'], 2)} in raw units"
    if fit.objective.scaling is Scaling.STANDARD:
        return f"Condition number {standard} ({raw})."
    if fit.objective.scaling is Scaling.RAW:
        return f"Condition number {raw} ({standard})."
    return f"Condition number {number(fit.condition_number, 4)} as trained ({standard})."


def _rare(fit: Fit) -> Iterator[RenderableType]:
    rare = [feature.name for feature in fit.data.features if feature.rare]
    if fit.rare:
        yield from _rare_study(fit.rare)
    elif rare:
        yield plain(f"Rare features, with no best value to race to: {listing(rare, 12)}.")
    else:
        yield f"No feature is rare: each is present in at least {RARE_SHARE:.0%} of the rows."


def _rare_study(study: RareStudy) -> Iterator[RenderableType]:
    steps = max(run.steps for run in study.runs.values())
    yield plain("Rare features: how far each weight still is from its best value", "bold")
    yield f"{steps:,} batches of {study.batch_size:,}, indicators at 0 and 1, step sizes tuned."
    headers = [Text(label, METHOD_COLOURS[method]) for method, label in LABELS.items()]
    rows = [_rare_row(rare) for rare in study.features[:_MOST_RARE_FEATURES]]
    yield _table(["feature", "share of rows", *headers], rows)
    if len(study.features) > _MOST_RARE_FEATURES:
        yield f"JSON holds all {len(study.features):,}."
    yield study.verdict


def _rare_row(rare: RareFeature) -> list[str | Text]:
    row: list[str | Text] = [rare.name, f"{number(100 * rare.feature.share, 3)}%"]
    for method, error in rare.errors.items():
        text = f"{error:.0%}" if error < 100 else f"{number(error, 1)}×"
        row.append(Text(text, "bold" if method == rare.closest else ""))
    return row
