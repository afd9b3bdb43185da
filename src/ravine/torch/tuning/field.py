"""The settings in a race: which to try next, and how they rank.

Step sizes stand on rungs a factor of √2 apart. The best one is usually just below a cliff, and the
cliff moves with the seed, so a setting gives way to a lower one if the rung above it has failed.
"""

import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field

# A momentum and a rung.
Setting = tuple[float, int]

USUAL_MOMENTUM = 0.9
# Each is tried only if the one before it won.
_HIGHER_MOMENTA = (0.97, 0.99)
# Less momentum pays only in a run so short that the velocity's ten steps of lag matter.
_LOWER_MOMENTUM, _SHORT_RUN = 0.7, 300
# The usual momentum is kept unless another beats it by this share of the loss.
_HANDICAP = 0.01


def lr_at(rung: int) -> float:
    return float(f"{2 ** (rung / 2):.3g}")


@dataclass(eq=False)
class Trial:
    rung: int
    momentum: float
    losses: "array[float]" = field(default_factory=lambda: array("d"), repr=False)
    """The training loss at each step taken."""
    scores: dict[int, float] = field(default_factory=dict)
    """By step: an estimate of the loss that decaying the step size there would give."""
    failure: str | None = None
    loss: float = math.nan
    """On the scoring sample, where the trial stopped."""

    @property
    def lr(self) -> float:
        return lr_at(self.rung)

    @property
    def steps(self) -> int:
        return len(self.losses)

    @property
    def score(self) -> float:
        return math.inf if self.failure else self.scores[self.steps]


class Field:
    def __init__(self, momentum: float) -> None:
        self.trials: dict[Setting, Trial] = {}
        self._first_momentum = momentum

    def ranking(self) -> list[Trial]:
        """The survivors, best first. Scores compare only among trials that are equally far."""

        def merit(trial: Trial) -> tuple[bool, int, bool, float]:
            lucky = any(t.failure and t.rung < trial.rung for t in self._at(trial.momentum))
            handicap = _HANDICAP * abs(trial.score) * (trial.momentum != USUAL_MOMENTUM)
            return lucky, -trial.steps, self._is_exposed(trial), trial.score + handicap

        return sorted((t for t in self.trials.values() if not t.failure), key=merit)

    def entrants(
        self, lr: float, steps: int, tune_momentum: bool, places: int
    ) -> Iterator[Setting]:
        """Most useful first. Each is chosen when the one before it has been scored."""
        yield self._first_momentum, round(2 * math.log2(lr))
        yield from self._bracket(self._first_momentum)
        if tune_momentum:
            for higher in _HIGHER_MOMENTA:
                yield from self._challenge(higher)
                if self._leader().momentum != higher:
                    break
            if self._leader().momentum == USUAL_MOMENTUM and steps < _SHORT_RUN:
                yield from self._challenge(_LOWER_MOMENTUM)
        while True:
            best = sorted(self.ranking(), key=lambda trial: trial.score)[: places + 1]
            beside = [(trial.momentum, trial.rung + side) for trial in best for side in (1, -1)]
            if not (untried := [setting for setting in beside if setting not in self.trials]):
                return
            yield untried[0]

    def _challenge(self, momentum: float) -> Iterator[Setting]:
        """Start near the leader's terminal velocity, and go on only if that beats it."""
        leader = self._leader()
        yield momentum, leader.rung + (-2 if momentum > leader.momentum else 2)
        if self._leader().momentum == momentum:
            yield from self._bracket(momentum, sides=(1,))

    def _bracket(self, momentum: float, sides: tuple[int, ...] = (1, -1)) -> Iterator[Setting]:
        """Widen, in growing strides, until the best step size has been tried on both sides."""
        while True:
            trials = self._at(momentum)
            rungs = [trial.rung for trial in trials]
            best = min(trials, key=lambda trial: (trial.score, -trial.rung))
            if best.failure:
                yield momentum, min(rungs) - min(2 ** len(trials), 8)
                continue
            side = next((side for side in sides if best.rung + side not in rungs), None)
            if side is None:
                return
            beyond = [abs(rung - best.rung) for rung in rungs if (rung - best.rung) * side > 0]
            # Into a gap, halve it. Past the edge, go as far again as the search has come.
            stride = (min(beyond) + 1) // 2 if beyond else min(max(rungs) - min(rungs), 6)
            yield momentum, best.rung + side * max(stride, 1)

    def _leader(self) -> Trial:
        return min(self.trials.values(), key=lambda trial: trial.score)

    def leader_is_at_edge(self) -> bool:
        leader = self._leader()
        rungs = [trial.rung for trial in self._at(leader.momentum)]
        return leader.momentum == self._first_momentum and leader.rung in (min(rungs), max(rungs))

    def _at(self, momentum: float) -> list[Trial]:
        return [trial for trial in self.trials.values() if trial.momentum == momentum]

    def _is_exposed(self, trial: Trial) -> bool:
        """It may stand at a cliff's edge, and a safer setting is at hand."""
        others = {t.rung - trial.rung: t for t in self._at(trial.momentum)}
        if max(others) > 0 and not (1 in others and others[1].failure):
            return False
        return trial.momentum != self._first_momentum or -1 in others or -2 in others
