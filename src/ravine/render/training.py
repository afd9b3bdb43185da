"""Figures of a tuning plan and of a monitored training run. Importing this needs no torch."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from numpy.typing import ArrayLike, NDArray

from ravine.render import style
from ravine.render.palette import METHOD_COLOURS

if TYPE_CHECKING:
    from ravine.torch.monitor import Report
    from ravine.torch.tuning import Plan

_BLUE, _RED, _GREEN, _PINK = (
    METHOD_COLOURS[name] for name in ("nesterov", "heavy-ball", "nesterov-restart", "adagrad")
)
_PLAIN = FuncFormatter(lambda value, _: f"{value:g}")


def plan_figure(plan: "Plan", path: str | Path | None = None) -> Figure:
    subtitle = f"Tuning cost {plan.cost:.2f} runs of {plan.steps:,} steps."
    with style.slide(plan.headline, subtitle) as figure:
        if plan.trials:
            axes = figure.subplot_mosaic("ac;bc", width_ratios=(2, 3))
            _draw_scores(axes["b"], plan)
            _draw_trials(axes["c"], plan)
        else:
            axes = figure.subplot_mosaic("a")
        _draw_ramps(axes["a"], plan)
        return style.save(figure, path)


def _draw_ramps(axes: Axes, plan: "Plan") -> None:
    for ramp in plan.ramps:
        decides = ramp is plan.ramps[-1]
        colour, label = (_BLUE, "slow ramp") if decides else ("#b4bac4", "fast ramp")
        shown = decides or ramp is plan.ramps[0]
        size = max(len(ramp.lrs) // 12, 1)
        axes.plot(ramp.lrs, _drawable(ramp.losses), color=colour, lw=0.8, alpha=0.35)
        lrs, losses = (_block_means(values, size)[1] for values in (ramp.lrs, ramp.losses))
        axes.plot(lrs, losses, color=colour, label=label * shown)
    if plan.lr is not None:
        axes.axvline(plan.lr, color=style.INK, lw=1.2, ls="--", label="chosen")
    axes.set(title="Rising step sizes", xlabel="step size", ylabel="training loss", xscale="log")
    axes.xaxis.set_major_formatter(_PLAIN)
    _frame_losses(axes, [ramp.losses for ramp in plan.ramps], plan.ramps[0].losses[0])
    axes.legend(fontsize=11)


def _colours(plan: "Plan") -> dict[float, str]:
    momenta = dict.fromkeys(trial.momentum for trial in plan.trials)
    return dict(zip(momenta, (_BLUE, _RED, _GREEN, _PINK), strict=False))


def _draw_scores(axes: Axes, plan: "Plan") -> None:
    first = min((step for trial in plan.trials for step in trial.scores), default=0)
    for momentum, colour in _colours(plan).items():
        trials = sorted((t for t in plan.trials if t.momentum == momentum), key=lambda t: t.lr)
        scores = [trial.scores.get(first, math.nan) for trial in trials]
        axes.plot([trial.lr for trial in trials], _drawable(scores), "o-", color=colour, lw=1.3)
        failed = [trial.lr for trial in trials if trial.failure]
        top = axes.get_xaxis_transform()
        axes.plot(failed, [0.96] * len(failed), "x", color=colour, transform=top, mew=2)
    if plan.lr is not None:
        axes.axvline(plan.lr, color=style.INK, lw=1.2, ls="--")
    axes.set(title="First round (× failed)", xlabel="step size", ylabel="score", xscale="log")
    axes.margins(y=0.2)
    lrs = sorted({trial.lr for trial in plan.trials})
    # The step sizes are unevenly spaced, and their labels must not touch.
    ticks, gap = lrs[:1], (lrs[-1] / lrs[0]) ** 0.24
    for lr in lrs[1:]:
        ticks += [lr] * (lr >= gap * ticks[-1])
    axes.set_xticks(ticks)
    axes.xaxis.set(major_formatter=_PLAIN, minor_formatter=NullFormatter())


def _draw_trials(axes: Axes, plan: "Plan") -> None:
    colours, curves = _colours(plan), []
    for trial in plan.trials:
        won = trial is plan.winner
        steps, losses = _block_means(trial.losses, max(plan.steps // 50, 1))
        colour = colours[trial.momentum]
        axes.plot(steps, losses, color=colour, lw=3 if won else 1.1, alpha=1 if won else 0.55)
        axes.plot(steps[-1], losses[-1], "x" if trial.failure else "o", color=colour, ms=5)
        curves.append(losses)
    handles = [Line2D([], [], color=c, label=f"momentum {m:g}") for m, c in colours.items()]
    axes.legend(handles=handles, fontsize=11)
    title = "The race" + " (the winner is bold)" * (plan.lr is not None)
    axes.set(title=title, xlabel="step", ylabel="training loss, smoothed")
    _frame_losses(axes, curves, plan.trials[0].losses[0])


def monitor_figure(
    history: Mapping[str, Sequence[float]], report: "Report", path: str | Path | None = None
) -> Figure:
    first = report.verdicts[0].message if report.verdicts else "Nothing stands out"
    title, _, detail = first.partition(": ")
    detail = textwrap.shorten(detail[:1].upper() + detail[1:], 125, placeholder=" …")
    columns = {name: _drawable(values) for name, values in history.items()}
    with style.slide(title, detail or f"After {report.steps:,} steps.") as figure:
        losses, norms, directions, edge = figure.subplots(2, 2, sharex=True).flat
        lines = (
            (losses, "loss", "", _BLUE),
            (norms, "gradient_norm", "gradient", _RED),
            (norms, "velocity_norm", "velocity", _BLUE),
            (directions, "cosine", "cosine of velocity and downhill", _GREEN),
            (directions, "terminal_share", "share of terminal velocity", _PINK),
        )
        for axes, column, label, colour in lines:
            axes.plot(columns["step"], columns[column], color=colour, lw=1, label=label)
        losses.set_title("Loss")
        norms.set_title("Norms")
        directions.set(title="Direction and speed", xlabel="step")
        directions.axhline(0, color=style.FAINT, lw=1, zorder=0)
        if np.isnan(columns["loss"]).all():
            losses.text(
                0.5,
                0.5,
                "Call monitor.record(loss)",
                ha="center",
                transform=losses.transAxes,
                color=style.MUTED,
            )
        _log_if_wide(losses, columns["loss"])
        _log_if_wide(norms, np.concatenate([columns["gradient_norm"], columns["velocity_norm"]]))
        _draw_edge(edge, columns)
        for axes in (norms, directions):
            # Headroom, so that the legend hides no spike.
            axes.set_ymargin(0.2)
            axes.legend(fontsize=11, loc="upper right", ncols=2, borderaxespad=0)
        for verdict in report.verdicts:
            if verdict.step is not None and verdict.kind != "edge-of-stability":
                for axes in figure.axes:
                    axes.axvline(verdict.step, color=style.INK, lw=1, ls="--")
        return style.save(figure, path)


def _draw_edge(axes: Axes, columns: Mapping[str, NDArray[np.float64]]) -> None:
    axes.set_xlabel("step")
    measured = ~np.isnan(columns["sharpness"])
    if not measured.any():
        axes.plot(columns["step"], columns["lr"], color=style.MUTED)
        axes.set_title("Step size")
        axes.set_ylim(bottom=0)
        return
    steps, sharpness = columns["step"][measured], columns["sharpness"][measured]
    bound = columns["stability_bound"][measured]
    # The markers show a lone measurement, which has no line.
    axes.plot(steps, bound, "_--", color=style.INK, lw=1.2, label="stability bound")
    axes.plot(steps, sharpness, "o-", color=_BLUE, lw=1.3, ms=3, label="sharpness")
    axes.set_title("Sharpness")
    _log_if_wide(axes, np.concatenate([sharpness, bound]))
    axes.legend(fontsize=11)


def _drawable(values: ArrayLike) -> NDArray[np.float64]:
    """What would overflow an axis leaves a gap."""
    numbers = np.asarray(values, dtype=float)
    return np.where(np.abs(numbers) < 1e100, numbers, np.nan)


def _block_means(
    losses: Sequence[float], size: int
) -> tuple[NDArray[np.int_], NDArray[np.float64]]:
    # A remainder joins the last block, since on its own it would be noise.
    starts = size * np.arange(max(len(losses) // size, 1))
    ends = np.append(starts[1:], len(losses))
    return ends, np.add.reduceat(_drawable(losses), starts) / (ends - starts)


def _frame_losses(axes: Axes, curves: Sequence[ArrayLike], start: float) -> None:
    """A run that blows up leaves through the top, so that the others stay readable."""
    values = np.concatenate([_drawable(curve) for curve in curves])
    ceiling = start + 2 * abs(start)
    _log_if_wide(axes, values[values <= ceiling])
    if (values > ceiling).any() and (inside := values[values <= ceiling]).size:
        low = inside.min()
        axes.set_ylim(low / 1.2 if low > 0 else low - 0.05 * (ceiling - low), ceiling or None)


def _log_if_wide(axes: Axes, values: NDArray[np.float64]) -> None:
    known = values[~np.isnan(values)]
    positive = known[known > 0]
    if positive.size and known.min() >= 0 and positive.max() > 10 * positive.min():
        axes.set_yscale("log", nonpositive="mask")
        if positive.max() < 100 * positive.min():
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set(major_formatter=_PLAIN, minor_formatter=NullFormatter())
