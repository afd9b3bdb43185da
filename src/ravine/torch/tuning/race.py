"""Spends the budget on trials: many to a quarter of the run, a few to half, the best to the end."""

import heapq
import math
from collections.abc import Callable, Iterator

from ravine.torch.tuning.ladder import Ladder, merit
from ravine.torch.tuning.methods import ADAMW, USUAL_ADAMW_LR, Method
from ravine.torch.tuning.runner import Runner
from ravine.torch.tuning.trial import Standing, Trial

# In rungs: after a late failure, a quarter of the step size.
_RETREAT = 4
# A trial that is behind by this share of the loss at half seldom catches up.
_BEHIND = 0.03


class Race:
    def __init__(self, runner: Runner, ladders: list[Ladder], limit: int) -> None:
        self._runner, self._limit = runner, limit
        self._ladders = {ladder.method.name: ladder for ladder in ladders}
        self._end = runner.schedule.steps
        self._quarter, self._half = math.ceil(self._end / 4), math.ceil(self._end / 2)
        runs = (limit - runner.trainer.spent) / self._end
        self._finalists = 3 if runs > 7 else 2 if runs > 3.2 else 1
        self._places = self._finalists + (runs > 2.4)
        self._ample = runs > 5
        self._opening = True
        self.baseline: Trial | None = None
        """AdamW at its usual step size, if the race included it."""

    def run(self, first_lr: Callable[[Method, int], float | None], tune_momentum: bool) -> None:
        """`first_lr` takes a method and the steps it may spend, and gives None for too few."""
        for trial in self._entrants(first_lr, tune_momentum):
            if self._spare(self._runner.cost(0, self._quarter) + self._reserve()) < 0:
                break
            self._advance(trial, self._quarter)
        self._finish_one()
        if self._ample and self.baseline and self._can_finish(self.baseline):
            self._advance(self.baseline, self._end)
        self._challenge_the_winner()
        self._spend_the_rest()

    def ranking(self) -> list[Trial]:
        """The survivors of all methods, best first, each method's in its own order."""
        rankings = [ladder.ranking() for ladder in self._ladders.values()]
        return list(heapq.merge(*rankings, key=lambda t: (t.standing, -t.steps, merit(t))))

    def winner(self) -> Trial | None:
        """It has run to the end, and has learned more than a constant guess."""
        finished = (trial for trial in self.ranking() if trial.steps == self._end)
        return next((trial for trial in finished if trial.standing is Standing.LEARNING), None)

    def _entrants(
        self, first_lr: Callable[[Method, int], float | None], tune_momentum: bool
    ) -> Iterator[Trial]:
        """Every method gets a hearing. Then the rest goes to whichever leads."""
        queues: dict[Ladder, Iterator[Trial]] = {}
        favourite = next(iter(self._ladders.values()))
        for ladder in self._ladders.values():
            if ladder.method == ADAMW and ladder is not favourite and favourite.is_learning():
                # Muon's step size is on AdamW's scale, and AdamW bears less.
                lr: float | None = favourite.leader().lr / 2
            else:
                needed = self._runner.cost(0, self._quarter) + self._reserve()
                lr = first_lr(ladder.method, self._spare(needed))
            if lr is not None:
                queues[ladder] = ladder.entrants(lr, self._end, tune_momentum, self._places)
                yield from self._hearing(ladder, queues[ladder], ladder is favourite)
        self._opening = False
        while queues:
            ladder = min(queues, key=lambda ladder: merit(ladder.leader()))
            if trial := next(queues[ladder], None):
                yield trial
            else:
                del queues[ladder]

    def _hearing(self, ladder: Ladder, queue: Iterator[Trial], favourite: bool) -> Iterator[Trial]:
        rivals = len(self._ladders) > 1
        for count, trial in enumerate(queue, 1):
            yield trial
            if rivals and not self.baseline and (adamw := self._ladders.get(ADAMW.name)):
                usual = adamw.trial(ADAMW.rung_of(USUAL_ADAMW_LR))
                yield from [usual] * (not usual.steps)
                self.baseline = usual
            if count >= (3 if favourite and rivals else 1 if ladder.ranking() else 2):
                return

    def _reserve(self) -> int:
        """What the later rounds need. Finding a step size that works comes before full ones."""
        places = self._places
        if self._opening or not (learning := self._learning()):
            places = 1
        elif (ladder := self._ladders[learning[0].method]).leader_is_at_edge():
            # SGD often fails late, and needs another trial to fall back on.
            places = min(places, 1 if ladder.method.adaptive else 2)
        cost = self._runner.cost
        to_half, to_end = cost(self._quarter, self._half), cost(self._half, self._end)
        baseline = cost(self._quarter, self._end) if self._ample and self.baseline else 0
        return places * to_half + min(places, self._finalists) * to_end + baseline

    def _learning(self) -> list[Trial]:
        return [trial for trial in self.ranking() if trial.standing is Standing.LEARNING]

    def _finish_one(self) -> None:
        """Before anything else, so that a late failure leaves enough for a safer run."""
        while not self.winner():
            choices = [trial for trial in self.ranking() if trial.steps < self._end]
            late = [t for t in self._runner.trials if t.failure and t.steps > self._quarter]
            if late or not choices:
                fallen = min(late or self._runner.trials, key=lambda t: t.rung, default=None)
                if fallen is None:
                    return
                safer = self._ladders[fallen.method].trial(fallen.rung - _RETREAT, fallen.momentum)
                safe = [t for t in choices if t.method != fallen.method or t.rung <= safer.rung + 1]
                learning = [trial for trial in safe if trial.standing is Standing.LEARNING]
                choices = [*learning, *[safer] * (not safer.steps), *safe, *choices[::-1]]
            if not (trial := next(filter(self._can_finish, choices), None)):
                return
            if trial in self._runner.parked and self._spare(self._cost_to_end(trial, True)) >= 0:
                self._advance(trial, self._half)
            if not trial.failure:
                self._advance(trial, self._end)

    def _challenge_the_winner(self) -> None:
        winner = self.winner()
        if winner and winner.score > min(winner.scores.values()):
            # It got worse on its way, as when it overfits. Early scores then favour the wrong end.
            gentler = self._ladders[winner.method].trial(winner.rung - 2, winner.momentum)
            if self._can_finish(gentler):
                self._advance(gentler, self._end)
        rivals = [trial for trial in self._learning() if trial.steps < self._half]
        for trial in rivals[: self._places - 1]:
            if self._spare(self._cost_to_end(trial, True)) >= 0:
                self._advance(trial, self._half)
                # The best rival is out of the running, so the baseline has more to tell.
                baseline = self.baseline
                if winner and baseline and _trails(trial, winner) and self._can_finish(baseline):
                    self._advance(baseline, self._end)
        rivals = [trial for trial in self._learning() if trial.steps < self._end]
        for trial in rivals[: self._finalists - 1]:
            if self._can_finish(trial):
                self._advance(trial, self._end)

    def _spend_the_rest(self) -> None:
        """On the baseline, so that the gain is a whole run's, and on the winner's neighbours."""
        while winner := self.winner():
            ladder = self._ladders[winner.method]
            beside = [ladder.trial(winner.rung + side, winner.momentum) for side in (1, -1)]
            choices = filter(None, [self.baseline, *beside])
            if not (trial := next(filter(self._can_finish, choices), None)):
                return
            self._advance(trial, self._end)

    def _can_finish(self, trial: Trial) -> bool:
        unfinished = not trial.failure and trial.steps < self._end
        return unfinished and self._spare(self._cost_to_end(trial, False)) >= 0

    def _cost_to_end(self, trial: Trial, scored_at_half: bool) -> int:
        start, cost = self._runner.resumes_at(trial), self._runner.cost
        if scored_at_half and start < self._half:
            return cost(start, self._half) + cost(self._half, self._end)
        return cost(start, self._end)

    def _spare(self, cost: int) -> int:
        return self._limit - self._runner.trainer.spent - cost

    def _advance(self, trial: Trial, end: int) -> None:
        if self._runner.resumes_at(trial) >= end:
            return
        ladder = self._ladders[trial.method]
        ladder.trials += [trial] * (trial not in ladder.trials)
        self._runner.advance(trial, end)
        hopeful = [*self.ranking()[: self._places + 2], self.winner(), self.baseline]
        finished = [t for t in self.ranking() if t.steps == self._end]
        self._runner.keep_only([*filter(None, hopeful), *finished])


def _trails(trial: Trial, winner: Trial) -> bool:
    ahead = winner.scores.get(trial.steps, math.inf)
    return trial.score > ahead + _BEHIND * abs(ahead)
