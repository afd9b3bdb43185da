"""The setting on screen as code for Ravine, PyTorch, optax and Keras."""

from ravine import rules
from ravine.lab.losses import HOUSES
from ravine.lab.scenario import Scenario, Setting, TableChoice
from ravine.lab.scene import Scene
from ravine.lab.views import source
from ravine.objectives import Formula
from ravine.objectives.table import TableLoss
from ravine.rules import Rule

# optax and Keras have other defaults than PyTorch and Ravine, and put ε inside the root.
_ADAPTIVE = {
    "PyTorch": {
        "adagrad": "torch.optim.Adagrad({parameters}, lr={lr})",
        "rmsprop": "torch.optim.RMSprop({parameters}, lr={lr})",
        "adam": "torch.optim.Adam({parameters}, lr={lr}, betas=({momentum}, 0.999))",
    },
    "optax": {
        "adagrad": "optax.adagrad({lr}, initial_accumulator_value=0, eps=1e-20)",
        "rmsprop": "optax.rmsprop({lr}, decay=0.99, eps_in_sqrt=False)",
        "adam": "optax.adam({lr}, b1={momentum})",
    },
    "Keras": {
        "adagrad": "keras.optimizers.Adagrad({lr}, initial_accumulator_value=0, epsilon=1e-20)",
        "rmsprop": "keras.optimizers.RMSprop({lr}, rho=0.99, epsilon=1e-16)",
        "adam": "keras.optimizers.Adam({lr}, beta_1={momentum}, epsilon=1e-8)",
    },
}
_SGD = {
    "PyTorch": "torch.optim.SGD({parameters}, lr={lr}",
    "optax": "optax.sgd({lr}",
    "Keras": "keras.optimizers.SGD({lr}",
}


def snippets(scene: Scene) -> dict[str, dict[str, str]]:
    """By method, then by library."""
    writers = {"Ravine": _ravine, "PyTorch": _torch, "optax": _optax, "Keras": _keras}
    return {
        method: {
            library: "\n".join(write(scene, rules.get(method), scene.scenario.setting(method)))
            + "\n"
            for library, write in writers.items()
        }
        for method in scene.scenario.methods
    }


def _stores_lookahead(rule: Rule, setting: Setting) -> bool:
    return rule.looks_ahead and setting.momentum > 0


def _optimizer(library: str, rule: Rule, setting: Setting, parameters: str = "") -> list[str]:
    template = _ADAPTIVE[library].get(rule.name)
    if not template:
        momentum = ", momentum={momentum}" if rule.uses_momentum else ""
        nesterov = ", nesterov=True" if _stores_lookahead(rule, setting) else ""
        template = f"{_SGD[library]}{momentum}{nesterov})"
    lines = ["optimizer = " + template.format(parameters=parameters, **setting.model_dump())]
    if bool(rule.velocity) and parameters != "[p]":
        lines.insert(0, f"# {library} has no restarts: this is plain Nesterov.")
    return lines


def _noise(scene: Scene) -> list[str]:
    s = scene.scenario
    draws = f"np.random.default_rng({s.seed}).standard_normal(({s.steps}, {len(s.start)}))"
    return [f"noise = {s.noise} * {draws}"] if s.noise else []


def _ravine(scene: Scene, rule: Rule, setting: Setting) -> list[str]:
    s, objective = scene.scenario, scene.objective
    settings = {"lr": setting.lr} | ({"momentum": setting.momentum} if rule.uses_momentum else {})
    if s.table and isinstance(objective, TableLoss):
        return _fit(s, s.table, objective)
    options: dict[str, object] = {"parameters": s.parameters} if s.parameters else {}
    options |= {"start": s.start, "method": rule.name, **settings, "steps": s.steps}
    options |= {"noise": s.noise, "seed": s.seed} if s.noise else {}
    first = repr(s.objective) if isinstance(objective, Formula) else "objective"
    return [
        "import ravine",
        "",
        *_call("run = ravine.run", first, options),
        "print(run.positions[-1])",
    ]


