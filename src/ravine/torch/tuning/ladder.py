"""One method's trials: which step size and momentum to try next, and how they rank.

SGD's best step size is usually just below a cliff, and the cliff moves with the seed, so a trial
gives way to a lower one if the rung above it has failed.
"""

from collections.abc import Iterator

from ravine.torch.tuning.methods import USUAL_MOMENTUM, Method
from ravine.torch.tuning.trial import Standing, Trial

# Each is tried only if the one before it won.
_HIGHER_MOMENTA = (0.97, 0.99)
# Less momentum pays only in a run so short that the velocity's ten steps of lag matter.
_LOWER_MOMENTUM, _SHORT_RUN = 0.7, 300
# The usual momentum is kept unless another beats it by this share of the loss.
_HANDICAP = 0.01
# In rungs: a factor of 8.
_LONGEST_STRIDE = 6
_MOST_FLAT = 7


def merit(trial: Trial) -> tuple[Standing, float]:
    """Lower is better. Of flat trials the largest step size has the best hope of getting away."""
    if trial.standing in (Standing.FLAT, Standing.FAILED):
        return trial.standing, -trial.rung
    handicap = _HANDICAP * abs(trial.score) * (trial.momentum != USUAL_MOMENTUM)
    return trial.standing, trial.score + handicap


class Ladder:
    def __init__(self, method: Method, momentum: float) -> None:
        self.method, self.momentum = method, momentum
        self.trials: list[Trial] = []
        # An adaptive method's best step size is broad, so a factor of 2 brackets it.
        self._spacing = 2 if method.adaptive else 1
        # Early scores flatter its large step sizes, so its finer trials start below the leader.
        self._sides = (-1, 1) if method.adaptive else (1, -1)

    def trial(self, rung: int, momentum: float | None = None) -> Trial:
        """The one with these settings, or a new one that joins `trials` when it is run."""
        momentum = self.momentum if momentum is None else momentum
        return self._at(momentum).get(rung) or Trial(self.method.name, rung, momentum)

    def ranking(self) -> list[Trial]:
        """The survivors, best first. Scores compare only among trials that are equally far."""

        def order(trial: Trial) -> tuple[object, ...]:
            standing, score = merit(trial)
            return self.is_lucky(trial), standing, -trial.steps, self._is_exposed(trial), score

        return sorted((t for t in self.trials if not t.failure), key=order)

    def entrants(self, lr: float, steps: int, tune_momentum: bool, places: int) -> Iterator[Trial]:
        """Most useful first. Each is chosen when the one before it has been scored."""
        if not (first := self.trial(self.method.rung_of(lr))).steps:
            yield first
        yield from self._bracket(self.momentum)
        if tune_momentum and not self.method.adaptive and self.is_learning():
            for higher in _HIGHER_MOMENTA:
                yield from self._challenge(higher)
                if self.leader().momentum != higher:
                    break
            if self.leader().momentum == USUAL_MOMENTUM and steps < _SHORT_RUN:
                yield from self._challenge(_LOWER_MOMENTUM)
        while self.is_learning():
            best = sorted(self.ranking(), key=merit)[: 1 if self.method.adaptive else places + 1]
            beside = [self.trial(t.rung + side, t.momentum) for t in best for side in self._sides]
            if not (untried := [trial for trial in beside if not trial.steps]):
                return
            yield untried[0]

    def leader(self) -> Trial:
        return min(self.trials, key=merit)

    def is_learning(self) -> bool:
        return any(trial.standing is Standing.LEARNING for trial in self.trials)

    def leader_is_at_edge(self) -> bool:
        leader = self.leader()
        rungs = self._at(leader.momentum)
        return leader.momentum == self.momentum and leader.rung in (min(rungs), max(rungs))

    def is_lucky(self, trial: Trial) -> bool:
        """A smaller step size has failed."""
        return any(t.failure and t.rung < trial.rung for t in self._at(trial.momentum).values())

    def _challenge(self, momentum: float) -> Iterator[Trial]:
        """Start near the leader's terminal velocity, and go on only if that beats it."""
        leader = self.leader()
        yield self.trial(leader.rung + (-2 if momentum > leader.momentum else 2), momentum)
        if self.leader().momentum == momentum:
            yield from self._bracket(momentum, sides=(1,))

    def _bracket(self, momentum: float, sides: tuple[int, ...] = (1, -1)) -> Iterator[Trial]:
        """Widen, in growing strides, until the best step size has been tried on both sides."""
        while True:
            trials = self._at(momentum)
            best = min(trials.values(), key=merit)
            gaps = {
                side: min((d for r in trials if (d := (r - best.rung) * side) > 0), default=None)
                for side in sides
            }
            if best.standing is Standing.FLAT:
                if (rung := _wider(trials, best.rung, gaps.get(1))) is None:
                    return
            elif best.standing is not Standing.LEARNING:
                rung = min(trials) - min(self._spacing * 2 ** len(trials), 8)
            else:
                open_sides = [s for s, gap in gaps.items() if gap is None or gap > self._spacing]
                if not open_sides:
                    return
                # Into a gap, halve it. Past the edge, go as far again as the search has come.
                gap, span = gaps[open_sides[0]], max(trials) - min(trials)
                if self.method.adaptive:
                    span = len(trials)
                stride = (gap + 1) // 2 if gap else min(span, _LONGEST_STRIDE)
                rung = best.rung + open_sides[0] * max(stride, self._spacing)
            yield self.trial(rung, momentum)

    def _at(self, momentum: float) -> dict[int, Trial]:
        return {trial.rung: trial for trial in self.trials if trial.momentum == momentum}

    def _is_exposed(self, trial: Trial) -> bool:
        """It may stand at a cliff's edge, and a safer setting is at hand."""
        others = {rung - trial.rung: t for rung, t in self._at(trial.momentum).items()}
        if self.method.adaptive or (max(others) > 0 and not (1 in others and others[1].failure)):
            return False
        return trial.momentum != self.momentum or -1 in others or -2 in others


def _wider(trials: dict[int, Trial], top: int, gap: int | None) -> int | None:
    """On a flat range, step sizes that learn are mostly above it, just short of harm."""
    flat = [rung for rung, trial in trials.items() if trial.standing is Standing.FLAT]
    if len(flat) >= _MOST_FLAT:
        return None
    if gap is None or gap > 3:
        return top + (gap // 2 if gap else _LONGEST_STRIDE)
    # One look below, in case the flat ones are dead. Then only longer runs can tell.
    return min(trials) - _LONGEST_STRIDE if top - min(trials) < _LONGEST_STRIDE else None
