"""A fit's loss curves, beside the progress of its rarest weights."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ravine.display import PlotOptions
from ravine.engine.fit import Fit, FitRun, RareFeature, RareStudy
from ravine.engine.fit.rare import LABELS
from ravine.engine.loop.rows import Steps
from ravine.engine.outcome import Outcome
from ravine.render.figures import legend, style
from ravine.render.figures.plot import Plot
from ravine.render.palette import METHOD_COLOURS, coloured
from ravine.render.wording.fit import loss_text, title
from ravine.wording import counted, number, typeset_number

_MOST_WEIGHTS = 12


def plot_fit(fit: Fit, options: PlotOptions) -> Figure:
    features = fit.rare.features if fit.rare else ()
    default = ["loss", "rare"] if features else ["loss"]
    calls_differ = not all(run.takes_one_gradient_a_step for run in fit.runs.values())
    offered = [*default, *(rare.name for rare in features)]
    plot = Plot(options, offered, default, calls_differ=calls_differ)
    shown = _chosen_features(features, plot.panel_names)
    with_losses = "loss" in plot.panel_names
    axes_needed = len(shown) + (1 if with_losses else 0)

    with plot.drawing(title(fit.data), _subtitle(fit), axes_needed) as figure:
        if plot.user_axes:
            _draw_in_user_axes(plot, fit, shown)
        elif not fit.rare or not shown:
            _draw_losses(figure.subplots(), fit, plot.is_by_calls)
        elif with_losses:
            halves = figure.add_gridspec(1, 2, width_ratios=(2, 3), wspace=0.04)
            _draw_losses(figure.add_subfigure(halves[0]).subplots(), fit, plot.is_by_calls)
            _draw_rare_weights(figure.add_subfigure(halves[1]), fit.rare, shown)
        else:
            _draw_rare_weights(figure.add_subfigure(figure.add_gridspec()[0]), fit.rare, shown)
        return plot.save()


def _chosen_features(features: Sequence[RareFeature], panel_names: list[str]) -> list[RareFeature]:
    chosen: list[RareFeature] = []
    for name in panel_names:
        if name == "rare":
            chosen += features
        elif name != "loss":
            chosen += [rare for rare in features if rare.name == name]
    return chosen[:_MOST_WEIGHTS]


def _subtitle(fit: Fit) -> str:
    parts = [
        counted(fit.rows, "row"),
        f"condition number {typeset_number(fit.condition_number)}",
        f"{fit.objective.measure} {loss_text(fit.loss)}",
    ]
    if not fit.converged:
        parts.append("not converged")
    return ", ".join(parts)


def _draw_in_user_axes(plot: Plot, fit: Fit, shown: Sequence[RareFeature]) -> None:
    free_axes = list(plot.user_axes)
    if plot.panel_names[-1] == "loss":  # "rare" before it may take any number of axes.
        _draw_losses(free_axes.pop(), fit, plot.is_by_calls)
    elif "loss" in plot.panel_names:
        _draw_losses(free_axes.pop(plot.panel_names.index("loss")), fit, plot.is_by_calls)
    if fit.rare and shown:
        for axes, rare in zip(free_axes, shown, strict=True):
            _draw_weight(axes, fit.rare, rare, title_length=38)
            axes.set(xlabel="steps", ylabel="share of the best weight")
        free_axes[0].legend(fontsize="small")


def _draw_rare_weights(figure: SubFigure, study: RareStudy, shown: Sequence[RareFeature]) -> None:
    if len(shown) <= 2:
        columns = 1
    elif len(shown) <= 6:
        columns = 2
    else:
        columns = 3
    rows = math.ceil(len(shown) / columns)
    for place, rare in enumerate(shown, 1):
        axes = figure.add_subplot(rows, columns, place)
        _draw_weight(axes, study, rare, title_length=66 // columns - 2)
        is_lowest_in_column = place > len(shown) - columns
        axes.tick_params(labelbottom=is_lowest_in_column)

    heading = "Rare weights, as a share of their best value"
    if len(shown) < len(study.features):
        heading += f" ({len(shown)} of {len(study.features)})"
    figure.suptitle(heading, size=14)
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3,
        title=f"steps, in batches of {study.batch_size:,}",
    )


def _draw_losses(axes: Axes, fit: Fit, is_by_calls: bool) -> None:
    """Each run's loss above the lowest possible. Heights on the axes are log10 of that."""
    runs = list(fit.runs.values())

    def across(run: FitRun) -> Steps:
        return run.gradient_calls if is_by_calls else run.recorded_steps

    for run, colour in coloured(runs):
        label = f"{run.label}, diverges" if run.outcome == Outcome.DIVERGED else run.label
        heights = np.log10(np.maximum(run.excess, 1e-320))
        axes.plot(across(run), heights, color=colour, label=label)
    target_excess = fit.target_loss - fit.objective.lowest_loss
    if target_excess > 0:
        axes.axhline(np.log10(target_excess), color=style.MUTED, lw=1, ls="--", label="target")

    # Far below the start the excess is rounding, and far above it a run has plainly diverged.
    start = np.log10(max(runs[0].excess[0], 1e-300))
    floor, ceiling = start - 14, start + 12
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, floor), max(min(high, ceiling), floor + 1))
    style.powers_of_ten(axes.yaxis)

    steps_in_view = [across(run)[run.excess >= 10**floor].max(initial=1) for run in runs]
    shortest, longest = min(steps_in_view), max(steps_in_view)
    if longest > 30 * shortest or (longest >= 10_000 and not fit.batch_size):
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set_xlim(0, 1.03 * longest)

    batches = f"in batches of {fit.batch_size:,}" if fit.batch_size else "full batch"
    unit = "gradient calls" if is_by_calls else "steps"
    axes.set(title=f"{fit.objective.measure} above the lowest", xlabel=f"{unit}, {batches}")
    axes.grid(axis="y")
    legend.inside(axes, axes.lines, [str(line.get_label()) for line in axes.lines])


def _draw_weight(axes: Axes, study: RareStudy, rare: RareFeature, title_length: int) -> None:
    """How near each method has brought one rare weight to its best value."""
    axes.axhline(1, color=style.MUTED, lw=1, ls="--")
    for method, progress in rare.progress.items():
        # Plain SGD is wider, since momentum often lies right on top of it.
        axes.plot(
            study.runs[method].recorded_steps,
            progress,
            color=METHOD_COLOURS[method],
            label=LABELS[method],
            lw=3.5 if method == "gd" else 1.8,
        )
    share = f"{number(100 * rare.feature.share, 2)}% of rows"
    axes.set_title(f"{style.literal(rare.name, title_length)}\n{share}", size=11)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.tick_params(labelsize=11)
