"""A fit as JSON and as CSV, with every digit."""

from typing import Any

from ravine.engine.fit import Fit, FitRun, RareStudy
from ravine.render.data.formats import csv_text, json_text


def fit_json(fit: Fit) -> str:
    data = fit.data
    return json_text(
        {
            "table": data.name,
            "target": data.target,
            "model": "logistic" if data.logistic else "linear",
            "classes": data.classes,
            "rows": fit.rows,
            "loss": fit.loss,
            "lowest_loss": fit.objective.lowest_loss,
            "intercept": fit.intercept,
            "coefficients": fit.coefficients,
            "reference_categories": data.references,
            "converged": fit.converged,
            "separable": fit.objective.separable,
            "method": fit.method,
            "verdict": fit.verdict,
            "columns_left_out": data.columns_left_out,
            "rows_left_out": [vars(lost) for lost in data.rows_left_out],
            "notes": data.notes,
            "condition_number": fit.condition_number,
            "condition_numbers": fit.condition_numbers,
            "batch_size": fit.batch_size,
            "target_loss": fit.target_loss,
            "runs": [_run_record(run) for run in fit.runs.values()],
            "rare_features": {
                feature.name: feature.share for feature in data.features if feature.rare
            },
            "rare_study": _rare_record(fit.rare) if fit.rare else None,
        }
    )


def fit_csv(fit: Fit) -> str:
    return csv_text(
        [("feature", "coefficient"), ("intercept", fit.intercept), *fit.coefficients.items()]
    )


def _run_record(run: FitRun) -> dict[str, Any]:
    return {
        "method": run.method,
        "lr": run.lr,
        "momentum": run.momentum,
        "outcome": run.outcome,
        "steps": run.steps,
        "steps_to_target": run.steps_to_target,
        "steps_to_settle": run.steps_to_settle,
        "predicted_steps": run.predicted_steps,
        "loss": run.loss,
        "recorded_steps": run.recorded_steps,
        "losses": run.losses,
        "gradient_calls": run.gradient_calls,
        "loss_calls": run.loss_calls,
    }


def _rare_record(study: RareStudy) -> dict[str, Any]:
    return {
        "batch_size": study.batch_size,
        "verdict": study.verdict,
        "runs": [_run_record(run) for run in study.runs.values()],
        "features": {
            rare.name: {"errors": rare.errors, "closest": rare.closest, "progress": rare.progress}
            for rare in study.features
        },
    }
