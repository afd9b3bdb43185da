"""The direct solvers that descent is checked against. They read a table a block at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ravine.objectives.table.sheet import Floats

# The share of a column's spread that earlier columns leave unexplained.
COLLINEAR = 1e-10
NEARLY_COLLINEAR = 1e-3
_BLOCK_CELLS = 50_000
_NEWTON_STEPS = 100


def blocks(rows: int, width: int, at_least: int = 1) -> Iterator[slice]:
    size = max(_BLOCK_CELLS // width, at_least)
    return (slice(start, start + size) for start in range(0, rows, size))


def qr_triangle(block: Callable[[slice], Floats], rows: int, width: int) -> Floats:
    """R such that RᵀR = AᵀA/n, for the matrix A whose rows `block` returns."""
    triangle = np.zeros((width, width))
    for part in blocks(rows, width, at_least=4 * width):
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block(part)]), mode="r"))
    return triangle / math.sqrt(rows)


def sigmoid(z: Floats) -> Floats:
    result = np.negative(z)  # The rest is in place: a sweep spends most of its time here.
    with np.errstate(over="ignore"):
        np.exp(result, out=result)
    result += 1
    return np.reciprocal(result, out=result)


def softplus(z: Floats) -> Floats:
    result: Floats = np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
    return result


@dataclass(frozen=True, eq=False)
class Moments:
    """All that least squares needs of a table, whatever its number of rows."""

    centre: Floats
    spread: Floats
    triangle: Floats
    """R of the QR factors of [Z y]/√n, with Z standardised: the MSE of u is ‖R·(u, −1)‖².
    Unlike ZᵀZ, it does not square the condition number."""

    @classmethod
    def of(cls, x: Floats, y: Floats) -> "Moments":
        rows, width = x.shape
        centre = x.mean(axis=0)
        squares = sum(((x[part] - centre) ** 2).sum(axis=0) for part in blocks(rows, width))
        centre[0] = 0
        spread = np.sqrt(np.where(np.equal(squares, 0), rows, squares) / rows)
        triangle = qr_triangle(
            lambda part: np.column_stack([(x[part] - centre) / spread, y[part]]), rows, width + 1
        )
        return cls(centre, spread, triangle)

    def least_squares(self) -> Floats:
        """The best weights for the standardised columns."""
        return self.whitening() @ self.triangle[:-1, -1]

    def whitening(self) -> Floats:
        """W such that the columns of Z·W are uncorrelated, with a mean square of 1."""
        return np.linalg.inv(self.triangle[:-1, :-1]).astype(np.float64)


def dependencies(moments: Moments) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
    """The columns that earlier ones determine exactly, and nearly, each with those others."""
    r = moments.triangle[:-1, :-1]
    basis, inverse = np.zeros_like(r), np.zeros_like(r)
    exact: dict[int, list[int]] = {}
    near: dict[int, list[int]] = {}
    # A column far from zero has already lost digits to rounding.
    noise = 1e-15 * np.abs(moments.centre) / moments.spread
    for j, column in enumerate(r.T):
        along = basis[:j] @ column
        rest = column - along @ basis[:j]
        rest -= (basis[:j] @ rest) @ basis[:j]  # Gram–Schmidt needs a second pass to be accurate.
        recipe = along @ inverse[:j]
        size = float(np.linalg.norm(rest))
        weight = np.abs(recipe)
        if size < COLLINEAR + noise[j] + weight @ noise:
            exact[j] = np.flatnonzero(weight > 1e-6).tolist() or [0]
            continue
        if size < NEARLY_COLLINEAR:
            near[j] = np.flatnonzero(weight > 0.01 * weight.max()).tolist()
        basis[j] = rest / size
        inverse[j] = -recipe / size
        inverse[j, j] = 1 / size
    return exact, near


def newton(x: Floats, y: Floats, moments: Moments, start: Floats) -> tuple[Floats, Floats | None]:
    """The best logistic weights for the standardised columns. If the classes are separable there
    are none: the weights then only approach the lowest loss, and the second value is a direction
    in which it falls for ever."""
    white = moments.whitening()
    signs = 2 * y - 1

    def standardised() -> Iterator[tuple[slice, Floats]]:
        for part in blocks(*x.shape):
            yield part, (x[part] - moments.centre) / moments.spread

    def margins_of(weights: Floats) -> Floats:
        scores: Floats = np.concatenate([z @ weights for _, z in standardised()])
        return signs * scores

    weights, margins = start, margins_of(start)
    for _ in range(_NEWTON_STEPS):
        miss = sigmoid(-margins)
        pull, hessian = np.zeros(len(white)), np.zeros_like(white)
        for part, z in standardised():
            q = z @ white
            pull += (signs[part] * miss[part]) @ q
            q *= np.sqrt(miss[part] * (1 - miss[part]))[:, None]
            hessian += q.T @ q
        white_step = np.linalg.lstsq(hessian, pull, rcond=1e-15)[0]
        step, gain = white @ white_step, float(pull @ white_step) / len(y)
        change = margins_of(step)
        largest = np.abs(change).max()
        # Newton's steps shrink near a minimum. Here they stay long, and help every row they move.
        if gain < 1e-12 and largest > 0.1 and change.min() > -1e-4 * largest:
            return weights, step
        loss, length = softplus(-margins).mean(), 1.0
        while softplus(-margins - length * change).mean() > loss * (1 + 1e-12) and length > 1e-9:
            length /= 2
        weights, margins = weights + length * step, margins + length * change
        if largest < 1e-7 or gain < 1e-22:
            break
    return weights, None
