"""Shows long work on standard error: a line for each result and, on a terminal, a bar."""

import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from ravine.torch.tuning import wording
from ravine.torch.tuning.trial import Trial

_SECONDS_BETWEEN_LINES = 5


class ProgressDisplay(Progress):
    def __init__(self, total: int, shown: bool, title: str = "Tuning") -> None:
        console = Console(stderr=True, quiet=not shown, highlight=False, soft_wrap=True)
        super().__init__(
            title,
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=console,
            transient=True,
            # No thread of its own, since DataLoader workers are forked meanwhile.
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not (shown and (console.is_terminal or console.is_jupyter)),
        )
        self._task = self.add_task("", total=total)
        self._title, self._next_refresh = title, 0.0
        self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    def show_spent(self, steps: int) -> None:
        if time.monotonic() > self._next_refresh:
            self.update(self._task, completed=steps, refresh=True)
            self._next_refresh = time.monotonic() + 0.1

    def show_share(self, done: int, whole: int) -> None:
        """For work with no results to list. With no bar, it prints a line now and then."""
        self.update(self._task, total=whole)
        self.show_spent(done)
        if self.disable and time.monotonic() > self._next_line:
            self.console.print(f"{self._title}: {done / max(1, whole):.0%}")
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    def show_trial(self, trial: Trial) -> None:
        settings = wording.settings(trial.method, trial.lr, trial.momentum)
        self.console.print(f"{settings}: {wording.outcome(trial)}")
