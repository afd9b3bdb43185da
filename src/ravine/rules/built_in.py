"""The built-in rules, in the form that users write theirs in. η is `lr`, and μ is `momentum`.

Defaults and the place of ε are PyTorch's, where it has the rule. The lab offers each one's source
to edit, so each stands alone, and keeps to the part of Python that a rule's text may use.
"""

from typing import Any

import numpy as np

from ravine.rules.making import built_in


@built_in("Plain descent")
def gd(x: Any, gradient: Any, state: Any, lr: float) -> Any:
    """Cauchy (1847): x ← x − ηg."""
    return x - lr * gradient(x)


@built_in("Heavy ball")
def heavy_ball(x: Any, gradient: Any, state: Any, lr: float, momentum: float) -> Any:
    """Polyak (1964): v ← μv − η·g(x), x ← x + v."""
    state.v = momentum * state.v - lr * gradient(x)
    return x + state.v


@built_in("Nesterov")
def nesterov(x: Any, gradient: Any, state: Any, lr: float, momentum: float) -> Any:
    """Nesterov (1983): heavy ball, with the gradient taken at the lookahead x + μv."""
    state.v = momentum * state.v - lr * gradient(x + momentum * state.v)
    return x + state.v


# Alternating growth never triggers a restart, so it is as stable as Nesterov.
@built_in("Nesterov with restart", like=nesterov, velocity="v", restarts=True)
def nesterov_restart(x: Any, gradient: Any, state: Any, lr: float, momentum: float) -> Any:
    """O'Donoghue and Candès (2015): Nesterov, with v ← 0 after a move that went uphill."""
    g = gradient(x + momentum * state.v)
    move = momentum * state.v - lr * g
    state.v = np.where(np.sum(g * move) > 0, 0, move)
    return x + move


@built_in("AdaGrad")
def adagrad(
    x: Any, gradient: Any, state: Any, lr: float = 0.5, eps: float = 1e-10, weight_decay: float = 0
) -> Any:
    """Duchi, Hazan and Singer (2011): s ← s + g², x ← x − ηg/(√s + ε)."""
    g = gradient(x) + weight_decay * x
    state.squares = state.squares + g * g
    return x - lr * g / (np.sqrt(state.squares) + eps)


@built_in("RMSProp")
def rmsprop(
    x: Any, gradient: Any, state: Any,
    lr: float = 0.01, beta2: float = 0.99, eps: float = 1e-8, weight_decay: float = 0,
) -> Any:  # fmt: skip
    """Tieleman and Hinton (2012): s ← β₂s + (1 − β₂)g², x ← x − ηg/(√s + ε)."""
    g = gradient(x) + weight_decay * x
    state.squares = beta2 * state.squares + (1 - beta2) * g * g
    return x - lr * g / (np.sqrt(state.squares) + eps)


@built_in("Adam")
def adam(
    x: Any, gradient: Any, state: Any, step: int, lr: float = 0.1,
    momentum: float = 0.9, beta2: float = 0.999, eps: float = 1e-8, weight_decay: float = 0,
) -> Any:  # fmt: skip
    """Kingma and Ba (2015): x ← x − η·m/(√s + ε), for running means m of g and s of g². μ is β₁."""
    g = gradient(x) + weight_decay * x
    state.mean = momentum * state.mean + (1 - momentum) * g
    state.squares = beta2 * state.squares + (1 - beta2) * g * g
    # The means start at 0, and 1 − βᵗ corrects for it. As a product, βᵗ holds under a schedule.
    state.bias1 = momentum * np.where(step == 0, 1, state.bias1)
    state.bias2 = beta2 * np.where(step == 0, 1, state.bias2)
    mean, squares = state.mean / (1 - state.bias1), state.squares / (1 - state.bias2)
    return x - lr * mean / (np.sqrt(squares) + eps)


@built_in("AdamW")
def adamw(
    x: Any, gradient: Any, state: Any, step: int, lr: float = 0.1,
    momentum: float = 0.9, beta2: float = 0.999, eps: float = 1e-8, weight_decay: float = 0.01,
) -> Any:  # fmt: skip
    """Loshchilov and Hutter (2019): x ← (1 − ηλ)·x, and then Adam's step from the gradient at x."""
    g = gradient(x)
    state.mean = momentum * state.mean + (1 - momentum) * g
    state.squares = beta2 * state.squares + (1 - beta2) * g * g
    state.bias1 = momentum * np.where(step == 0, 1, state.bias1)
    state.bias2 = beta2 * np.where(step == 0, 1, state.bias2)
    mean, squares = state.mean / (1 - state.bias1), state.squares / (1 - state.bias2)
    return (1 - lr * weight_decay) * x - lr * mean / (np.sqrt(squares) + eps)


