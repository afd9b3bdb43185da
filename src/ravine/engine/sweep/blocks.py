"""Take blocks of cells through time, and keep their books.

A block has a column for each of LANES cells, and the rows named below. The kernel runs a round of
steps with no checks at all, which is what makes it fast. This driver looks at the result, and
replays the round step by step if a cell failed in it.
"""

import math
from collections.abc import Callable

import numba

from ravine.objectives.objective import Floats

LANES = 32
ROUND = 48
LR, MOMENTUM, REACHED, SETTLED, STOPPED, NEAREST, STRIDE, HITS, TOTAL, X = range(10)
"""HITS gains a binary digit with each step of a round: 1 if the loss was at the target. TOTAL sums
the losses, and so is not finite if one was not. From X on come x, v and the rule's state."""

# No reference counts, and no wrapper for calls from Python: both only cost time here.
_helper = numba.njit(
    error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True
)


@_helper
def _copy(source: Floats, target: Floats, size: int) -> None:
    for j in range(size):
        target[j] = source[j]


@_helper
def _inspect(w: Floats, earlier: Floats, size: int, dimension: int) -> tuple[bool, bool]:
    """Whether a running cell failed, and whether one changed. TOTAL takes in the position."""
    failed = changed = False
    for i in range(LANES):
        if not w[STOPPED * LANES + i]:
            for row in range(X, X + dimension):
                w[TOTAL * LANES + i] += w[row * LANES + i]
            failed |= not math.isfinite(w[TOTAL * LANES + i])
            j = X * LANES + i
            while j < size and not changed:
                changed, j = w[j] != earlier[j], j + LANES
    return failed, changed


@_helper
def _tally(w: Floats, earlier: Floats, size: int, span: int, end: int, skipped: int) -> int:
    """Book the `span` steps before `end`, which repeat for `skipped` more. Counts failed cells."""
    stopped = 0
    for i in range(LANES):
        if not w[STOPPED * LANES + i]:
            hits = int(w[HITS * LANES + i])
            if hits and w[REACHED * LANES + i] == math.inf:
                w[REACHED * LANES + i] = end - math.frexp(hits)[1]
            misses, last_miss = (1 << span) - 1 - hits, end
            while misses and not misses & 1:
                misses, last_miss = misses >> 1, last_miss - 1
            if misses:
                w[SETTLED * LANES + i] = last_miss + skipped
            if math.isfinite(w[TOTAL * LANES + i]):
                continue
        # A failed cell keeps its last state, so that the cause can be found.
        stopped += 1
        w[STOPPED * LANES + i] = 1.0
        for j in range(X * LANES + i, size, LANES):
            w[j] = earlier[j]
    return stopped


# nogil with ordinary threads, as Numba's own pool may abort when two callers enter it.
# The disk cache cannot go stale: no rule or formula is compiled into this file's code.
@numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
def advance_blocks(
    kernel: Callable[..., None],
    blocks: Floats,
    scratch: Floats,
    noise: Floats,
    settings: Floats,
    first_step: int,
    watch: bool,
) -> None:
    """One step for each row of `noise`. `settings` holds the target, then the parameters."""
    steps, dimension = noise.shape
    size = blocks.shape[1]
    w, earlier = scratch[0], scratch[1]
    for block in range(len(blocks)):
        _copy(blocks[block], w, size)
        step = careful_until = 0
        while step < steps:
            span = 1 if step < careful_until else min(ROUND, steps - step)
            for j in range(HITS * LANES, X * LANES):
                w[j] = 0.0
            _copy(w, earlier, size)
            kernel(w.ctypes, noise.ctypes, settings.ctypes, step, step + span, watch)
            failed, changed = _inspect(w, earlier, size, dimension)
            if failed and span > 1:
                _copy(earlier, w, size)
                careful_until = step + span
                continue
            step += span
            # A block that repeats after a round will for ever, so whole rounds can be skipped.
            skipped = 0 if changed or span < ROUND else (steps - step) // ROUND * ROUND
            stopped = _tally(w, earlier, size, span, first_step + step, skipped)
            step = steps if stopped == LANES else step + skipped
        _copy(w, blocks[block], size)
