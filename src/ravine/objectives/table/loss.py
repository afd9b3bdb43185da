"""A table as an objective: the mean squared error, or the log loss, of a linear model."""

import math
from collections.abc import Iterator
from enum import StrEnum
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ravine.objectives.logistic import sigmoid
from ravine.objectives.objective import Floats, Mask, Objective, Preset, Vectorised
from ravine.objectives.rows.examples import Batch, Examples
from ravine.objectives.rows.layers import Layers
from ravine.objectives.table import algebra
from ravine.objectives.table.dataset import Dataset, Missing, Names, load
from ravine.wording import counted


class Scaling(StrEnum):
    STANDARD = "standard"
    """Every feature has mean 0 and standard deviation 1."""
    KEEP_RARITY = "keep-rarity"
    """Indicators and rare features keep their zeros, and have a size of 1 elsewhere.
    Standardising one that 1% of rows have would multiply it by 10, and its pace by 100."""
    RAW = "raw"


def table(
    source: object,
    target: str,
    *,
    columns: Names = None,
    exclude: Names = None,
    standardize: bool | Literal["common"] = True,
    decimal: str | None = None,
    missing: Missing = None,
    sheet: str | None = None,
) -> "TableLoss":
    """The loss of predicting `target` from a file or data frame, for run, compare and sweep.

    >>> table({"x": [0, 1, 2, 3], "y": [1, 3, 5, 8]}, "y").coordinates
    ('intercept', 'x')
    """
    scalings = {True: Scaling.STANDARD, False: Scaling.RAW, "common": Scaling.KEEP_RARITY}
    if standardize not in scalings:
        raise ValueError(f"standardize must be True, False or 'common', not {standardize!r:.40}.")
    data = load(source, target, columns, exclude, decimal, missing, sheet)
    return TableLoss(data, scalings[standardize])


def _centre_and_scale(data: Dataset, scaling: Scaling) -> tuple[Floats, Floats]:
    """For each column. Column 0 is the intercept's."""
    centre, scale = data.moments.centre.copy(), data.moments.spread.copy()
    if scaling is Scaling.STANDARD:
        return centre, scale
    for j, feature in enumerate(data.features, 1):
        if scaling is Scaling.RAW or feature.indicator:
            centre[j], scale[j] = 0, 1
        elif feature.rare:
            size_where_present = np.hypot(centre[j], scale[j]) / np.sqrt(feature.share)
            centre[j], scale[j] = 0, size_where_present
    return centre, scale


