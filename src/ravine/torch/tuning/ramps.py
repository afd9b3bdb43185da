"""Finds the step size in a fraction of one run, with two ramps.

A single fast ramp overshoots, since early progress hides harm and harm takes time to show. So the
first ramp only brackets, and trains the model a little. The second starts from the first one's
best weights and climbs slowly through the bracket.
"""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ravine.torch.failure import has_exploded
from ravine.torch.tuning.methods import Method
from ravine.torch.tuning.trainer import Checkpoint, Trainer

# In octaves: around the largest step size that should work, then around the first ramp's best.
_WIDE = (-6.5, 1.0)
_NARROW = (-2.5, 1.5)
_WIDE_SHARE = 0.4
# Batches that differ by less than this share of the loss are quiet.
_QUIET = 0.05
# A smaller rise is the drift of a plateau.
_RISE = 0.02
# An explosion that steps this far below the bound do not cure is not theirs.
_LOWEST = 1e-3
FEWEST_STEPS = 4
# Steps that it takes to see how much batches differ.
_SETTLING_STEPS = 8


class Ramp(NamedTuple):
    method: str
    lrs: Sequence[float]
    losses: Sequence[float]
    best_lr: float
    """Where the loss, averaged over an octave, was lowest."""
    turned: bool
    """The loss rose again or blew up. Otherwise larger steps may be better still."""
    quiet: bool
    """Batches hardly differ."""


def run_ramps(
    trainer: Trainer, method: Method, momentum: float, bound: float, steps: int, start_loss: float
) -> tuple[list[Ramp], Checkpoint]:
    """The ramps, of which the last decides, and the weights at its lowest loss."""
    end, checkpoint, ramps = trainer.spent + steps, trainer.start, []
    centre, share, direction = bound, _WIDE_SHARE, 0
    while True:
        length = max(round(share * (end - trainer.spent)), FEWEST_STEPS)
        lrs = _rising(centre, _WIDE, length)
        ramp, checkpoint = _climb(trainer, checkpoint, method, momentum, lrs, start_loss)
        ramps.append(ramp)
        early = [x for lr, x in zip(lrs, ramp.losses, strict=False) if lr <= 8 * lrs[0]]
        too_high = any(
            has_exploded(loss, max(early[0], start_loss), trainer.loss_scale) for loss in early
        )
        too_high &= centre > bound * _LOWEST
        wanted = -1 if too_high and ramp.best_lr < 2 * lrs[0] else 0 if ramp.turned else 1
        if wanted in (0, -direction) or end - trainer.spent < 3 * FEWEST_STEPS:
            break
        # The bound misled. The next ramp overlaps this one by two octaves.
        centre *= 2 ** (wanted * (_WIDE[1] - _WIDE[0] - 2))
        share, direction = _WIDE_SHARE / 2, wanted
    if (length := end - trainer.spent) >= FEWEST_STEPS:
        lrs = _rising(ramp.best_lr, _NARROW, length)
        ramp, checkpoint = _climb(trainer, checkpoint, method, momentum, lrs, start_loss)
        ramps.append(ramp)
    return ramps, checkpoint


def try_out(
    trainer: Trainer, method: Method, momentum: float, lr: float, steps: int
) -> tuple[list[Ramp], Checkpoint]:
    """Too few steps to compare step sizes can still show whether one of them learns."""
    trainer.resume(trainer.start, method, momentum)
    lrs = _rising(lr, (-1, 0), steps)
    losses = [trainer.step(lrs[0])]
    losses += itertools.takewhile(math.isfinite, map(trainer.step, lrs[1:]))
    return [Ramp(method.name, lrs[: len(losses)], losses, lr, False, False)], trainer.park()


def has_progressed(ramps: Sequence[Ramp], guess: float) -> bool:
    """Whether the last ramp began clearly lower than the first, and than a constant guess."""
    before, after = (r.losses[: max(len(r.losses) // 3, 2)] for r in (ramps[0], ramps[-1]))
    if min(len(before), len(after)) < 2 or not math.isfinite(sum(before) + sum(after)):
        return False
    error = math.sqrt(sum(statistics.variance(part) / len(part) for part in (before, after)))
    return statistics.fmean(after) < min(statistics.fmean(before), guess) - 2 * error


def _rising(centre: float, octaves: tuple[float, float], steps: int) -> list[float]:
    low, high = octaves
    return [centre * 2 ** (low + (high - low) * step / (steps - 1)) for step in range(steps)]


def _climb(
    trainer: Trainer,
    start: Checkpoint,
    method: Method,
    momentum: float,
    lrs: list[float],
    start_loss: float,
) -> tuple[Ramp, Checkpoint]:
    half = max(round(len(lrs) / math.log2(lrs[-1] / lrs[0]) / 2), 1)
    settled = max(half, _SETTLING_STEPS)
    trainer.resume(start, method, momentum)
    losses: list[float] = []
    # Weights are parked every half octave, and judged by the half octaves before and after.
    best = pending = start
    levels: list[float] = []
    blew_up = False
    for lr in lrs:
        losses.append(trainer.step(lr))
        if blew_up := not math.isfinite(losses[-1]):
            break
        if len(losses) % half == 0:
            levels.append(statistics.fmean(losses[-2 * half :]))
            if levels[-1] <= min(levels):
                best = pending
            worst, usual = max(losses[:settled]), max(levels[0], start_loss)
            blew_up = levels[-1] > worst + abs(worst) or has_exploded(
                levels[-1], usual, trainer.loss_scale
            )
            if blew_up:
                break
            pending = trainer.park()

    lowest = levels.index(min(levels)) if levels else 0
    calm = losses[: (lowest + 1) * half if blew_up else max((lowest + 1) * half, settled)]
    noise = _jitter(calm) / math.sqrt(2 * half)
    turned = blew_up or levels[-1] > min(levels) + max(3 * noise, _RISE * trainer.size(min(levels)))
    level = min(levels, default=start_loss)
    quiet = _jitter(calm) < _QUIET * min(abs(level), start_loss - level)
    best_lr = _soft_minimum(lrs[::half], levels, noise) if levels else lrs[0]
    return Ramp(method.name, lrs[: len(losses)], losses, best_lr, turned, quiet), best


def _jitter(losses: list[float]) -> float:
    """The batches' noise, from neighbours' differences, which a trend hardly moves."""
    differences = [abs(b - a) for a, b in itertools.pairwise(losses) if math.isfinite(b)]
    return statistics.median(differences) if differences else 0.0


def _soft_minimum(lrs: list[float], levels: list[float], noise: float) -> float:
    """Levels that the noise cannot tell from the lowest share in the answer."""
    lowest = min(levels)
    weights = [math.exp((lowest - x) / noise) if noise else float(x == lowest) for x in levels]
    return 2 ** statistics.fmean([math.log2(lr) for lr in lrs[: len(levels)]], weights)
