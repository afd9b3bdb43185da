"""A plan in words, and as plain PyTorch."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ravine.torch.tuning.field import Trial
from ravine.torch.tuning.scout import Ramp

if TYPE_CHECKING:
    from ravine.torch.tuning.plan import Plan

_WIDTH = 96


def outcome(trial: Trial) -> str:
    return trial.failure or f"loss {trial.score:.4g} after {trial.steps:,} steps"


def summary(plan: "Plan") -> str:
    lines = [f"{plan.headline}."]
    if plan.lr is not None:
        lines.append(
            f"Of {plan.steps:,} steps, warm up over the first {plan.warmup_steps:,} "
            f"and decay to zero over the last {plan.decay_steps:,}."
        )
    lines.append("")
    lines += [textwrap.fill(f"- {why}", _WIDTH, subsequent_indent="  ") for why in plan.reasons]
    if plan.trials:
        lines += ["", "  momentum  step size  result"]
    for trial in sorted(plan.trials, key=lambda trial: (trial.momentum, trial.lr)):
        mark = "*" if trial is plan.winner else " "
        lines.append(f"{mark} {trial.momentum:<8g}  {trial.lr:<9g}  {outcome(trial)}")
    cost = f"Cost: {plan.cost:.2f} training runs."
    if plan.weights is not None:
        cost += " The winner is trained already: model.load_state_dict(plan.weights)."
    return "\n".join([*lines, "", cost])


def scouting(curvature: float, bound: float, ramps: Sequence[Ramp]) -> str:
    return (
        f"The curvature at the start is about {curvature:.2g}, where steps up to {bound:.2g} are "
        f"stable. On rising step sizes the training loss was lowest near {ramps[-1].best_lr:.2g}."
    )


def without_race(margin: float, held_out: bool) -> str:
    unused = " The validation batches only confirmed that the model learns." * held_out
    return (
        f"The budget allows no race, so the step size is {margin:g} times that: a whole run is "
        f"less forgiving than a ramp.{unused}"
    )


def capped(curvature: float, lr: float) -> str:
    return f"That is too near unstable at a curvature of {curvature:.2g}, so it is cut to {lr:g}."


def race(winner: Trial, trials: Sequence[Trial], start: float, held_out: bool) -> list[str]:
    failed = sum(trial.failure is not None for trial in trials)
    reasons = [
        f"{len(trials)} settings raced on {'held-out' if held_out else 'training'} loss, and "
        f"{failed or 'none'} failed. The winner took it from {start:.4g} to {winner.loss:.4g} "
        f"in {winner.steps:,} steps."
    ]
    above = {t.rung - winner.rung: t for t in trials if t.momentum == winner.momentum}
    if max(above) == 0:
        reasons.append("The budget ended before a larger step size was tried.")
    elif 1 in above and above[1].failure:
        reasons.append(
            f"The next larger step size, {above[1].lr:g}, {above[1].failure}. If a run on "
            "another seed fails, halve the step size."
        )
    elif 2 in above and above[2].failure:
        reasons.append(
            f"{above[2].lr:g} {above[2].failure}. The winner is half of that, "
            "since the limit moves with the seed."
        )
    return reasons


def momentum(winner: Trial, trials: Sequence[Trial]) -> str:
    rivals = []
    for value in sorted({trial.momentum for trial in trials} - {winner.momentum}):
        best = min(
            (t for t in trials if t.momentum == value),
            key=lambda t: (bool(t.failure), -t.steps, t.score),
        )
        ours = winner.scores.get(best.steps)
        against = f" against {ours:.4g}" if ours is not None and not best.failure else ""
        if against and best.score < winner.scores[best.steps]:
            against += ", a lead too slight or too near a failure to trust"
        rivals.append(f"{value:g} {'' if best.failure else 'had '}{outcome(best)}{against}")
    return f"Momentum {winner.momentum:g} was chosen by trial: {'; '.join(rivals)}."


def code(plan: "Plan", lr: float, momentum: float) -> str:
    first, *others = plan.groups
    settings = f"lr={lr!r}, momentum={momentum!r}, nesterov={plan.nesterov}"
    if not others and first.positions == tuple(range(len(plan.shapes))):
        settings += f", weight_decay={first.weight_decay!r}" * bool(first.weight_decay)
        lines = [f"optimizer = torch.optim.SGD(model.parameters(), {settings})"]
    else:
        lines = ["parameters = list(model.parameters())", "groups = ["]
        lines += [
            f'    {{"params": [parameters[i] for i in {list(group.positions)}], '
            f'"lr": {lr * group.lr_scale!r}, "weight_decay": {group.weight_decay!r}}},'
            for group in plan.groups
        ]
        lines += ["]", f"optimizer = torch.optim.SGD(groups, {settings})"]
    factor = f"(step + 1) / {plan.warmup_steps}, ({plan.steps} - step) / {plan.decay_steps}"
    scheduler = [
        "scheduler = torch.optim.lr_scheduler.LambdaLR(",
        f"    optimizer, lambda step: max(0, min(1, {factor}))",
        ")",
        "# After each batch: optimizer.step(), then scheduler.step().",
    ]
    return "\n".join(["import torch", "", *lines, *scheduler])
