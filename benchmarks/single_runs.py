"""`ravine.run` against the loop that one would write by hand, and ten times the steps.

Both take Nesterov steps and keep every position and loss. Times are of the processor, and the least
of several interleaved repeats, so they leave out compiling.
"""

import time

import numpy as np

import ravine

LR, MOMENTUM, REPEATS = 1e-4, 0.9, 5


def value(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def gradient(x):
    g, miss = np.zeros(len(x)), x[1:] - x[:-1] ** 2
    g[:-1] = -400 * x[:-1] * miss - 2 * (1 - x[:-1])
    g[1:] += 200 * miss
    return g


def by_hand(start, steps):
    x, v, path = np.array(start), 0, []
    for _ in range(steps):
        v = MOMENTUM * v - LR * gradient(x + MOMENTUM * v)
        x = x + v
        path.append((x, value(x)))
    return path[-1][1]


def with_ravine(loss, start, steps):
    return ravine.run(loss, start=start, lr=LR, momentum=MOMENTUM, steps=steps).losses[-1]


def timed(call, *arguments):
    began = time.process_time()
    result = call(*arguments)
    return time.process_time() - began, result


def main():
    own = ravine.Objective(value, gradient)
    print(f"{'Rosenbrock':24}{'steps':>7}{'by hand':>10}{'Ravine':>10}{'ratio':>7}   last losses")
    for loss, dimension in ("rosenbrock", 2), ("rosenbrock", 50), ("rosenbrock", 500), (own, 50):
        name = f"{'functions' if loss is own else 'formula'}, {dimension}"
        for steps in 1_000, 10_000:
            problem = [0.0] * dimension, steps
            rounds = [
                (timed(by_hand, *problem), timed(with_ravine, loss, *problem))
                for _ in range(REPEATS)
            ]
            (hand, theirs), (taken, ours) = map(min, zip(*rounds, strict=True))
            print(
                f"{name:24}{steps:7,}{1e3 * hand:7.1f} ms{1e3 * taken:7.1f} ms{taken / hand:7.2f}"
                f"   {theirs:.6g} and {ours:.6g}"
            )


if __name__ == "__main__":
    main()
