"""`ravine.run` against the loop that one would write by hand.

Both take Nesterov steps, or in the last two rows those of a backtracking line search, and keep
every position and loss. Times are of the processor. The first call includes reading the formula and
any compiling. The others are the least of some repeats.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import ravine

LR, MOMENTUM, STEPS, REPEATS = 1e-4, 0.9, 10_000, 3


class Loss(NamedTuple):
    name: str
    formula: Callable[[int], str]
    value: Callable
    gradient: Callable


def terms(term, first, last):
    return "+".join(term.format(a=f"x{k}", b=f"x{k + 1}") for k in range(first, last + 1))


def rosenbrock_gradient(x):
    g, miss = np.zeros(len(x)), x[1:] - x[:-1] ** 2
    g[:-1] = -400 * x[:-1] * miss - 2 * (1 - x[:-1])
    g[1:] += 200 * miss
    return g


def tanh_chain_gradient(x):
    g, t = np.zeros(len(x)), np.tanh(x[1:] - x[:-1])
    pull = 2 * t * (1 - t * t)
    g[:-1] = 2 * x[:-1] - pull
    g[1:] += pull
    return g


ROSENBROCK = Loss(
    "Rosenbrock",
    lambda d: "rosenbrock",
    lambda x: np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2),
    rosenbrock_gradient,
)
RASTRIGIN = Loss(
    "Rastrigin",
    lambda d: "rastrigin",
    lambda x: np.sum(10 + x**2 - 10 * np.cos(2 * np.pi * x)),
    lambda x: 2 * x + 20 * np.pi * np.sin(2 * np.pi * x),
)
TANH_CHAIN = Loss(
    "a chain of tanh",
    lambda d: terms("tanh({b}-{a})^2+{a}^2", 1, d - 1),
    lambda x: np.sum(np.tanh(x[1:] - x[:-1]) ** 2 + x[:-1] ** 2),
    tanh_chain_gradient,
)
COUPLED = Loss(
    "log-sum-exp",
    lambda d: f"log({terms('exp({a})', 1, d)})+{terms('{a}^2', 1, d)}",
    lambda x: np.log(np.sum(np.exp(x))) + np.sum(x**2),
    lambda x: (e := np.exp(x)) / np.sum(e) + 2 * x,
)
FORMULAS = [
    *((ROSENBROCK, d) for d in (2, 50, 100, 500)),
    (RASTRIGIN, 500),
    (TANH_CHAIN, 500),
    (COUPLED, 1000),
]


def by_hand(loss, start):
    x, v, path = start, 0, []
    for _ in range(STEPS):
        v = MOMENTUM * v - LR * loss.gradient(x + MOMENTUM * v)
        x = x + v
        path.append((x, loss.value(x)))
    return path[-1][1]


def with_ravine(objective, start):
    return ravine.run(objective, start=start, lr=LR, momentum=MOMENTUM, steps=STEPS).losses[-1]


def backtracking(x, gradient, state, loss, lr=1.0):
    g, here, t = gradient(x), loss(x), lr
    while not loss(x - t * g) <= here - 1e-4 * t * (g @ g):
        t = t / 2
    return x - t * g


def search_by_hand(loss, start):
    x, path = start, []
    for _ in range(STEPS):
        x = backtracking(x, loss.gradient, None, loss.value)
        path.append((x, loss.value(x)))
    return path[-1][1]


def search_with_ravine(objective, start):
    return ravine.run(objective, method=backtracking, start=start, steps=STEPS).losses[-1]


def timed(call, *arguments):
    began = time.process_time()
    result = call(*arguments)
    return time.process_time() - began, result


def compare(label, loss, objective, dimension, plain=by_hand, ravines=with_ravine):
    start = np.cos(np.arange(dimension))
    rounds = [(timed(plain, loss, start), timed(ravines, objective, start)) for _ in range(REPEATS)]
    first = rounds[0][1][0]
    (hand, theirs), (taken, ours) = map(min, zip(*rounds, strict=True))
    times = "".join(f"{1e3 * seconds:7.0f} ms" for seconds in (hand, first, taken))
    print(f"{label:20}{dimension:5}{times}{hand / taken:7.2f}×   {theirs:.6g} and {ours:.6g}")


def main():
    print(f"{STEPS:,} steps{'by hand':>23}{'first':>10}{'later':>10}{'speed':>8}   last losses")
    for loss, dimension in FORMULAS:
        compare(loss.name, loss, loss.formula(dimension), dimension)
    functions = ravine.Objective(ROSENBROCK.value, ROSENBROCK.gradient)
    compare("Python functions", ROSENBROCK, functions, 50)
    searches = search_by_hand, search_with_ravine
    compare("line search", ROSENBROCK, "rosenbrock", 2, *searches)
    compare("search, functions", ROSENBROCK, functions, 2, *searches)


if __name__ == "__main__":
    main()
