"""The part of a program that sets up the loss, its start, and its noise or batches."""

from typing import NamedTuple

from ravine.lab.losses import HOUSES
from ravine.lab.scenario import TableChoice
from ravine.lab.scene import Scene
from ravine.lab.views import tables
from ravine.lab.views.code import source
from ravine.objectives import Formula

# Users' text enters a program only through repr, which never writes this character.
UPDATES = "\0"
GIVEN_OBJECTIVE = "# `objective` is the ravine.Objective that you gave the lab."
ARRAY = {"torch": "torch.tensor", "jnp": "jnp.array"}
_SQUARED_ERROR = "((x[rows] @ p - y[rows]) ** 2).mean()"
_LOG_LOSS = {
    "torch": "torch.nn.functional.binary_cross_entropy_with_logits(x[rows] @ p, y[rows])",
    "jnp": "optax.sigmoid_binary_cross_entropy(x[rows] @ p, y[rows]).mean()",
}


class Setup(NamedTuple):
    imports: list[str]
    lines: list[str]
    """They define `loss(p)`, and may read `updates`."""
    start: str
    batch: str = ""
    """What follows p in one step's call of `loss`."""
    noise: str = ""
    """What is added to one step's gradient."""
    gradient: str = ""
    """The gradient at p, for a loss that the library cannot differentiate."""


def call(function: str, first: str, options: dict[str, object]) -> list[str]:
    """Each option's value is source text."""
    return [f"{function}(", f"    {first},", *(f"    {k}={v}," for k, v in options.items()), ")"]


def literals(**options: object) -> dict[str, object]:
    return {name: repr(value) for name, value in options.items()}


def table_call(scene: Scene, choice: TableChoice, function: str, **options: object) -> list[str]:
    file = f"{tables.loss_of(scene).data.name!r}"
    reading = literals(target=choice.target, **choice.reading, standardize="common")
    first = "ravine.synthetic_houses()" if choice.file == HOUSES else file
    return call(function, first, reading | options)


def setup(scene: Scene, module: str) -> Setup:
    """`module` is torch or jnp."""
    s, array = scene.scenario, ARRAY[module]
    if s.table:
        return _table(scene, s.table, module)
    if isinstance(scene.objective, Formula):
        written = Setup([], ["", source.function(scene.objective, module), "", ""], f"{s.start}")
    else:
        lines = [GIVEN_OBJECTIVE, "def loss(p):", "    return objective.value(p.tolist())"]
        gradient = f"{array}(objective.gradient(p.tolist()))"
        written = Setup([], ["", *lines, "", ""], f"{s.start}", gradient=gradient)
    if not s.noise:
        return written
    draws = f"np.random.default_rng({s.seed}).standard_normal((updates, {len(s.start)}))"
    return written._replace(
        imports=["import numpy as np"],
        lines=[*written.lines, f"noise = {array}({s.noise} * {draws})"],
        noise=" + noise[step]",
    )


def _table(scene: Scene, choice: TableChoice, module: str) -> Setup:
    s, array, data = scene.scenario, ARRAY[module], tables.loss_of(scene).data
    lines = [
        "# Ravine only reads and encodes the table. The first column of x is for the intercept.",
        *table_call(scene, choice, "table = ravine.table"),
        f"x = {array}((table.data.x - table.centre) / table.scale)",
        f"y = {array}(table.data.y)",
        "\n\ndef loss(p, rows=...):",
        f"    return {_LOG_LOSS[module] if data.logistic else _SQUARED_ERROR}",
        "\n",
    ]
    if s.batch_size >= data.rows:
        return Setup(["import ravine"], lines, "table.start")
    cuts = f"range({s.batch_size}, len(y), {s.batch_size})"
    lines += [
        f"random, batches = np.random.default_rng({s.seed}), []",
        "while len(batches) < updates:",
        f"    batches += np.split(random.permutation(len(y)), {cuts})",
        "",
    ]
    return Setup(["import numpy as np", "import ravine"], lines, "table.start", ", batches[step]")
