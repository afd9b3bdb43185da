"""Split a grid into batches of cells, and share those among threads."""

from concurrent.futures import CancelledError, ThreadPoolExecutor
from threading import Event, Lock

import numba
import numpy as np
from numpy.typing import NDArray

from ravine.engine.outcome import judge
from ravine.engine.problem import Problem, Progress
from ravine.engine.sweep.blocks import LANES
from ravine.engine.sweep.cells import Cells
from ravine.objectives.objective import Floats
from ravine.rules import Rule

# Judging a batch may take a Hessian for each of its cells.
_HESSIAN_ENTRIES = 2**15


def run_grid(
    problem: Problem, rule: Rule, lrs: Floats, momenta: Floats, progress: Progress | None
) -> tuple[Floats, Floats, Floats, NDArray[np.int8]]:
    """Each cell's last loss, steps to the target, steps to settle, and verdict."""
    cells, count = Cells(problem, rule), len(lrs) * len(momenta)
    cell_lrs, cell_momenta = np.tile(lrs, len(momenta)), np.repeat(momenta, len(lrs))
    losses, reached, settled = results = np.empty((3, count))
    verdicts = np.empty(count, dtype=np.int8)

    threads = numba.config.NUMBA_NUM_THREADS if cells.kernel else 1
    share = count // (2 * threads) if cells.kernel else count
    size = max(1, min(share, _HESSIAN_ENTRIES // problem.dimension**2) // LANES) * LANES
    batches = [slice(first, min(first + size, count)) for first in range(0, count, size)]
    abandoned, reporting, total_done = Event(), Lock(), 0

    def work(batch: slice) -> None:
        steps_done = 0

        def report(steps: int) -> None:
            nonlocal steps_done, total_done
            if abandoned.is_set():
                raise CancelledError
            with reporting:
                total_done += (batch.stop - batch.start) * (steps - steps_done)
                steps_done = steps
                if progress:
                    progress(total_done, count * problem.steps)

        end, reached[batch], settled[batch] = cells.run(
            cell_lrs[batch], cell_momenta[batch], report
        )
        losses[batch], verdicts[batch] = end.loss, judge(problem, rule, end)
        report(problem.steps)

    with ThreadPoolExecutor(threads) as pool:
        try:
            # A user's own functions stay on the user's thread.
            list((pool.map if cells.kernel else map)(work, batches))
        finally:
            abandoned.set()  # After Ctrl-C, the batches under way stop too.
    shape = len(momenta), len(lrs)
    losses, reached, settled = results.reshape(-1, *shape)
    return losses, reached, settled, verdicts.reshape(shape)
