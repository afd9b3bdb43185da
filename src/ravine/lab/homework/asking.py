"""Counts what a rule asks of the loss, so that it cannot hide a whole descent in one update."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ravine.engine.problem import Problem
from ravine.objectives.objective import Floats
from ravine.rules.calling import Oracle


class Asked:
    """Where one update took the gradient and the loss. To ask twice at one point is to ask once."""

    def __init__(self, oracle: Oracle) -> None:
        self._oracle = oracle
        self._of_gradient: set[bytes] = set()
        self._of_loss: dict[bytes, Floats] = {}

    def gradients(self, x: Floats) -> Floats:
        self._of_gradient.add(x.tobytes())
        return np.asarray(self._oracle.gradients(x))

    def values(self, x: Floats) -> Floats:
        self._of_loss.setdefault(x.tobytes(), x[:, 0].copy())
        return np.asarray(self._oracle.values(x))

    @property
    def cost(self) -> int:
        """In updates. A search along one line is part of an update, however long it takes."""
        return max(1, len(self._of_gradient), _count_turns(list(self._of_loss.values())))


@np.errstate(all="ignore")
def _count_turns(points: list[Floats]) -> int:
    """How many points are off the line through the two before them."""
    if len(points) < 3:
        return 0
    moves = np.diff(points, axis=0)
    lengths = np.linalg.norm(moves, axis=1, keepdims=True)
    before, after = moves[:-1] / lengths[:-1], moves[1:] / lengths[1:]
    sines = np.linalg.norm(after - before * np.sum(before * after, axis=1, keepdims=True), axis=1)
    # Rounding blurs the direction of a short move.
    blur = 1e-14 * np.abs(points[1:-1]).max(axis=1) / np.minimum(lengths[:-1], lengths[1:])[:, 0]
    return int(np.sum(sines > 1e-9 + blur))


@dataclass(frozen=True, eq=False)
class Logged(Problem):
    """The same problem. It keeps what each update asked."""

    log: list[Asked] = field(default_factory=list)

    def oracles(self) -> Iterator[Oracle]:
        for oracle in super().oracles():
            self.log.append(asked := Asked(oracle))
            yield Oracle(asked.gradients, asked.values)
