"""`ravine.sweep` against JAX (jit + vmap), and the start-up time of the command."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np

import ravine

jax.config.update("jax_enable_x64", True)

SIZE, STEPS, TARGET, ROUNDS = 256, 1000, 1e-6, 7


def beale(x, y):
    return (1.5 - x + x * y) ** 2 + (2.25 - x + x * y**2) ** 2 + (2.625 - x + x * y**3) ** 2


def rastrigin(x, y):
    return x**2 + 10 * (1 - jnp.cos(2 * jnp.pi * x)) + y**2 + 10 * (1 - jnp.cos(2 * jnp.pi * y))


# Ravine skips blocks of cells that have stopped changing. The slow grid leaves it none to skip.
CASES = [
    ("beale", "across the edge", beale, (1.0, 1.5), (1e-4, 1e-1), 0.99),
    ("beale", "slow and stable", beale, (1.0, 1.5), (1e-5, 1e-3), 0.95),
    ("rastrigin", "across the edge", rastrigin, (4.5, 4.4), (1e-5, 1e-1), 0.99),
]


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


def against_jax(name, label, loss, start, lr_range, top_momentum):
    lr, momentum = np.geomspace(*lr_range, SIZE), np.linspace(0, top_momentum, SIZE)
    peer = jax_sweep(loss, start)

    def ours():
        return ravine.sweep(name, start=start, lr=lr, momentum=momentum, steps=STEPS, target=TARGET)

    def theirs():
        return jax.block_until_ready(peer(lr, momentum))

    grid, (losses, reached) = ours(), map(np.asarray, theirs())
    same_loss = np.isclose(grid.losses, losses, rtol=1e-6, atol=1e-12)
    agree = np.where(grid.failed, ~(losses < 1e6), same_loss) & (grid.steps_to_target == reached)
    mine, jaxs = medians(ours, theirs)
    print(
        f"{name:10} {label:16} {mine * 1e3:7.1f} ms {jaxs * 1e3:7.1f} ms {jaxs / mine:6.1f}×"
        f" {agree.mean():8.1%} {grid.failed.mean():9.0%}"
    )


def scaling():
    def sweep(rows, steps):
        # So slow that no cell settles and is skipped, even in ten times the steps.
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


FIRST_CALL = """import sys, time, ravine
began = time.perf_counter()
ravine.sweep(sys.argv[1], size=256, steps=1000)
print(time.perf_counter() - began)"""


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, **options)


def new_processes():
    for name in ("beale", "rastrigin"):
        with tempfile.TemporaryDirectory() as cache:
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            cold, *warm = (float(python("-c", FIRST_CALL, name, env=env).stdout) for _ in range(4))
        later = statistics.median(warm)
        print(
            f"first {name} sweep of a process: {later:.2f} s, or {cold:.2f} s with nothing cached"
        )
    (took,) = medians(lambda: python("-m", "ravine", "compare"))
    print(f"ravine compare, whole process: {took:.2f} s")


if __name__ == "__main__":
    print(f"{SIZE} × {SIZE} settings × {STEPS:,} Nesterov steps, float64, median of {ROUNDS}")
    print(f"{'loss':10} {'grid':16} {'Ravine':>10} {'JAX':>10} {'ratio':>7} {'agree':>8} diverged")
    for case in CASES:
        against_jax(*case)
    scaling()
    new_processes()
