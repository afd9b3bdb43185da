"""What a run's signals support saying. Each watch keeps a fixed amount of state."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ravine.torch.loss_spikes import SpikeDetector

Kind = Literal["non-finite", "collapsed", "edge-of-stability", "too-small"]

_EDGE, _PAST_EDGE = 0.85, 1.5
FEWEST_STEPS = 50


class Verdict(NamedTuple):
    kind: Kind
    message: str
    step: int | None = None
    parameter: str | None = None


@dataclass(frozen=True, repr=False)
class Report:
    """The verdicts, gravest first, and the questions that the evidence cannot answer."""

    steps: int
    verdicts: tuple[Verdict, ...]
    not_judged: tuple[str, ...]

    @property
    def kinds(self) -> set[Kind]:
        return {verdict.kind for verdict in self.verdicts}

    def __repr__(self) -> str:
        found = [verdict.message for verdict in self.verdicts] or [
            "Nothing stands out. That is no promise: these signals do not predict divergence."
        ]
        lines = [*found, *(f"Not judged: {why}." for why in self.not_judged)]
        return "\n- ".join([f"After {self.steps:,} step{'s' * (self.steps != 1)}:", *lines])


class AlignmentWatch:
    """Follows the cosine between each downhill direction and the velocity from *before* it.

    Pure noise gives 0, and a healthy step overshoots enough to give 0 or less. It stays positive
    only if step after step falls short.
    """

    def __init__(self) -> None:
        self.count = 0
        self._mean = self._recent = self._steepest = self._gradient = 0.0

    def add(self, cosine: float, gradient_norm: float) -> None:
        self.count += 1
        self._mean += (cosine - self._mean) / self.count
        self._recent += (cosine - self._recent) / min(self.count, 100)
        self._steepest, self._gradient = max(self._steepest, gradient_norm), gradient_norm

    def verdict(self) -> Verdict | None:
        # Every run begins with a stretch of straight descent, so a short one must show more.
        if self.count < FEWEST_STEPS or self._mean < 0.06 + 20 / self.count or self._recent < 0:
            return None
        # Without noise a well-chosen step also ends in a straight glide, along the flat directions.
        if self._recent > 0.7 and self._gradient < self._steepest / 10:
            return None
        return Verdict(
            "too-small",
            f"The step size is far too small: for {self.count:,} steps the gradient has kept "
            f"pointing the way the run was already going (mean cosine {self._mean:.2f}, where a "
            "healthy run has about 0). Try 10 times as much.",
        )


def collapse(watch: SpikeDetector) -> Verdict | None:
    if (spike := watch.collapse) is None:
        return None
    return Verdict(
        "collapsed",
        f"The run spiked and collapsed at step {spike.step}: the loss jumped from about "
        f"{spike.level_before:.3g} to {spike.loss:.3g} and has not come back. Restart from "
        "before then with a smaller step size.",
        spike.step,
    )


def edge(measurements: Sequence[dict[str, float]]) -> Verdict | None:
    """Sharpness swings about the bound, so the last three measurements vote."""
    ratios = [row["sharpness"] / row["stability_bound"] for row in measurements[-3:]]
    if not ratios or not (ratio := statistics.median(ratios)) >= _EDGE:
        return None
    state = "at the edge of stability" if ratio <= _PAST_EDGE else "past the edge of stability"
    return Verdict(
        "edge-of-stability",
        f"The run is {state}: the sharpness is {ratio:.2f} times the most that this step size and "
        "momentum can bear.",
        int(measurements[-1]["step"]),
    )


def non_finite(step: int, parameters: Sequence[str]) -> Verdict:
    others = f" and {len(parameters) - 1} more" * (len(parameters) > 1)
    message = (
        f"The first non-finite gradient was at step {step} in parameter {parameters[0]}{others}."
    )
    return Verdict("non-finite", message, step, parameters[0])


def non_finite_loss(step: int, loss: float) -> Verdict:
    what = "NaN" if math.isnan(loss) else "infinite"
    return Verdict("non-finite", f"The loss was first {what} at step {step}.", step)
