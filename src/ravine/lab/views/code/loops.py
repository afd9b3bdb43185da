"""The training loop in each library's own idiom."""

from ravine.engine.fit.training import Settings as Setting
from ravine.lab.scene import Scene
from ravine.lab.views.code.optimizers import optimizer, restarts, stores_lookahead
from ravine.lab.views.code.problems import Setup, setup
from ravine.rules import Rule

_PRINTING = ['print("position", position.tolist())', 'print("loss", float(loss(position)))']


def _imports(problem: Setup, *modules: str) -> list[str]:
    return sorted([*problem.imports, *(f"import {module}" for module in modules)])


def _loop(*body: str) -> list[str]:
    return ["for step in range(updates):", *(f"    {line}" for line in body), *_PRINTING]


def _position(rule: Rule, setting: Setting, p: str, velocity: str, *restart: str) -> list[str]:
    """The end of a turn. `velocity` is the last move, and `restart` takes p back to rest."""
    if not stores_lookahead(rule, setting):
        return [f"position = {p}"]
    lines = [
        "# With Nesterov on, p is the lookahead. The position is one momentum step back.",
        f"velocity = {velocity}",
        f"position = {p} - {setting.momentum} * velocity",
    ]
    uphill = "if gradient @ velocity > 0:  # The step went uphill: restart."
    return lines + [uphill, *(f"    {line}" for line in restart)] * restarts(rule)


def _torch(scene: Scene, rule: Rule, setting: Setting, count: str) -> list[str]:
    problem, (making, each_step) = setup(scene, "torch"), optimizer("PyTorch", rule, setting)
    buffer = 'optimizer.state[p]["momentum_buffer"]'
    backward = ["optimizer.zero_grad()", f"loss(p{problem.batch}).backward()"]
    return [
        *_imports(problem, "torch"),
        "\ntorch.set_default_dtype(torch.float64)",
        count + "\n",
        *problem.lines,
        f"position = torch.tensor({problem.start})",
        "p = position.clone().requires_grad_()",
        *making,
        *_loop(
            *each_step,
            *([f"p.grad = {problem.gradient}"] if problem.gradient else backward),
            *[f"p.grad = p.grad{problem.noise}"] * bool(problem.noise),
            *["gradient = p.grad.clone()"] * restarts(rule),
            "optimizer.step()",
            *_position(
                rule,
                setting,
                "p.detach()",
                f"-{setting.lr} * {buffer}",
                "p.data.copy_(position)",
                "optimizer.state.clear()",
            ),
        ),
    ]


def _optax(scene: Scene, rule: Rule, setting: Setting, count: str) -> list[str]:
    problem, (making, each_step) = setup(scene, "jnp"), optimizer("optax", rule, setting)
    return [
        *_imports(problem, "jax", "jax.numpy as jnp", "optax"),
        '\njax.config.update("jax_enable_x64", True)',
        count + "\n",
        *problem.lines,
        f"p = position = jnp.array({problem.start})",
        *making,
        "state, update = optimizer.init(p), jax.jit(optimizer.update)",
        *["gradient_of = jax.jit(jax.grad(loss))"] * (not problem.gradient),
        *_loop(
            *each_step,
            f"gradient = {problem.gradient or f'gradient_of(p{problem.batch})'}{problem.noise}",
            "change, state = update(gradient, state)",
            "p = optax.apply_updates(p, change)",
            *_position(
                rule,
                setting,
                "p",
                f"-{setting.lr} * state[0].trace",
                "p, state = position, optimizer.init(p)",
            ),
        ),
    ]


def _keras(scene: Scene, rule: Rule, setting: Setting, count: str) -> list[str]:
    problem, (making, each_step) = setup(scene, "torch"), optimizer("Keras", rule, setting)
    gradient = problem.gradient or f"torch.autograd.grad(loss(p{problem.batch}), p)[0]"
    return [
        "import os\n",
        'os.environ["KERAS_BACKEND"] = "torch"  # For the loss. The optimizer suits any backend.\n',
        *_imports(problem, "keras", "torch"),
        '\nkeras.config.set_floatx("float64")\ntorch.set_default_dtype(torch.float64)',
        count + "\n",
        *problem.lines,
        f"position = torch.tensor({problem.start})",
        'weights = keras.Variable(position.clone(), dtype="float64")',
        "p = weights.value",
        *making,
        *_loop(
            *each_step,
            f"gradient = {gradient}{problem.noise}",
            "optimizer.apply([gradient], [weights])",
            *_position(
                rule,
                setting,
                "p.detach()",
                "optimizer.momentums[0].value",
                "weights.assign(position)",
                "optimizer.momentums[0].assign(0 * velocity)",
            ),
        ),
    ]


WRITERS = {"PyTorch": _torch, "optax": _optax, "Keras": _keras}