class TableLoss(Vectorised):
    """Its coordinates are the intercept and a weight for each feature, (x − centre) / scale."""

    def __init__(self, data: Dataset, scaling: Scaling = Scaling.STANDARD) -> None:
        self.data = data
        self.scaling = scaling
        self.centre, self.scale = _centre_and_scale(data, scaling)
        self.separable = data.solution.separating is not None
        self.is_quadratic = not data.logistic
        self.has_own_kernel = data.logistic
        self._layers = Layers([len(data.features), 1])
        self.example_count = data.rows
        self.notes = (*data.left_out(), *data.notes)
        self.measure = "log loss" if data.logistic else "MSE"

        # The table's triangle and its solution are for standardised columns.
        moments = data.moments
        to_standard = np.diag(moments.spread / self.scale)
        to_standard[0, 1:] = ((moments.centre - self.centre) / self.scale)[1:]
        self.root = moments.triangle[:-1, :-1] @ to_standard
        """R, where RᵀR is the mean of the scaled rows' outer products."""
        self.best = np.linalg.solve(to_standard, data.solution.weights).astype(np.float64)
        """The direct solver's weights."""

        # The start predicts the target's mean for every row.
        mean = data.y.mean()
        self.start = np.zeros(len(self.scale))
        self.start[0] = math.log(mean / (1 - mean)) if data.logistic else mean

        self._y_spread = float(data.y.std())
        column_sizes = np.linalg.norm(self.root, axis=0)
        self.typical_move = (2.0 if data.logistic else self._y_spread) / float(column_sizes.max())
        """About how far a weight has to go. It scales the step size of the adaptive rules."""

        name = f"{self.measure} of {data.target} in {data.name}"
        coordinates = ("intercept", *(feature.name for feature in data.features))
        super().__init__(name, coordinates, self._preset(column_sizes))
        if scaling is not Scaling.RAW:
            self.reading += ", over the weights of standardised columns"

    def _preset(self, column_sizes: Floats) -> Preset:
        """Its view holds the start and the best weights, with a margin."""
        middle = (self.best + self.start) / 2
        least_width = self._y_spread / column_sizes / 10
        reach = np.maximum(np.abs(self.best - self.start), least_width) * 0.75
        rows = counted(self.data.rows, "row")
        features = counted(len(self.data.features), "feature")
        return Preset(
            start=tuple(self.start.tolist()),
            steps=500,
            view=tuple(zip((middle - reach).tolist(), (middle + reach).tolist(), strict=True)),
            minima=() if self.separable else (tuple(self.best.tolist()),),
            description=f"{rows}, {features}",
        )

    @cached_property
    def lowest_loss(self) -> float:
        if self.data.logistic:
            return self.value(self.best)
        residual = float(self.data.moments.triangle[-1, -1])
        return residual**2

    @np.errstate(all="ignore")
    def values(self, points: Floats) -> Floats:
        if not self.data.logistic:
            return self.lowest_loss + self.excess(points)
        return self._layers.scores(points, self._all_rows).losses

    @np.errstate(all="ignore")
    def excess(self, points: Floats) -> Floats:
        """The loss above the lowest, without subtracting nearly equal sums."""
        squared_miss: Floats = ((self.root @ (points - self.best[:, None])) ** 2).sum(axis=0)
        if not self.data.logistic:
            return squared_miss
        # Very near a log loss's minimum its quadratic has more digits right, and needs no rows.
        excess = self.quadratic_excess(points)
        far = ~(squared_miss < 1e-10) | self.separable
        if far.any():
            excess[far] = np.maximum(self.values(points[:, far]) - self.lowest_loss, 0)
        return excess

    def quadratic_excess(self, points: Floats) -> Floats:
        return np.asarray(((self.hessian_root @ (points.T - self.best).T) ** 2).sum(axis=0) / 2)

    @np.errstate(all="ignore")
    def gradients(self, points: Floats) -> Floats:
        if not self.data.logistic:
            return self._hessian @ (points - self.best[:, None])
        return self._layers.gradients(points, self._all_rows)

    def values_and_gradients(self, points: Floats) -> tuple[Floats, Floats]:
        if not self.data.logistic:
            return super().values_and_gradients(points)
        return self._layers.losses_and_gradients(points, self._all_rows)

    def regression_rows(self, batch_size: int | None) -> Examples:
        return self._all_rows if batch_size or self.data.logistic else self._triangle

    @cached_property
    def _all_rows(self) -> Examples:
        return Examples(self.data.x, self.data.y, self.centre, 1 / self.scale, self.data.logistic)

    @cached_property
    def _triangle(self) -> Examples:
        """It has the same full-batch gradient, in one row for each weight."""
        return Examples.of_quadratic(self.root, self.data.moments.triangle[:-1, -1])

    def batches(self, size: int, seed: int) -> Iterator[Batch]:
        for order in self._all_rows.shuffles(seed):
            for first in range(0, len(order), size):
                yield order[first : first + size]

    def batch_values(self, points: Floats, batch: Batch) -> Floats:
        return self._layers.scores(points, self._all_rows.take(batch)).losses

    def batch_gradients(self, points: Floats, batch: Batch) -> Floats:
        rows = self._all_rows.take(batch)
        if self.data.logistic:
            return self._layers.gradients(points, rows)
        # Two products cost less than one call of a kernel does in a browser.
        x = rows.scaled
        return np.asarray(x.T @ rows.row_loss.slope(x @ points, rows.y[:, None]) / len(batch))

    def near_the_minimum(self) -> Objective:
        """The quadratic that fits the loss at the minimum. Evaluating it reads no rows."""
        return _NearMinimum(self)

    def hessians(self, points: Floats) -> Floats:
        if self.data.logistic:
            roots = [self._hessian_root(point) for point in points.T]
        else:
            roots = [self.hessian_root]
        hessians = [root.T @ root for root in roots]
        return np.broadcast_to(hessians, (points.shape[1], *self.root.shape))

    @cached_property
    def hessian_root(self) -> Floats:
        """F, where FᵀF is the Hessian at the minimum, or its upper bound if there is none."""
        if self.data.logistic and not self.separable:
            return self._hessian_root(self.best)
        return self.root * math.sqrt(0.25 if self.data.logistic else 2)

    @cached_property
    def _hessian(self) -> Floats:
        return 2 * self.root.T @ self.root

    @cached_property
    def curvature(self) -> tuple[float, float]:
        """The smallest and the largest eigenvalue of that Hessian."""
        squares = np.linalg.svd(self.hessian_root, compute_uv=False) ** 2
        # Raw columns can differ by more than rounding resolves, and the smallest is then 0.
        return float(max(squares[-1], 1e-100 * squares[0])), float(squares[0])

    @property
    def condition_number(self) -> float:
        smallest, largest = self.curvature
        return largest / smallest

    @np.errstate(all="ignore")
    def coefficients(self, weights: Floats) -> Floats:
        """Intercept and coefficients in the columns' own units. Weights run along the last axis."""
        coefficients = weights / self.scale
        coefficients[..., 0] -= coefficients @ self.centre
        return coefficients

    def agrees(self, weights: Floats, tolerance: float) -> Mask:
        """Whether every coefficient is within this share of the direct solver's. One that is
        zero has no digits to match, so it need only be negligible beside the others."""
        moments, best = self.data.moments, self.coefficients(self.best)
        largest = np.abs(self.data.solution.weights[1:]).max()
        typical = (largest + self._y_spread) / moments.spread
        typical[0] += typical @ np.abs(moments.centre)
        allowed = tolerance * (np.abs(best) + 1e-5 * typical)
        close: Mask = (np.abs(self.coefficients(weights) - best) <= allowed).all(axis=-1)
        return close & (not self.separable)

    def plane(self, first: int, second: int, at: ArrayLike | None = None) -> Objective:
        """The loss over two weights, with the others held at `at`, or at their best values."""
        if first == second or not all(0 <= j < len(self.best) for j in (first, second)):
            raise ValueError(f"Choose two different weights out of {len(self.best)}.")
        return _Plane(self, [first, second], self.column(self.best if at is None else at))

    @np.errstate(over="ignore")
    def _hessian_root(self, weights: Floats) -> Floats:
        def weighted(part: slice) -> Floats:
            rows = self._all_rows.take(part).scaled
            p = sigmoid(-np.abs(rows @ weights))
            return np.asarray(rows * np.sqrt(p * (1 - p))[:, None])

        return algebra.qr_triangle(weighted, *self.data.x.shape)


