"""What Muon needs that other rules do not: to know which coordinates form a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ravine.program.symbols import Value
from ravine.rules.form import Rule

_MOST_TERMS_IN_ORDER = 2**16
"""Enough for any network that the lab takes."""


@dataclass(frozen=True, eq=False, repr=False)
class MatrixRule(Rule):
    """A rule that takes `orthogonalise`. It has no trace, and its move has the same length for any
    gradient."""

    matrices: Sequence[Value] = ()
    """For each weight matrix, the place of each of its entries in x."""
    precision: Any = float
    """Of the products of matrices, which take most of its time."""

    trace = None
    adaptive = bounded = True

    @cached_property
    def _fixed_settings(self) -> dict[str, Any]:
        return {**super()._fixed_settings, "orthogonalise": self._orthogonalise}

    def _orthogonalise(self, direction: Value, elsewhere: Value) -> Value:
        """`direction` with each hidden matrix orthogonalised, and `elsewhere` for the rest.

        The factor is Liu et al.'s (2025), which gives a matrix the size of AdamW's move.
        """
        move = np.array(elsewhere, dtype=float)
        for places in self.matrices:
            matrix = direction[places].astype(self.precision, copy=False)
            move[places] = 0.2 * np.sqrt(max(places.shape)) * _orthogonalised(matrix)
        return move


def _product(a: Value, b: Value) -> Value:
    """a @ b. BLAS adds up in an order that depends on the machine, so it gets only large ones."""
    if a.size * b.shape[1] > _MOST_TERMS_IN_ORDER:
        return a @ b
    return np.multiply(a.T[:, :, None], b[:, None, :], order="C").sum(axis=0)


def _orthogonalised(matrix: Value) -> Value:
    """Five Newton–Schulz iterations, with Jordan's coefficients, bring singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / max(np.sqrt(np.square(matrix).sum()), 1e-7)
    for _ in range(5):
        gram = _product(matrix, matrix.T)
        matrix = 3.4445 * matrix + _product(2.0315 * _product(gram, gram) - 4.7750 * gram, matrix)
    return matrix
