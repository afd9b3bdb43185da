"""Results as terminal tables, figures, JSON and CSV."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from ravine.engine.compare import Comparison
from ravine.engine.run import Run

# By name, so that showing one kind of result loads neither matplotlib nor torch for another.
_RENDERERS = {
    ("figure", "Run"): "path_figure:plot_runs",
    ("figure", "Comparison"): "path_figure:plot_runs",
    ("figure", "Network"): "network_figure:plot_network",
    ("figure", "Sweep"): "sweep_figure:plot_sweep",
    ("figure", "Fit"): "fit_figure:plot_fit",
    ("figure", "Plan"): "plan_figure:plan_figure",
    ("figure", "Monitor"): "monitor_figure:monitor_figure",
    ("text", "Comparison"): "terminal:comparison_text",
    ("text", "Fit"): "fit_terminal:fit_text",
}


def renderer(form: str, result: object) -> Callable[..., Any]:
    # Runs may be on a kind of loss that has a renderer of its own.
    run = result.runs[0] if isinstance(result, Comparison) else result
    loss = run.objective if isinstance(run, Run) else None
    keys = ((form, kind.__name__) for kind in (type(loss), *type(result).__mro__))
    name = next(_RENDERERS[key] for key in keys if key in _RENDERERS)
    function: Callable[..., Any] = resolve_name(f"{__name__}.{name}")
    return function