@built_in("NAdam")
def nadam(
    x: Any, gradient: Any, state: Any, step: int, lr: float = 0.1, momentum: float = 0.9,
    beta2: float = 0.999, eps: float = 1e-8, weight_decay: float = 0, momentum_decay: float = 0.004,
) -> Any:  # fmt: skip
    """Dozat (2016): Adam with the next step's mean, under μₜ = μ·(1 − ½·0.96^(tψ))."""
    g = gradient(x) + weight_decay * x
    now = momentum * (1 - 0.5 * 0.96 ** ((step + 1) * momentum_decay))
    then = momentum * (1 - 0.5 * 0.96 ** ((step + 2) * momentum_decay))
    state.bias = now * np.where(step == 0, 1, state.bias)
    state.mean = momentum * state.mean + (1 - momentum) * g
    ahead = then * state.mean / (1 - then * state.bias) + (1 - now) * g / (1 - state.bias)
    state.squares = beta2 * state.squares + (1 - beta2) * g * g
    return x - lr * ahead / (np.sqrt(state.squares / (1 - beta2 ** (step + 1))) + eps)


@built_in("Lion")
def lion(
    x: Any, gradient: Any, state: Any,
    lr: float = 0.01, momentum: float = 0.9, beta2: float = 0.99, weight_decay: float = 0,
) -> Any:  # fmt: skip
    """Chen et al. (2023): x ← x − η·(sign(μm + (1 − μ)g) + λx), m ← β₂m + (1 − β₂)g."""
    g = gradient(x)
    direction = np.sign(momentum * state.mean + (1 - momentum) * g)
    state.mean = beta2 * state.mean + (1 - beta2) * g
    return x - lr * (direction + weight_decay * x)


@built_in("QHM")
def qhm(x: Any, gradient: Any, state: Any, lr: float, momentum: float, nu: float = 0.7) -> Any:
    """Ma and Yarats (2019): m ← μm + (1 − μ)g, x ← x − η·((1 − ν)g + νm)."""
    g = gradient(x)
    state.mean = momentum * state.mean + (1 - momentum) * g
    return x - lr * ((1 - nu) * g + nu * state.mean)


@built_in("Schedule-free")
def schedule_free(x: Any, gradient: Any, state: Any, step: int, lr: float, momentum: float) -> Any:
    """Defazio et al. (2024): z ← z − η·g((1 − μ)z + μx), and x is the mean of every z so far.

    As in the authors' code, the mean weights each z by the square of the largest η up to then.
    """
    z = np.where(step == 0, x, state.z)
    state.z = z - lr * gradient((1 - momentum) * z + momentum * x)
    # The sum of the weights, in units of the latest. At a constant η it counts the updates.
    state.count = 1 + state.count * np.where(lr > state.top, (state.top / lr) ** 2, 1)
    state.top = np.maximum(state.top, lr)
    return x + (state.z - x) / state.count


@built_in("Muon")
def muon(
    x: Any, gradient: Any, state: Any, step: int, orthogonalise: Any,
    lr: float = 0.1, momentum: float = 0.95, weight_decay: float = 0,
) -> Any:  # fmt: skip
    """Jordan et al. (2024): Nesterov's direction, orthogonalised, for each hidden matrix, and AdamW
    for the other weights."""
    g = gradient(x)
    state.buffer = momentum * state.buffer + (1 - momentum) * g
    direction = momentum * state.buffer + (1 - momentum) * g
    state.mean = 0.9 * state.mean + 0.1 * g
    state.squares = 0.999 * state.squares + 0.001 * g * g
    mean, squares = state.mean / (1 - 0.9 ** (step + 1)), state.squares / (1 - 0.999 ** (step + 1))
    move = orthogonalise(direction, mean / (np.sqrt(squares) + 1e-8))
    return (1 - lr * weight_decay) * x - lr * move
