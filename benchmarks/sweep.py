"""`ravine.sweep` against JAX (jit + vmap), and the start-up time of the command."""

import statistics
import subprocess
import sys
import time
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np

import ravine

jax.config.update("jax_enable_x64", True)

SIZE, STEPS, TARGET, ROUNDS = 256, 1000, 1e-6, 5
BEALE = "(1.5 - x + x*y)**2 + (2.25 - x + x*y**2)**2 + (2.625 - x + x*y**3)**2"
JAX_NAMES = vars(jnp) | {
    **{name: getattr(jax.nn, name) for name in ("relu", "sigmoid", "softplus")},
    **{"max": jnp.maximum, "min": jnp.minimum},
    **{"sec": lambda a: 1 / jnp.cos(a), "csc": lambda a: 1 / jnp.sin(a)},
    "cot": lambda a: 1 / jnp.tan(a),
}

# A formula that Ravine and Python both read, its start, and the range of step sizes. Ravine drops
# the cells that diverge, so all but the second grid are stable.
POLYNOMIALS = [
    (BEALE, (1, 1.5), (1e-5, 1e-3)),
    (BEALE, (1, 1.5), (1e-4, 1e-1)),
    ("100*(y - x**2)**2 + (1 - x)**2", (-1.2, 1), (1e-6, 5e-4)),
    ("(x**2 + y - 11)**2 + (x + y**2 - 7)**2", (-0.5, -0.5), (1e-5, 5e-3)),
]
FUNCTIONS = [
    (formula, (0.6, -0.4), (1e-4, 0.1))
    for formula in (
        *("log(1 + x**2) + tanh(y)**2", "exp(x) + exp(-x) + y**2"),
        *(f"{name}(x)**2 + y**2" for name in ("sin", "tan", "atan", "sinh", "tanh")),
        *(f"{name}(x/2)**2 + y**2" for name in ("asin", "acos")),
        *(f"{name}(1 + x**2) + y**2" for name in ("sqrt", "log", "log2", "log10", "log1p")),
        *(f"{name}(x) + x**2 + y**2" for name in ("cos", "cosh", "sigmoid", "softplus")),
        *(f"{name}(x) + x**2 + y**2" for name in ("abs", "relu")),
        *(f"{name}(x, y) + x**2 + y**2" for name in ("max", "min")),
        *(f"{name}(1 + x/9) + x**2 + y**2" for name in ("sec", "csc", "cot")),
        # Far out on the plateaus, and with cells on both sides of tanh's two methods.
        *(
            "tanh(x + 3) + x**2 + y**2",
            "tanh(x + 1) + x**2 + y**2",
            "sigmoid(9*x - 30) + x**2 + y**2",
        ),
        *("(1 + x**2)**1.3 + y**2", "(2 + x**2)**(y**2)"),
    )
]


def as_function(formula):
    return eval(f"lambda x, y: {formula}", dict(JAX_NAMES))