def _call(function: str, first: str, options: dict[str, object]) -> list[str]:
    keywords = [f"    {name}={value!r}," for name, value in options.items()]
    return [f"{function}(", f"    {first},", *keywords, ")"]


def _fit(scenario: Scenario, table: TableChoice, loss: TableLoss) -> list[str]:
    synthetic = table.file == HOUSES
    options = scenario.model_dump(include={"methods", "steps", "batch_size", "seed"})
    first = "synthetic_houses()" if synthetic else repr(loss.data.name)
    return [
        "import ravine",
        *["from ravine.objectives.table import synthetic_houses"] * synthetic,
        "",
        "# fit standardises rare features too, so it tunes its own step sizes.",
        *_call("fit = ravine.fit", first, {"target": table.target, **options}),
        "print(fit)",
    ]


def _torch(scene: Scene, rule: Rule, setting: Setting) -> list[str]:
    s, formula = scene.scenario, scene.objective
    if not isinstance(formula, Formula):
        return ["import torch", "", *_optimizer("PyTorch", rule, setting, "model.parameters()")]
    position = ["    position = p.detach().clone()"]
    if _stores_lookahead(rule, setting):
        position = [
            "    # With Nesterov on, p is the lookahead. The position is one momentum step back.",
            '    buffer = optimizer.state[p]["momentum_buffer"]',
            f"    position = p.detach() + {setting.momentum} * {setting.lr} * buffer",
        ]
        if bool(rule.velocity):
            position += [
                "    if gradient @ buffer < 0:  # The step went uphill: restart.",
                "        buffer.zero_()",
                "        p.data.copy_(position)",
            ]
    return [
        *["import numpy as np"] * bool(s.noise),
        "import torch\n\ntorch.set_default_dtype(torch.float64)\n\n",
        source.function(formula, "torch") + "\n\n",
        f"p = torch.tensor({s.start}, requires_grad=True)",
        *_optimizer("PyTorch", rule, setting, "[p]"),
        *_noise(scene),
        "path = [p.detach().clone()]",
        f"for step in range({s.steps}):",
        "    optimizer.zero_grad()",
        "    loss(p).backward()",
        *["    p.grad += torch.from_numpy(noise[step])"] * bool(s.noise),
        *["    gradient = p.grad.clone()"] * (bool(rule.velocity) and setting.momentum > 0),
        "    optimizer.step()",
        *position,
        "    path.append(position)",
        "print(path[-1])",
    ]


def _optax(scene: Scene, rule: Rule, setting: Setting) -> list[str]:
    s, formula = scene.scenario, scene.objective
    if not isinstance(formula, Formula):
        return ["import optax", "", *_optimizer("optax", rule, setting)]
    back = f" + {setting.momentum} * {setting.lr} * state[0].trace  # p is the lookahead."
    return [
        "import jax\nimport jax.numpy as jnp",
        *["import numpy as np"] * bool(s.noise),
        'import optax\n\njax.config.update("jax_enable_x64", True)\n\n',
        source.function(formula, "jnp") + "\n\n",
        f"p = jnp.array({s.start})",
        *_optimizer("optax", rule, setting),
        "state, gradient = optimizer.init(p), jax.jit(jax.grad(loss))",
        *_noise(scene),
        f"for step in range({s.steps}):",
        f"    g = gradient(p){' + noise[step]' * bool(s.noise)}",
        "    updates, state = optimizer.update(g, state)",
        "    p = optax.apply_updates(p, updates)",
        f"position = p{back * _stores_lookahead(rule, setting)}",
        "print(position)",
    ]


def _keras(scene: Scene, rule: Rule, setting: Setting) -> list[str]:
    return [
        "import keras\n",
        *["# With Nesterov on, the weights hold the lookahead."] * _stores_lookahead(rule, setting),
        *_optimizer("Keras", rule, setting),
        "# Then: model.compile(optimizer=optimizer, loss=...)",
    ]
