"""The part of a program that sets up the loss, its start, and its noise or batches."""

from typing import NamedTuple

from ravine.lab.losses import HOUSES
from ravine.lab.scenario import TableChoice
from ravine.lab.scene import Scene
from ravine.lab.views import tables
from ravine.lab.views.code import source
from ravine.objectives import Formula
from ravine.objectives.network import Network

# Users' text enters a program only through repr, which never writes this character.
UPDATES = "\0"
GIVEN_OBJECTIVE = "# `objective` is the ravine.Objective that you gave the lab."
ARRAY = {"torch": "torch.tensor", "jnp": "jnp.array"}
_SQUARED_ERROR = "((x[rows] @ p - y[rows]) ** 2).mean()"
_PRINTING = 'print("position", position.tolist())', 'print("loss", float(loss(position)))'
_ACTIVATIONS = {"torch": "torch.{}", "jnp": "jax.nn.{}"}
_LOG_LOSS = {
    "torch": "torch.nn.functional.binary_cross_entropy_with_logits({})",
    "jnp": "optax.sigmoid_binary_cross_entropy({}).mean()",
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
    printing: tuple[str, ...] = _PRINTING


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
    if isinstance(scene.objective, Network):
        written = _network(scene, scene.objective, module)
    elif isinstance(scene.objective, Formula):
        written = Setup([], ["", source.function(scene.objective, module), "", ""], f"{s.start}")
    else:
        lines = [GIVEN_OBJECTIVE, "def loss(p):", "    return objective.value(p.tolist())"]
        gradient = f"{array}(objective.gradient(p.tolist()))"
        written = Setup([], ["", *lines, "", ""], f"{s.start}", gradient=gradient)
    if not s.noise:
        return written
    draws = f"np.random.default_rng({s.seed}).standard_normal((updates, {scene.problem.dimension}))"
    return written._replace(
        imports=[*written.imports, "import numpy as np"],
        lines=[*written.lines, f"noise = {array}({s.noise} * {draws})"],
        noise=" + noise[step]",
    )


def network_call(scene: Scene) -> list[str]:
    s = scene.scenario
    choice = s.model_dump()["network"]
    return call("net = ravine.network", repr(choice.pop("data")), literals(**choice, seed=s.seed))


def _network(scene: Scene, net: Network, module: str) -> Setup:
    array, size = ARRAY[module], scene.problem.batch_size
    lines = [
        "# Ravine only draws the points, the first weights and the batches.",
        "# At a large step size training is chaotic, so each library's rounding can change digits.",
        *network_call(scene),
        f"x, y = map({array}, net.training)",
        f"held_out_x, held_out_y = map({array}, net.held_out)",
        "\n\ndef logits(p, x):",
        f"    for k, (units, inputs) in enumerate({[(n, m - 1) for n, m in net.layers.shapes]}):",
        "        size = units * (inputs + 1)",
        "        layer, p = p[:size].reshape(units, -1), p[size:]  # The biases come last.",
        f"        x = {_ACTIVATIONS[module].format(net.layers.activation)}(x) if k else x",
        "        x = x @ layer[:, :-1].T + layer[:, -1]",
        "    return x[:, 0]",
        "\n\ndef loss(p, rows=..., x=x, y=y):",
        f"    return {_LOG_LOSS[module].format('logits(p, x[rows]), y[rows]')}",
        "\n",
    ]
    printing = (
        _PRINTING[1],
        'print("held-out loss", float(loss(position, x=held_out_x, y=held_out_y)))',
        "right = (logits(position, held_out_x) > 0) == held_out_y",
        'print("held-out accuracy", int(right.sum()) / len(right))',
    )
    batch = f", net.batch(step, {size}, seed={scene.scenario.seed})" if size else ""
    return Setup(["import ravine"], lines, "net.start", batch, printing=printing)


def _table(scene: Scene, choice: TableChoice, module: str) -> Setup:
    s, array, data = scene.scenario, ARRAY[module], tables.loss_of(scene).data
    log_loss = _LOG_LOSS[module].format("x[rows] @ p, y[rows]")
    lines = [
        "# Ravine only reads and encodes the table. The first column of x is for the intercept.",
        *table_call(scene, choice, "table = ravine.table"),
        f"x = {array}((table.data.x - table.centre) / table.scale)",
        f"y = {array}(table.data.y)",
        "\n\ndef loss(p, rows=...):",
        f"    return {log_loss if data.logistic else _SQUARED_ERROR}",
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