def jax_sweep(loss, start):
    """Scalars for the coordinates: under vmap that is faster than one array of two."""
    gradient = jax.grad(loss, (0, 1))

    def cell(lr, momentum):
        def step(k, carried):
            x, y, vx, vy, reached = carried
            gx, gy = gradient(x + momentum * vx, y + momentum * vy)
            vx, vy = momentum * vx - lr * gx, momentum * vy - lr * gy
            x, y = x + vx, y + vy
            hit = jnp.where(loss(x, y) <= TARGET, k + 1.0, jnp.inf)
            return x, y, vx, vy, jnp.minimum(reached, hit)

        x, y, _, _, reached = jax.lax.fori_loop(0, STEPS, step, (*start, 0.0, 0.0, jnp.inf))
        return loss(x, y), reached

    return jax.jit(jax.vmap(jax.vmap(cell, (0, None)), (None, 0)))


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def medians(*works, rounds=ROUNDS):
    """Interleaved, so that a change in the machine's load falls on all alike."""
    timings = [[seconds(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*timings, strict=True)]


def against_jax(formula, start, lr_range):
    lr, momentum = np.geomspace(*lr_range, SIZE), np.linspace(0, 0.95, SIZE)
    peer = jax_sweep(as_function(formula), tuple(map(float, start)))
    options = {"start": start, "steps": STEPS, "target": TARGET}

    def ours():
        return ravine.sweep(formula, lr=lr, momentum=momentum, **options)

    def theirs():
        return jax.block_until_ready(peer(lr, momentum))

    grid, (losses, reached) = ours(), map(np.asarray, theirs())
    same_loss = np.isclose(grid.losses, losses, rtol=1e-6, atol=1e-12)
    agree = np.where(grid.failed, ~(losses < 1e6), same_loss) & (grid.steps_to_target == reached)
    mine, jaxs = medians(ours, theirs, rounds=ROUNDS)
    print(
        f"{formula.replace('**', '^'):40.40} {mine * 1e3:6.0f} ms {jaxs * 1e3:6.0f} ms"
        f" {jaxs / mine:6.1f}× {agree.mean():7.1%} {grid.failed.mean():7.0%}"
    )
    return jaxs / mine


def own_rule():
    @ravine.rule
    def mine(x, gradient, state, lr, momentum):
        state.v = momentum * state.v - lr * gradient(x + momentum * state.v)
        return x + state.v

    def sweep(method):
        return lambda: ravine.sweep("beale", method=method, size=SIZE, steps=STEPS)

    sweep(mine)(), sweep("nesterov")()
    own, built_in = medians(sweep(mine), sweep("nesterov"))
    print(f"a user's own Nesterov takes {own / built_in:.2f}× the built-in one's time")


def scaling():
    def sweep(rows, steps):
        # So slow that no cell settles and is dropped, even in ten times the steps.
        lr, momentum = np.geomspace(1e-6, 1e-4, SIZE), np.linspace(0, 0.9, rows)
        return lambda: ravine.sweep("beale", lr=lr, momentum=momentum, steps=steps)

    base, cells, steps = sweep(SIZE, STEPS), sweep(10 * SIZE, STEPS), sweep(SIZE, 10 * STEPS)
    one, more_cells, more_steps = medians(base, cells, steps)
    print(f"10× the cells takes {more_cells / one:.1f}× the time")
    print(f"10× the steps takes {more_steps / one:.1f}× the time")
    for work, count in ((base, STEPS), (steps, 10 * STEPS)):
        tracemalloc.start()
        work()
        print(f"peak memory at {count:,} steps: {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
        tracemalloc.stop()


FIRST_CALLS = (
    "import ravine, time; began = time.perf_counter(); ravine.sweep('beale', size=256, steps=1000)",
    "from benchmarks.sweep import *; began = time.perf_counter(); jax.block_until_ready(jax_sweep("
    "as_function(BEALE), (1.0, 1.5))(np.geomspace(1e-4, 0.1, 256), np.linspace(0, 0.99, 256)))",
)


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout


def new_processes():
    report = "; print(time.perf_counter() - began)"
    timings = [[float(python("-c", call + report)) for call in FIRST_CALLS] for _ in range(ROUNDS)]
    mine, jaxs = np.median(timings, axis=0)
    print(f"first sweep of a process, after the import: {mine:.2f} s, and JAX's {jaxs:.2f} s")
    commands = (["compare"], ["sweep", "beale"])
    short, long = medians(*(lambda c=c: python("-m", "ravine", *c) for c in commands))
    print(f"whole process: ravine compare {short:.2f} s, ravine sweep beale {long:.2f} s")


if __name__ == "__main__":
    print(f"{SIZE} × {SIZE} settings × {STEPS:,} Nesterov steps, float64")
    print(f"{'loss':40} {'Ravine':>9} {'JAX':>9} {'ratio':>7} {'agree':>7} diverged")
    for case in POLYNOMIALS:
        against_jax(*case)
    ratios = [against_jax(*case) for case in FUNCTIONS]
    print(f"with functions: at least {min(ratios):.1f}×, median {statistics.median(ratios):.1f}×")
    own_rule()
    scaling()
    new_processes()
