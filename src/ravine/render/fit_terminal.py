"""A fit as a report: the coefficients, the methods compared, and the rare features."""

import math
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ravine import rules
from ravine.engine.fit import Fit, FitRun, RareStudy
from ravine.engine.fit.rare import LABELS
from ravine.objectives.table import Scaling
from ravine.objectives.table.dataset import RARE_SHARE
from ravine.objectives.table.sheet import listing
from ravine.render.palette import METHOD_COLOURS, SPEED_COLOURS
from ravine.render.wording import number, printable

_MOST_RARE_FEATURES = 20


def title(fit: Fit) -> str:
    data = fit.data
    if data.logistic:
        return f"Logistic regression of {data.target} = {data.classes[1]} in {data.name}"
    return f"Linear regression of {data.target} in {data.name}"


def loss_text(loss: float) -> str:
    return f"{loss:,.2f}" if 1e4 <= loss < 1e15 else number(loss, 7)


def fit_report(fit: Fit) -> RenderableType:
    features = len(fit.data.features)
    colour = SPEED_COLOURS[2] if fit.converged else METHOD_COLOURS["heavy-ball"]
    lead, space, rest = printable(fit.verdict).partition(":")
    parts: list[RenderableType] = [
        _text(title(fit), "bold"),
        _text(f"{fit.rows:,} rows, {features:,} feature{'s' * (features != 1)}"),
        *map(_text, fit.notes),
        "",
        *_coefficients(fit),
        "",
        *_methods(fit),
        "",
        *_rare(fit),
        "",
        _text(f"{fit.objective.measure} {loss_text(fit.loss)}", "bold"),
        Text.assemble((lead + space, f"bold {colour}"), rest),
    ]
    return Group(*parts)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _table(headers: Sequence[str | Text], rows: Iterable[Sequence[str | Text]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for place, header in enumerate(headers):
        table.add_column(header, justify="right" if place else "left", overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else _text(cell) for cell in row))
    return table


def _coefficients(fit: Fit) -> Iterator[RenderableType]:
    loss = fit.objective
    columns = {"log odds" if fit.data.logistic else "coefficient": loss.coefficients(fit.weights)}
    if not fit.converged and not loss.separable:
        columns["direct solver"] = loss.coefficients(loss.best)
    cells = (map(number, values.tolist()) for values in columns.values())
    yield _table(["feature", *columns], zip(loss.coordinates, *cells, strict=True))
    if references := [f"{column}={level}" for column, level in fit.data.references.items()]:
        yield _text(f"Categories are measured against {listing(references, 12)}.", "dim")


def _steps(steps: float | None) -> str:
    return "–" if steps is None else f"{steps:,.0f}" if steps < 1e8 else f"{steps:.2g}"


def _method_row(run: FitRun, minibatch: bool) -> list[str | Text]:
    rule = rules.get(run.method)
    # In a ravine, what matters of the momentum is how far it is from 1.
    digits = 2 + max(1, -math.floor(math.log10(max(1 - run.momentum, 1e-13))))
    never = "–" if run.outcome == "diverged" else f">{run.steps:,}"
    return [
        Text(rule.label, f"bold {METHOD_COLOURS[run.method]}"),
        number(run.lr, 4),
        number(run.momentum, digits) if rule.uses_momentum else "",
        never if run.steps_to_target is None else _steps(run.steps_to_target),
        loss_text(run.loss) if minibatch else _steps(run.predicted_steps),
        run.outcome,
    ]


def _methods(fit: Fit) -> Iterator[RenderableType]:
    kappa = fit.condition_numbers
    standard, raw = f"{kappa['standard']:.4g} standardised", f"{kappa['raw']:.2g} in raw units"
    used, other = (raw, standard) if fit.objective.scaling is Scaling.RAW else (standard, raw)
    batches = f"batches of {fit.batch_size:,}" if fit.batch_size else "full batch"
    yield _text(f"Steps to a loss of {loss_text(fit.target_loss)}, {batches}", "bold")
    yield _text(f"Condition number {used} ({other}).")
    fifth = "last loss" if fit.batch_size else "theory"
    yield _table(
        ["method", "step size", "momentum", "steps", fifth, "outcome"],
        (_method_row(run, bool(fit.batch_size)) for run in fit.runs.values()),
    )


def _rare(fit: Fit) -> Iterator[RenderableType]:
    rare = [feature.name for feature in fit.data.features if feature.rare]
    if fit.rare:
        yield from _rare_study(fit.rare)
    elif rare:
        yield _text(f"Rare features, with no best value to race to: {listing(rare, 12)}.")
    else:
        yield f"No feature is rare: each is present in at least {RARE_SHARE:.0%} of the rows."


def _rare_study(study: RareStudy) -> Iterator[RenderableType]:
    steps = max(run.steps for run in study.runs.values())
    yield _text("Rare features: how far each weight still is from its best value", "bold")
    yield f"{steps:,} batches of {study.batch_size:,}, indicators at 0 and 1, step sizes tuned."
    headers = [Text(label, METHOD_COLOURS[method]) for method, label in LABELS.items()]
    rows: Iterator[list[str | Text]] = (
        [
            rare.name,
            f"{100 * rare.feature.share:.3g}%",
            *(
                Text(
                    f"{error:.0%}" if error < 100 else f"{error:.1g}×", "bold" * (m == rare.closest)
                )
                for m, error in rare.errors.items()
            ),
        ]
        for rare in study.features[:_MOST_RARE_FEATURES]
    )
    yield _table(["feature", "share of rows", *headers], rows)
    if len(study.features) > _MOST_RARE_FEATURES:
        yield f"JSON holds all {len(study.features):,}."
    yield study.verdict
