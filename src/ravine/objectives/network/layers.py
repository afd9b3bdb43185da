"""The forward and backward pass of many networks of one shape at once.

A layer is a matrix with a row for each unit, whose last column is the bias. Activations have a
column for each point and end in a row of ones, so a layer is one product either way.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ravine.objectives.logistic import sigmoid
from ravine.objectives.objective import Floats

# Networks go through together only while their activations stay in the processor's cache.
_CACHED_VALUES = 2**15


class Activation(NamedTuple):
    apply: Callable[[Floats], object]
    """In place."""
    slope: Callable[[Floats], Floats]
    """From the output, which it may overwrite."""
    bend: Callable[[Floats], Floats]
    """How the slope changes with the output."""
    gain: float
    """Of the first weights, so that a signal keeps its size from layer to layer."""


ACTIVATIONS = {
    "tanh": Activation(
        lambda z: np.tanh(z, out=z),
        lambda a: np.subtract(1, np.square(a, out=a), out=a),
        lambda a: -2 * a,
        1,
    ),
    "relu": Activation(
        lambda z: np.maximum(z, 0, out=z), lambda a: np.sign(a, out=a), np.zeros_like, 2**0.5
    ),
    "sigmoid": Activation(sigmoid, lambda a: np.multiply(a, 1 - a, out=a), lambda a: 1 - 2 * a, 3),
}


def with_ones(inputs: Floats) -> Floats:
    """Points of shape (n, 2) as a first layer takes them."""
    return np.ascontiguousarray(np.vstack([inputs.T, np.ones(len(inputs))]))


class Layers:
    """Weights come as columns, of shape (d, networks). Call under `np.errstate`."""

    def __init__(self, widths: Sequence[int], activation: str) -> None:
        self.activation = activation
        self.shapes = [(units, before + 1) for before, units in pairwise(widths)]
        ends = [0, *accumulate(rows * columns for rows, columns in self.shapes)]
        self.parts = [slice(*pair) for pair in pairwise(ends)]
        self.size, self._units = ends[-1], sum(widths)

    def first_weights(self, random: "np.random.Generator") -> Floats:
        gain = ACTIVATIONS[self.activation].gain
        gains = [*[gain] * (len(self.shapes) - 1), 1]
        layers = zip(gains, self.shapes, strict=True)
        return np.hstack([random.normal(0, g / s[1] ** 0.5, s).ravel() for g, s in layers])

    def split(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        """Views of each layer, for weights along the last axis."""
        layers = zip(self.parts, self.shapes, strict=True)
        return [rows[..., part].reshape(*rows.shape[:-1], *shape) for part, shape in layers]

    def logits(self, weights: Floats, inputs: Floats) -> Iterator[Floats]:
        """A few networks at a time, with a row for each and a column for each point."""
        for _, layers in self._groups(weights, inputs):
            yield self._forward(layers, inputs)[-1][:, 0]

    def gradients(self, weights: Floats, inputs: Floats, labels: Floats) -> Floats:
        """Of the mean log loss."""
        slope, gradients = ACTIVATIONS[self.activation].slope, np.empty(weights.shape[::-1])
        for group, layers in self._groups(weights, inputs):
            *outputs, errors = self._forward(layers, inputs)
            sigmoid(errors)
            errors -= labels
            errors /= len(labels)
            for k, gradient in reversed([*enumerate(self.split(gradients[group]))]):
                np.matmul(errors, outputs[k].swapaxes(-1, -2), out=gradient)
                if k:
                    back = layers[k][..., :-1].swapaxes(1, 2)
                    # NumPy's product is slow where it has nothing to add up.
                    errors = back * errors if back.shape[2] == 1 else back @ errors
                    errors *= slope(outputs[k][:, :-1])
        return gradients.T

    def hessian_product(
        self, weights: Floats, inputs: Floats, labels: Floats
    ) -> Callable[[Floats], Floats]:
        """For one network: how the gradient changes along a vector (Pearlmutter, 1994).

        Differences of gradients would not do, since they jump where a relu switches.
        """
        activation, layers = ACTIVATIONS[self.activation], self.split(weights)
        *outputs, logits = (
            o if o is inputs else o[0] for o in self._forward(self.split(weights[None]), inputs)
        )
        chances = sigmoid(logits)
        errors = [(chances - labels) / len(labels)]
        slopes, bends = [np.ones(1)], [chances * (1 - chances) / len(labels)]
        for layer, output in zip(layers[:0:-1], outputs[:0:-1], strict=True):
            back = layer[:, :-1].T @ errors[0]
            slopes.insert(0, activation.slope(output[:-1].copy()))
            bends.insert(0, back * activation.bend(output[:-1]))
            errors.insert(0, back * slopes[0])

        def product(vector: Floats) -> Floats:
            moves, result = self.split(vector), np.empty(self.size)
            changes = [np.zeros(inputs[:-1].shape)]
            for layer, move, output, slope in zip(layers, moves, outputs, slopes, strict=True):
                changes.append((move @ output + layer[:, :-1] @ changes[-1]) * slope)
            back = np.zeros(1)
            for k, part in reversed([*enumerate(self.split(result))]):
                change = back * slopes[k] + bends[k] * changes[k + 1]
                part[:] = change @ outputs[k].T
                part[:, :-1] += errors[k] @ changes[k].T
                back = layers[k][:, :-1].T @ change + moves[k][:, :-1].T @ errors[k]
            return result

        return product

    def _groups(self, weights: Floats, inputs: Floats) -> Iterator[tuple[slice, list[Floats]]]:
        count = max(1, _CACHED_VALUES // (self._units * inputs.shape[1]))
        for first in range(0, weights.shape[1], count):
            group = slice(first, first + count)
            yield group, self.split(np.ascontiguousarray(weights.T[group]))

    def _forward(self, layers: list[Floats], inputs: Floats) -> list[Floats]:
        apply, outputs = ACTIVATIONS[self.activation].apply, [inputs]
        for layer in layers[:-1]:
            output = np.empty((len(layer), layer.shape[1] + 1, inputs.shape[1]))
            output[:, -1] = 1
            apply(np.matmul(layer, outputs[-1], out=output[:, :-1]))
            outputs.append(output)
        return [*outputs, layers[-1] @ outputs[-1]]
