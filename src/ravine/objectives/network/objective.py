"""A small network's log loss on points in the plane, as a function of all its weights."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from ravine import checks
from ravine.objectives.logistic import sigmoid
from ravine.objectives.network import defaults
from ravine.objectives.network.data import HELD_OUT, REACH, SHAPES, Points, draw
from ravine.objectives.network.hessian import hessian_product
from ravine.objectives.objective import Floats, Vectorised
from ravine.objectives.rows.arithmetic import ACTIVATIONS
from ravine.objectives.rows.examples import Batch, Examples
from ravine.objectives.rows.layers import Layers, Scores
from ravine.rules import Rule
from ravine.wording import counted, number, rounded

MAX_WEIGHTS = 10_000
MAX_LAYERS = 8
MAX_POINTS = 10_000


class Network(Vectorised):
    """Make one with `ravine.network`. Its coordinates are the weights, layer by layer."""

    costly = True
    has_own_kernel = True
    shows_coordinates = False
    metric_names = ("accuracies", "held_out_losses", "held_out_accuracies")

    def __init__(
        self, shape: str, layers: Layers, points: int, label_noise: float, seed: int, data_seed: int
    ) -> None:
        self.layers, self.label_noise = layers, label_noise
        self.seed, self.data_seed = seed, data_seed
        training_random, held_out_random = np.random.default_rng(data_seed).spawn(2)
        self.training = draw(shape, points, label_noise, training_random)
        self.held_out = draw(shape, HELD_OUT, 0, held_out_random)
        self._training = _as_examples(self.training)
        self._held_out = _as_examples(self.held_out)
        self.example_count = points
        self.start = self.random_start(seed)
        *hidden_places, _ = layers.split(np.arange(layers.size))
        self.matrices = [places[:, :-1] for places in hidden_places]
        """For each hidden layer, the places of its weights without the biases."""
        super().__init__(shape, _names(layers.shapes), defaults.preset(layers, self.start))
        self.typical_move = rounded(defaults.TYPICAL_MOVE * defaults.scale(layers), 1)
        widths = "-".join(map(str, layers.widths))
        self.reading = f"a {widths} {layers.activation} network on {shape}"

    def step_size(self, rule: Rule, batch_size: int | None = None) -> float:
        size = defaults.own_step_size(self.layers, rule.name) if rule.built_in else None
        if size is None:
            size = float(super().step_size(rule) or 0)
        return defaults.for_batches(size, batch_size)

    def random_start(self, seed: int) -> Floats:
        return defaults.first_weights(self.layers, np.random.default_rng(seed))

    def metrics(self, points: Floats) -> dict[str, Floats]:
        training = self.layers.scores(points, self._training)
        held_out = self.layers.scores(points, self._held_out)
        return {
            "losses": training.losses,
            "accuracies": training.accuracies,
            "held_out_losses": held_out.losses,
            "held_out_accuracies": held_out.accuracies,
        }

    def describe_metrics(self, x: Floats) -> str:
        metrics = self.metrics(x[:, None])
        seen, unseen = metrics["accuracies"][0], metrics["held_out_accuracies"][0]
        return f"{seen:.1%} of the training points are right, {unseen:.1%} of the held-out"

    def describe_start(self, x: Floats) -> str | None:
        return f"the weights of seed {self.seed}" if np.array_equal(x, self.start) else None

    def describe_examples(self) -> str:
        points = counted(len(self.training.labels), "point")
        if self.label_noise:
            return f"{points} with {number(100 * self.label_noise, 3)}% wrong labels"
        return points

    def values(self, points: Floats) -> Floats:
        return self.layers.scores(points, self._training).losses

    def gradients(self, points: Floats) -> Floats:
        return self.layers.gradients(points, self._training)

    def values_and_gradients(self, points: Floats) -> tuple[Floats, Floats]:
        return self.layers.losses_and_gradients(points, self._training)

    def batches(self, size: int, seed: int) -> Iterator[Batch]:
        return (self.batch(step, size, seed) for step in itertools.count())

    def batch_values(self, points: Floats, batch: Batch) -> Floats:
        return self.layers.scores(points, self._training.take(batch)).losses

    def batch_gradients(self, points: Floats, batch: Batch) -> Floats:
        return self.layers.gradients(points, self._training.take(batch))

    def batch(self, step: int, size: int, seed: int) -> Batch:
        """The training points of one update: the next `size` of one shuffle after another."""
        count = len(self.training.labels)
        epoch, first = divmod(step * size, count)
        return _two_shuffles(count, seed, epoch)[first : first + size]

    def scores(self, points: Floats, data: Points) -> Scores:
        """The log loss and the share classified right, for each column of weights."""
        return self.layers.scores(points, _as_examples(data))

    @np.errstate(all="ignore")
    def predict(self, weights: ArrayLike, inputs: ArrayLike) -> Floats:
        """The probability of class 1 at each row of `inputs`, for one set of weights."""
        inputs = np.array(inputs, dtype=float, ndmin=2)
        if inputs.shape[1:] != (2,) or not inputs.size:
            raise ValueError(f"inputs must have a row of two numbers a point, not {inputs.shape}.")
        return np.asarray(sigmoid(self._logits(self.column(weights)[:, 0], inputs)))

    def logit_map(self, weights: Floats, size: int) -> Floats:
        """The output on a square grid around the points, row by row from the bottom left."""
        grid = np.meshgrid(*[np.linspace(-REACH, REACH, size)] * 2)
        return self._logits(weights, np.reshape(grid, (2, -1)).T).reshape(size, size)

    def _logits(self, weights: Floats, inputs: Floats) -> Floats:
        return self.layers.outputs(weights, _as_examples(Points(inputs, np.zeros(len(inputs)))))

    def hessian_product(self, x: Floats) -> Callable[[Floats], Floats]:
        return hessian_product(self.layers, x, self._training)


def _as_examples(points: Points) -> Examples:
    labels = np.asarray(points.labels, dtype=float)
    with_ones = np.column_stack([points.inputs, np.ones(len(labels))])
    return Examples.unscaled(with_ones, labels, logistic=True)


@lru_cache(maxsize=8)
def _two_shuffles(count: int, seed: int, epoch: int) -> Batch:
    return np.hstack([np.random.default_rng([seed, epoch + k]).permutation(count) for k in (0, 1)])


@lru_cache(maxsize=4)
def _names(shapes: tuple[tuple[int, int], ...]) -> list[str]:
    return [
        f"w{layer}_{unit}_{source}" if source < columns else f"b{layer}_{unit}"
        for layer, (rows, columns) in enumerate(shapes, 1)
        for unit in range(1, rows + 1)
        for source in range(1, columns + 1)
    ]


def one_of(what: str, known: Iterable[str], given: object) -> str:
    if (name := str(given).strip().lower()) not in known:
        hint = checks.suggestion(name, known)
        raise ValueError(f"Unknown {what} {given!r:.40}.{hint} Choose from {', '.join(known)}.")
    return name


def checked_layers(hidden: int | Iterable[int], activation: str) -> Layers:
    listed = hidden if np.iterable(hidden) and not isinstance(hidden, str) else [hidden]
    widths = [
        checks.count("A layer's width", checks.positive("A layer's width", width))
        for width in itertools.islice(listed, MAX_LAYERS + 1)
    ]
    if len(widths) > MAX_LAYERS:
        raise ValueError(f"A network may have {MAX_LAYERS} hidden layers.")
    layers = Layers([2, *widths, 1], one_of("activation", ACTIVATIONS, activation))
    if layers.size > MAX_WEIGHTS:
        raise ValueError(
            f"A network may have {MAX_WEIGHTS:,} weights, and this one has {layers.size:,}. "
            "Take narrower layers, or use PyTorch with ravine.torch."
        )
    return layers


def network(
    data: str = "spirals",
    hidden: int | Iterable[int] = (16, 16),
    *,
    activation: str = "tanh",
    points: int = 200,
    label_noise: float = 0,
    seed: int = 0,
    data_seed: int = 0,
) -> Network:
    """The loss of a network that sorts points into two classes, for run, compare and sweep.

    Args:
        data: spirals, xor, circles or moons.
        hidden: The width of each hidden layer.
        activation: tanh, relu or sigmoid.
        points: How many to train on. Another 500 are held out.
        label_noise: The share of the training points whose label is wrong.
        seed: Draws the first weights.
        data_seed: Draws the points.

    >>> network("xor", hidden=4)
    <Network a 2-4-1 tanh network on xor>
    """
    shape, layers = one_of("data", SHAPES, data), checked_layers(hidden, activation)
    if not 2 <= (count := checks.count("points", points)) <= MAX_POINTS:
        raise ValueError(f"points must be between 2 and {MAX_POINTS:,}, but is {count:,}.")
    if (noise := checks.non_negative("label_noise", label_noise)) > 0.5:
        raise ValueError(f"label_noise is a share, from 0 to 0.5, but is {number(noise)}.")
    seeds = checks.count("seed", seed), checks.count("data_seed", data_seed)
    return Network(shape, layers, count, noise, *seeds)
