"""A kind of loss that Ravine has never heard of."""

import itertools

import numpy as np

from ravine.objectives.objective import Objective, Preset


class Model(Objective):
    """Like a network it has batches, metrics and random starts. It has no adapter."""

    shows_coordinates = False
    example_count = 40
    metric_names = ("largest_weights",)

    def __init__(self):
        self.inputs = np.random.default_rng(0).normal(size=(40, 6))
        start = tuple(self.random_start(0))
        preset = Preset(start=start, lr=0.05, steps=60, target=0.01, minima=())
        super().__init__(self.mean_square, self.slope, name="a model", preset=preset)

    def mean_square(self, x):
        return np.mean((self.inputs @ x) ** 2)

    def slope(self, x):
        return self.batch_gradients(x, slice(None))

    def random_start(self, seed):
        return np.random.default_rng(seed).normal(size=6)

    def batches(self, size, seed):
        random = np.random.default_rng(seed)
        return (random.choice(40, size) for _ in itertools.count())

    def batch_values(self, points, batch):
        return np.mean((self.inputs[batch] @ points) ** 2, axis=0)

    def batch_gradients(self, points, batch):
        rows = self.inputs[batch]
        return 2 * rows.T @ (rows @ points) / len(rows)

    def metrics(self, points):
        return {"losses": self.values(points), "largest_weights": np.abs(points).max(axis=0)}
