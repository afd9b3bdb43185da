"""What one step saw: its gradient, its velocity and the angle between them."""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Statistics(NamedTuple):
    """Over all the parameters that had a gradient, as one long vector."""

    gradient_norm: float
    """Of the gradient that the step descends, weight decay included."""
    velocity_norm: float
    """Of the position's move in this step, −lr × momentum buffer."""
    cosine: float
    """Between the velocity and downhill: 1 straight down, below 0 uphill, NaN if either is 0."""
    restarted: bool = False


class Sums(NamedTuple):
    """Dot products of the gradient g with the momentum buffer b, or a multiple of b."""

    gg: float = 0.0
    bb: float = 0.0
    gb: float = 0.0

    def scaled(self, lr: float) -> "Sums":
        return Sums(self.gg, self.bb * lr * lr, self.gb * lr)

    def statistics(self, restarted: bool) -> Statistics:
        gradient, velocity = math.sqrt(self.gg), math.sqrt(self.bb)
        cosine = self.gb / gradient / velocity if gradient and velocity else math.nan
        # Rounding can leave a parallel pair a hair outside the range of acos.
        if 1 < abs(cosine) < math.inf:
            cosine = math.copysign(1, cosine)
        return Statistics(gradient, velocity, cosine, restarted)


def total(parts: Iterable[Sums]) -> Sums:
    return Sums(*map(sum, zip(*parts, strict=True)))
