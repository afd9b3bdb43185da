"""Results as terminal tables, figures, JSON and CSV."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

# By name, so that showing one kind of result loads neither matplotlib nor torch for another.
_RENDERERS = {
    ("figure", "Run"): "path_figure:plot_runs",
    ("figure", "Comparison"): "path_figure:plot_runs",
    ("figure", "Sweep"): "sweep_figure:plot_sweep",
    ("figure", "Fit"): "fit_figure:plot_fit",
    ("figure", "Plan"): "plan_figure:plan_figure",
    ("figure", "Monitor"): "monitor_figure:monitor_figure",
    ("text", "Comparison"): "terminal:comparison_text",
    ("text", "Fit"): "fit_terminal:fit_text",
}


def renderer(form: str, result: object) -> Callable[..., Any]:
    keys = ((form, kind.__name__) for kind in type(result).__mro__)
    name = next(_RENDERERS[key] for key in keys if key in _RENDERERS)
    function: Callable[..., Any] = resolve_name(f"{__name__}.{name}")
    return function
