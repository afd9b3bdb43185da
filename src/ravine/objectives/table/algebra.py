"""The direct solvers that descent is checked against. They read a table a block at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ravine.objectives.logistic import sigmoid, softplus
from ravine.objectives.objective import Floats

# The share of a column's spread that earlier columns leave unexplained.
COLLINEAR = 1e-10
NEARLY_COLLINEAR = 1e-3
_BLOCK_CELLS = 50_000
_NEWTON_STEPS = 150


def blocks(rows: int, width: int, at_least: int = 1) -> Iterator[slice]:
    size = max(_BLOCK_CELLS // width, at_least)
    return (slice(start, start + size) for start in range(0, rows, size))


def qr_triangle(block: Callable[[slice], Floats], rows: int, width: int) -> Floats:
    """R such that RᵀR = AᵀA/n, for the matrix A whose rows `block` returns."""
    parts, triangle = list(blocks(rows, width, at_least=4 * width)), np.zeros((width, width))
    if len(parts) > 1:  # AᵀA is several times as quick, and good to ten digits if well conditioned.
        gram = sum((a.T @ a for a in map(block, blocks(rows, width, width))), triangle) / rows
        size = np.sqrt(np.diag(gram)) + 1e-150
        if np.linalg.eigvalsh(gram / size / size[:, None])[0] > 1e-5:
            return np.linalg.cholesky(gram).T.astype(np.float64)
    for part in parts:
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block(part)]), mode="r"))
    return triangle / math.sqrt(rows)


@dataclass(frozen=True, eq=False)
class Moments:
    """All that least squares needs of a table, whatever its number of rows."""

    centre: Floats
    spread: Floats
    triangle: Floats
    """R of the QR factors of [Z y]/√n, with Z standardised: the MSE of u is ‖R·(u, −1)‖²."""

    @classmethod
    def of(cls, x: Floats, y: Floats) -> "Moments":
        centre = np.append(0, x.mean(axis=0)[1:])
        r = qr_triangle(lambda i: np.column_stack([x[i] - centre, y[i]]), len(x), len(centre) + 1)
        spread = np.array([1, *(size or 1 for size in np.linalg.norm(r[:, 1:-1], axis=0))], float)
        return cls(centre, spread, r / np.append(spread, 1))

    def whitening(self) -> Floats:
        """W such that the columns of Z·W are uncorrelated, with a mean square of 1."""
        return np.linalg.inv(self.triangle[:-1, :-1]).astype(np.float64)


def dependencies(moments: Moments) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
    """The columns that earlier ones determine exactly, and nearly, each with those others."""
    r = moments.triangle[:-1, :-1]
    basis, inverse = np.zeros_like(r), np.zeros_like(r)
    exact, near = dict[int, list[int]](), dict[int, list[int]]()
    # A column far from zero has already lost digits to rounding.
    noise = 1e-15 * np.abs(moments.centre) / moments.spread
    is_plain = np.abs(np.diag(r)).min() > NEARLY_COLLINEAR and noise.max() < COLLINEAR
    for j, column in enumerate(() if is_plain else r.T):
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
        recipe[j] = -1
        basis[j], inverse[j] = rest / size, -recipe / size
    return exact, near


@np.errstate(over="ignore")
def newton(x: Floats, y: Floats, moments: Moments) -> tuple[Floats, Floats | None]:
    """The best logistic weights for the standardised columns. If the classes are separable there
    are none: the weights then only approach the lowest loss, and the second value is a direction
    in which it falls for ever."""
    # One wild cell owns its column's mean and spread, so the centre and the grain are medians.
    distinct = [np.unique(column) for column in x[:: len(x) // 1_000 + 1].T]
    origin = np.array([0, *(values[(len(values) - 1) // 2] for values in distinct[1:])])
    grain = [np.median(np.diff(values)) if values[1:].size else np.inf for values in distinct]
    still = 1e-3 * min(0.1, *(grain / moments.spread)) / math.sqrt(len(x))
    tangled = np.abs(np.diag(moments.triangle))[:-1].min() < 100 * NEARLY_COLLINEAR
    white = moments.whitening() / moments.spread[:, None] if tangled else np.eye(len(origin))
    to_standard = np.diag(moments.spread)
    to_standard[0, 1:] = (moments.centre - origin)[1:]
    signs, margins, weights, ray = 2 * y - 1, np.zeros(len(y)), np.zeros(len(white)), None
    for _ in range(_NEWTON_STEPS):
        miss = sigmoid(-margins)
        slopes, roots = signs * miss, np.sqrt(miss * (1 - miss))[:, None]
        pull, hessian = np.zeros(len(white)), np.zeros_like(white)
        for part in blocks(len(x), len(white), at_least=len(white)):
            q = (x[part] - origin) @ white if tangled else x[part] - origin
            pull += slopes[part] @ q
            q *= roots[part]
            hessian += q.T @ q
        size = np.sqrt(np.diag(hessian)) + 1e-150
        balanced = hessian / size / size[:, None] + 1e-15 * np.eye(len(size))
        step = white @ (white_step := np.linalg.solve(balanced, pull / size) / size)
        change = signs * np.concatenate([(x[part] - origin) @ step for part in blocks(*x.shape)])
        gain, moves = pull @ white_step / len(y), change / (1 + np.abs(margins))
        # Newton's steps shrink near a minimum. Here they stay long, and help every row they move.
        endless = gain < 1e-12 and change.max() > 0.1 and moves.min() > -1e-4 * change.max()
        ray = to_standard @ step if endless else None
        if endless and moves.min() > -still:
            break
        loss, length = softplus(-margins).mean(), 1.0
        while softplus(-margins - length * change).mean() > loss * (1 + 1e-12) and length > 1e-9:
            length /= 2
        weights, margins = weights + length * to_standard @ step, margins + length * change
        if np.abs(moves).max() < (1e-6 if gain > 1e-22 else 1e-3):
            return weights, None
    return weights, ray
