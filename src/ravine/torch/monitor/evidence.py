"""All that the monitor has seen, in plain numbers, and the verdicts that follow from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from ravine.torch.monitor import losses, motion
from ravine.torch.monitor.history import Row, Thinned
from ravine.torch.monitor.losses import LossWatch, ValidationWatch
from ravine.torch.monitor.motion import AlignmentWatch, EdgeWatch, MomentumWatch, StillnessWatch
from ravine.torch.monitor.schedule import ScheduleWatch
from ravine.torch.monitor.signals import Reading
from ravine.torch.monitor.verdicts import Report, Verdict

COLUMNS = (
    "step",
    "lr",
    "loss",
    "gradient_norm",
    "velocity_norm",
    "cosine",
    "terminal_share",
    "sharpness",
    "stability_bound",
    "validation_loss",
)


@dataclass
class Evidence:
    """Its fields are a stored format: see `stored.py`."""

    rows: Thinned
    sharpness_rows: Thinned
    validation_rows: Thinned
    steps: int = 0
    loss_step: int = 0
    """The latest step that has its loss."""
    maximizes: bool = False
    bad_gradient: Verdict | None = None
    leftovers_at: list[int] = field(default_factory=list)
    """The first two steps whose gradient was added to the one before."""
    said: dict[str, int] = field(default_factory=dict)
    """Each kind of verdict that has held, and the step at which it first did."""
    loss: LossWatch = field(default_factory=LossWatch)
    validation: ValidationWatch = field(default_factory=ValidationWatch)
    schedule: ScheduleWatch = field(default_factory=ScheduleWatch)
    stillness: StillnessWatch = field(default_factory=StillnessWatch)
    alignment: AlignmentWatch = field(default_factory=AlignmentWatch)
    momentum: MomentumWatch = field(default_factory=MomentumWatch)
    edge: EdgeWatch = field(default_factory=EdgeWatch)

    @classmethod
    def empty(cls, max_rows: int) -> Self:
        extra = max(max_rows // 8, 2)
        return cls(Thinned(max_rows - 2 * extra), Thinned(extra), Thinned(extra))

    def add_step(
        self, reading: Reading, broken: Sequence[str], has_leftovers: bool, maximizes: bool
    ) -> Row:
        """This and the other `add` methods return what they put into the history."""
        step = self.steps = self.steps + 1
        self.maximizes = maximizes
        row = {
            "step": float(step),
            "lr": reading.lr,
            "gradient_norm": reading.gradient_norm,
            "velocity_norm": reading.velocity_norm,
            "cosine": reading.cosine,
            "terminal_share": reading.terminal_share,
        }
        self.rows.append(row)
        if broken and not self.bad_gradient:
            others = f" and {len(broken) - 1} more" * (len(broken) > 1)
            where = f"at step {step} in parameter {broken[0]}{others}"
            message = f"The first non-finite gradient was {where}."
            self.bad_gradient = Verdict("non-finite", message, step, broken[0])
        if has_leftovers and len(self.leftovers_at) < 2:
            self.leftovers_at.append(step)
        # Warm-up and decay are small on purpose.
        lr, peak = reading.lr, self.schedule.peak
        if not (lr > peak or 2 * lr < peak or 2 * lr < reading.full_lr):
            self.alignment.add(reading)
        self.schedule.add(step, lr, reading.full_lr)
        self.stillness.add(reading)
        self.momentum.add(reading)
        return row

    def add_loss(self, loss: float) -> Row:
        """Of the latest step, unless that has one."""
        if self.loss_step == self.steps:
            return {}
        self.loss_step = self.steps
        self.rows.amend({"loss": loss})
        self.loss.add(self.steps, loss)
        return {"loss": loss}

    def add_validation(self, loss: float) -> Row:
        self.validation_rows.append(row := {"step": float(self.steps), "validation_loss": loss})
        self.validation.add(self.steps, loss, self.loss.level)
        return row

    def add_sharpness(self, value: float, bound: float, is_one_bound: bool) -> Row:
        row = {"step": float(self.steps), "sharpness": value, "stability_bound": bound}
        self.sharpness_rows.append(row)
        if is_one_bound and not math.isnan(bound):
            self.edge.add(self.steps, value / bound if bound > 0 else math.inf)
        return row

    def columns(self) -> dict[str, list[float]]:
        by_step: dict[int, Row] = {}
        for row in (*self.rows, *self.sharpness_rows, *self.validation_rows):
            by_step.setdefault(int(row["step"]), {}).update(row)
        rows = [by_step[step] | {"step": step} for step in sorted(by_step)]
        return {column: [row.get(column, math.nan) for row in rows] for column in COLUMNS}

    def verdicts(self, planned: int | None) -> list[Verdict]:
        """The step size is blamed only where nothing else explains what is seen."""
        steps, should_fall = self.steps, not self.maximizes
        failure = self.bad_gradient or self.loss.non_finite() or self.validation.non_finite()
        if should_fall and not failure:
            failure = self.loss.failure(steps)
        cause = self._leftovers() or self.momentum.verdict(planned or steps, bool(failure))
        if failure and failure.kind != "non-finite" and not cause:
            advice = "Restart from before then with" if failure.step else "Try"
            failure = failure._replace(message=f"{failure.message} {advice} a smaller step size.")
        stillness = self.stillness.verdict(steps, self.loss.is_gone)
        pace = self.schedule.verdict(steps, planned) or stillness
        found = [verdict for verdict in (failure, cause, pace, self.edge.verdict()) if verdict]
        # What a blow-up leaves alive may creep along, and a larger step is no cure for that.
        has_room = self.edge.has_room and not {"diverged", "collapsed"} & set(self.said)
        has_room = has_room and not self.loss.fell_at_once
        if not found and has_room and (too_small := self.alignment.verdict(self.loss.progress)):
            found.append(too_small)
        if should_fall and not found and (stagnation := self.loss.stagnation()):
            found.append(stagnation)
        if should_fall and not failure and (rise := self.validation.verdict(self.loss.level)):
            found.append(rise)
        return found

    def news(self, planned: int | None) -> list[Verdict]:
        """The verdicts of a kind that holds for the first time."""
        found = [verdict for verdict in self.verdicts(planned) if verdict.kind not in self.said]
        self.said |= {verdict.kind: self.steps for verdict in found}
        return found

    def report(self, planned: int | None, is_sgd: bool, left_out: Sequence[str]) -> Report:
        found = self.verdicts(planned)
        unknown = [*left_out, *self._unknown(is_sgd, has_verdict=bool(found))]
        if doubt := self.schedule.doubt(self.steps, planned):
            unknown.insert(0, doubt)
        kinds = {verdict.kind for verdict in found}
        earlier = {kind: step for kind, step in self.said.items() if kind not in kinds}
        return Report(self.steps, tuple(found), tuple(unknown), self._summary(), earlier)

    def _leftovers(self) -> Verdict | None:
        if len(self.leftovers_at) < 2:
            return None
        step = self.leftovers_at[0]
        return Verdict(
            "no-zero-grad",
            f"The gradients are not being cleared: at step {step} they were added to those of the "
            "step before. Call optimizer.zero_grad() after every step.",
            step,
        )

    def _unknown(self, is_sgd: bool, has_verdict: bool) -> list[str]:
        unknown, trend = [], "whether the loss is falling"
        if self.maximizes:
            unknown.append("the course of the loss, since the optimizer maximises")
        elif not self.loss_step:
            unknown.append(f"{trend}, without losses from monitor.record(loss)")
        elif self.loss.count < losses.FEWEST_LOSSES and not has_verdict:
            unknown.append(f"{trend}, without {losses.FEWEST_LOSSES} losses")
        if has_verdict:
            return unknown
        if self.validation.count < losses.FEWEST_HELD_OUT:
            needed = f"{losses.FEWEST_HELD_OUT} held-out losses"
            unknown.append(f"overfitting, without {needed} from monitor.record_validation(loss)")
        if is_sgd and not self.sharpness_rows.count:
            unknown.append("the edge of stability, without monitor.measure_sharpness(...)")
        elif is_sgd and not self.edge.ratios:
            unknown.append("the edge of stability, since the groups' settings differ")
        if self.alignment.count < motion.FEWEST_STEPS:
            unknown.append(
                f"a step size too small, without {motion.FEWEST_STEPS} steps at the full step size"
            )
        return unknown

    def _summary(self) -> str:
        if not self.steps:
            return "No step has been seen. Check that this is the optimizer that steps."
        if not self.loss.count:
            return "No verdict: without losses, most faults cannot be seen."
        start, now = self.loss.untrained, self.loss.level
        if now > start:
            return f"No verdict yet: the loss has risen from about {start:.3g} to {now:.3g}."
        return (
            f"No verdict: the loss went from about {start:.3g} to {now:.3g}. "
            "Another step size may do better, and this one may yet diverge."
        )
