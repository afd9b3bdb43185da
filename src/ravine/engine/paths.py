"""Paths that were trained elsewhere, and are known only by their checkpoints."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ravine.display import Reported
from ravine.engine.loop.rows import Steps, as_floats
from ravine.engine.run import Run
from ravine.objectives.objective import Floats, Objective


@dataclass(frozen=True, eq=False, repr=False)
class SavedPath:
    """Its attributes mean what a `Run`'s do. Every checkpoint is scored, and some are kept."""

    objective: Objective
    label: str
    scored_steps: Steps
    losses: Floats
    metrics: dict[str, Floats]
    kept_steps: Steps
    positions: Floats
    buffers: Floats

    has_constant_settings = True

    @classmethod
    def scoring(
        cls, objective: Objective, label: str, points: Iterable[tuple[int, Floats]]
    ) -> "SavedPath":
        """From each step and its point. It keeps the last, and others evenly spread, as many as
        the loss has snapshots."""
        scores: dict[int, dict[str, Floats]] = {}
        kept: list[tuple[int, Floats]] = []
        stride = 1
        for index, (step, point) in enumerate(points):
            scores[step] = objective.metrics(point[:, None])
            if (index - 1) % stride:
                kept.pop()  # It was kept only as the latest.
            kept.append((step, point))
            if len(kept) > (objective.snapshot_count or math.inf):
                kept, stride = [*kept[:-1:2], kept[-1]], 2 * stride
        if not kept:
            raise ValueError(f"The path {label!r:.60} has no checkpoints.")
        if not np.isfinite(kept[0][1]).all():
            raise ValueError(f"The first checkpoint of {label!r:.60} has NaN or infinite weights.")
        curves = {
            name: np.concatenate([score[name] for score in scores.values()])
            for name in ("losses", *objective.metric_names)
        }
        kept_steps, rows = map(np.array, zip(*kept, strict=True))
        positions, buffers = np.hsplit(rows, [np.asarray(objective.preset.start).size])
        losses = curves.pop("losses")
        return cls(
            objective, label, np.array([*scores]), losses, curves, kept_steps, positions, buffers
        )

    @property
    def method(self) -> str:
        """A path that is named after a built-in method gets its colour."""
        return self.label.lower()

    @property
    def steps(self) -> int:
        return int(self.scored_steps[-1])

    @property
    def held_out_losses(self) -> Floats:
        if "held_out_losses" not in self.metrics:
            raise AttributeError("This loss has no held_out_losses. Give it validation batches.")
        return self.metrics["held_out_losses"]

    def curvature_limit(self, step: int) -> float:
        """A checkpoint does not tell what trained it."""
        return math.nan

    def __repr__(self) -> str:
        return f"<Path {self.label!r} on {self.objective.reading}: loss {self.losses[-1]:.4g}>"


Path = Run | SavedPath


def point_at(path: Path, step: int) -> Floats:
    """Its position at a step that it has kept, and after that its buffers."""
    row = np.searchsorted(path.kept_steps, step)
    return as_floats(np.append(path.positions[row], path.buffers[row]))


class Paths(Reported, Mapping[str, SavedPath]):
    """Saved paths by name. Printing it gives a table of their losses."""

    def __init__(self, paths: Sequence[SavedPath], counts_steps: bool) -> None:
        self._paths = {path.label: path for path in paths}
        self.objective = paths[0].objective
        self.step_name = "step" if counts_steps else "checkpoint"
        """What a path's steps count."""

    def __getitem__(self, label: str) -> SavedPath:
        return self._paths[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)