class _NearMinimum(Vectorised):
    """See `TableLoss.near_the_minimum`. Its minibatches still read the table's rows."""

    def __init__(self, whole: TableLoss) -> None:
        self._whole = whole
        root = whole.hessian_root / math.sqrt(2)
        self._model = Examples.of_quadratic(root, root @ whole.best)
        super().__init__(whole.name, whole.coordinates, whole.preset)

    def values(self, points: Floats) -> Floats:
        return self._whole.lowest_loss + self._whole.quadratic_excess(points)

    def gradients(self, points: Floats) -> Floats:
        root = self._whole.hessian_root
        return root.T @ (root @ (points - self._whole.best[:, None]))

    def regression_rows(self, batch_size: int | None) -> Examples:
        return self._whole.regression_rows(batch_size) if batch_size else self._model

    def batches(self, size: int, seed: int) -> Iterator[Batch]:
        return self._whole.batches(size, seed)

    def batch_values(self, points: Floats, batch: Batch) -> Floats:
        return self._whole.batch_values(points, batch)

    def batch_gradients(self, points: Floats, batch: Batch) -> Floats:
        return self._whole.batch_gradients(points, batch)


class _Plane(Vectorised):
    def __init__(self, whole: TableLoss, pair: list[int], held: Floats) -> None:
        self._whole, self._pair, self._held = whole, pair, held
        assert whole.preset.view
        view = tuple(whole.preset.view[j] for j in pair)
        preset = Preset(tuple(whole.start[pair].tolist()), view=view)
        super().__init__(whole.name, [whole.coordinates[j] for j in pair], preset)

    def values(self, points: Floats) -> Floats:
        return self._whole.values(self._filled(points))

    def gradients(self, points: Floats) -> Floats:
        return self._whole.gradients(self._filled(points))[self._pair]

    def _filled(self, points: Floats) -> Floats:
        filled = np.repeat(self._held, points.shape[1], axis=1)
        filled[self._pair] = points
        return filled
