"""How a loss curves near a point."""

from collections.abc import Callable

import numpy as np

from ravine import theory
from ravine.objectives.eigen import eigen
from ravine.objectives.objective import Floats, Objective
from ravine.rules import Rule

MAX_DENSE = 200
_KRYLOV_SIZE = 60
_ROUGH_KRYLOV_SIZE = 12
"""The gradients that a costly loss spends on an estimate of its curvature."""
_SHARPNESS_KRYLOV_SIZE, _SHARPNESS_RESIDUAL = 40, 0.01

Product = Callable[[Floats], Floats]
"""The Hessian times a vector."""


def max_abs(vectors: Floats) -> Floats:
    """The largest entry of each column, which unlike its length cannot overflow."""
    largest: Floats = np.abs(vectors).max(axis=0)
    return largest


def hessian_is_costly(objective: Objective, dimension: int) -> bool:
    """Whether a Hessian would cost more gradients than a default or a sentence is worth."""
    return objective.costly and dimension > 3


def spectra(objective: Objective, points: Floats, rough: bool = False) -> tuple[Floats, Floats]:
    """Curvatures (n, k), ascending, and their directions (n, d, k), at each column of `points`.

    k is d, except in high dimensions. Curvatures are NaN where the Hessian is not finite.
    A `rough` answer is sure only of the largest.
    """
    d, count = points.shape
    if objective.is_quadratic and count > 1:
        curvatures, directions = spectra(objective, points[:, :1])
        return curvatures.repeat(count, 0), directions.repeat(count, 0)
    rough = rough and hessian_is_costly(objective, d)
    if d <= MAX_DENSE and not rough:
        return _eigen(objective.hessians(points))
    bases, projected = [], []
    for x in points.T:
        g = objective.gradients(x[:, None])[:, 0]
        product = objective.hessian_product(x) or _by_differences(
            objective, x, g if rough else None
        )
        basis, images = lanczos(product, d, _ROUGH_KRYLOV_SIZE if rough else _KRYLOV_SIZE, first=g)
        bases.append(basis)
        projected.append(basis @ images.T)
    curvatures, directions = _eigen(np.array(projected))
    return curvatures, (directions.swapaxes(1, 2) @ np.array(bases)).swapaxes(1, 2)


def _eigen(hessians: Floats) -> tuple[Floats, Floats]:
    finite = np.asarray(np.isfinite(hessians).all(axis=(1, 2)))
    curvatures, directions = eigen(np.where(finite[:, None, None], hessians, 0))
    curvatures[~finite] = np.nan
    return curvatures, directions


def hessian_times(objective: Objective, x: Floats, vectors: Floats, spacing: float) -> Floats:
    """The Hessian at x times a vector, or each column of a matrix, by central differences."""
    shifts = spacing * vectors.reshape(len(x), -1)
    ahead, behind = np.hsplit(objective.gradients(x[:, None] + np.hstack([shifts, -shifts])), 2)
    return np.reshape((ahead - behind) / (2 * spacing), vectors.shape)


def _by_differences(
    objective: Objective, x: Floats, gradient_at_x: Floats | None = None
) -> Product:
    """Central differences. Given the gradient at x, forward ones, which cost half as much."""
    h = 1e-7 * max(1, np.abs(x).max())

    def product(vector: Floats) -> Floats:
        if gradient_at_x is not None:
            ahead = objective.gradients((x + h * vector)[:, None])[:, 0]
            return np.asarray((ahead - gradient_at_x) / h)
        return hessian_times(objective, x, vector, h)

    return product


def lanczos(
    product: Product, d: int, most: int, first: Floats | None = None, residual: float = 0
) -> tuple[Floats, Floats]:
    """Orthonormal rows that span a random vector, `first`, and their repeated images under the
    Hessian; and the image of each row. The Hessian's extreme eigenvalues show within that span.

    It stops early once the largest is known to within the share `residual`.
    """
    random = np.random.default_rng(0)
    seeds = [random.standard_normal(d)] if first is None else [first, random.standard_normal(d)]
    basis, images = np.zeros((2, min(most, d), d))
    for k in range(len(basis)):
        known = basis[:k]
        candidate = seeds[k] if k < len(seeds) else images[k - len(seeds)]
        vector = candidate - known @ candidate @ known
        if not np.linalg.norm(vector) > 1e-8 * np.linalg.norm(candidate):
            vector = random.standard_normal(d)  # The span so far is closed, so leave it.
        vector -= known @ vector @ known
        basis[k] = vector / np.linalg.norm(vector)
        images[k] = product(basis[k])
        if residual and k > 4 and not _residual(basis[: k + 1], images[: k + 1]) > residual:
            return basis[: k + 1], images[: k + 1]
    return basis, images


def _residual(basis: Floats, images: Floats) -> float:
    """How far the span's steepest direction is from being an eigenvector, relatively."""
    (values,), (vectors,) = _eigen((basis @ images.T)[None])
    error = vectors[:, -1] @ (images - values[-1] * basis)
    return float(np.linalg.norm(error) / abs(values[-1]))


@np.errstate(all="ignore")
def sharpness(objective: Objective, x: Floats) -> float:
    """The Hessian's largest eigenvalue, to about 1%. NaN where the Hessian is not finite."""
    if (own := objective.sharpness(x)) is not None:
        return own
    product = objective.hessian_product(x) or _by_differences(objective, x)
    basis, images = lanczos(product, len(x), _SHARPNESS_KRYLOV_SIZE, residual=_SHARPNESS_RESIDUAL)
    (ascending,), _ = _eigen((basis @ images.T)[None])
    return float(ascending[-1])


def curvature_limit(rule: Rule, lr: float, momentum: float) -> float | None:
    """The curvature of the steepest parabola on which the method is stable, if theory has one."""
    if rule.adaptive or not lr:
        return None
    limit = theory.stability_limit(rule, momentum) / lr
    return limit if np.isfinite(limit) else None


def top_curvature(objective: Objective, x: Floats) -> float | None:
    """The largest curvature in size. None at a kink or on a flat, where it sets no scale."""
    with np.errstate(all="ignore"):
        curvatures, directions = spectra(objective, x[:, None], rough=True)
        steepest = np.argmax(np.abs(curvatures[0]))
        top, direction = abs(curvatures[0, steepest]), directions[0, :, steepest]
        # At a kink, the estimate changes with the spacing.
        spacing = 1e-5 * max(1, np.abs(x).max())
        wider = abs(hessian_times(objective, x, direction, spacing) @ direction)
    return float(top) if top / 2 < wider < top * 2 else None


def curvature_downhill(objective: Objective, start: Floats) -> float:
    """The largest curvature on a straight walk downhill, until the loss is above its first.

    On a plateau the curvature at the start says nothing of the well that lies ahead.
    """
    with np.errstate(all="ignore"):
        g = objective.gradients(start[:, None])
        count = 8 if hessian_is_costly(objective, len(start)) else 32
        direction, spacing = -g / max_abs(g), 2 * max(1, np.abs(start).max()) / count
        points = start[:, None] + direction * spacing * np.arange(count + 1)
        losses, slopes = objective.values(points), direction[:, 0] @ objective.gradients(points)
        below = np.logical_and.accumulate(losses <= losses[0])
        curvatures = np.diff(slopes)[below[1:]] / spacing / np.sum(direction**2)
    return float(curvatures[np.isfinite(curvatures)].max(initial=0))
