"""How `tune` compares with AdamW at the best step size of a grid, on the same schedule.

    python -m benchmarks.tuning [--set unseen|design|gpu] [--ways WAY ...] [--tasks TASK ...]

Each way chooses on seed 0, and is scored by training on seeds 1 and 2. A set takes about ten
minutes on one core. Results are kept in `.benchmark_cache`.
"""

import argparse
import math
import statistics
import time

import torch

from benchmarks import held_out_tasks, more_tasks, tasks
from benchmarks.runs import clock, remembered
from ravine.torch import tune
from ravine.torch.tuning.methods import METHODS
from ravine.torch.tuning.recipe import Recipe, Schedule

# A collapsed network ends a hair to either side of the constant predictor's loss.
_FAILURE = 0.98
SETS = {
    "unseen": held_out_tasks.UNSEEN | more_tasks.HELD_OUT,
    "design": held_out_tasks.DESIGN | tasks.TASKS | more_tasks.DESIGN,
    "gpu": {"gpt_bytes": held_out_tasks.gpt_bytes},
}
TASKS = SETS["unseen"] | SETS["design"] | SETS["gpu"]
# The budget, and the share of the task's steps.
WAYS = {"default": (4, 1), "two-thirds": (4, 2 / 3), "quarter-budget": (0.25, 1)}
SCORING_SEEDS = (1, 2)


@torch.no_grad()
def mean_loss(model, loss_fn, batches):
    loss = statistics.fmean(loss_fn(model(x), y).item() for x, y in batches)
    return loss if math.isfinite(loss) else math.inf


@remembered
def whole_run(task, seed, method, lr, momentum, share):
    """The loss to choose by, the loss to score by, the seconds, and a constant guess's loss."""
    model, loss_fn, batches, steps, *held_out = TASKS[task](seed)
    schedule = Schedule.over(round(share * steps))
    if method == "adamw":  # The yardstick gets torch's fastest step.
        optimizer = torch.optim.AdamW(
            model.parameters(), lr, (momentum, 0.999), weight_decay=0, fused=True
        )
    else:
        recipe, parameters = Recipe.read(model, with_muon=True), dict(enumerate(model.parameters()))
        optimizer = recipe.optimizer(parameters, METHODS[method], lr, momentum)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, schedule)
    torch.manual_seed(seed)
    began = clock(time.process_time)
    for step in range(schedule.steps):
        inputs, targets = batches[step % len(batches)]
        optimizer.zero_grad()
        loss_fn(model(inputs), targets).backward()
        optimizer.step()
        scheduler.step()
    seconds = clock(time.process_time) - began
    model.train(not held_out)
    parts = held_out or [batches, batches]
    guess = tasks.constant_guess(parts[1])
    return *(mean_loss(model, loss_fn, part) for part in parts), seconds, guess


def scored(task, settings, share=1):
    """The loss and the seconds over the scoring seeds, and whether any run failed."""
    if settings[0] is None:
        return math.inf, math.nan, True
    _, losses, seconds, guesses = zip(
        *(whole_run(task, seed, *settings, share) for seed in SCORING_SEEDS), strict=True
    )
    loss = statistics.geometric_mean(max(loss, 1e-30) for loss in losses)
    return loss, min(seconds), max(losses) > _FAILURE * guesses[0]


def tuned_adamw(task):
    """Step sizes a factor of 2 apart, widened until the best has a worse one on each side."""
    is_large = "fine_tune_" in task or task in SETS["gpu"]
    losses, waiting = {}, [-1, 0, 1, 2] if is_large else [1, 2, 3, 4, 5]
    while waiting:
        losses |= {k: whole_run(task, 0, "adamw", 1e-3 * 2.0**k, 0.9, 1)[0] for k in waiting}
        best = min(losses, key=losses.get)
        waiting = [k for k in (best - 1, best + 1) if k not in losses]
    return "adamw", 1e-3 * 2.0**best, 0.9


@remembered
def chosen(task, budget, share):
    model, loss_fn, batches, steps, *held_out = TASKS[task](0)
    torch.manual_seed(0)
    options = {"budget": budget, "validation": next(iter(held_out), None), "progress": False}
    plan = tune(model, loss_fn, batches, round(share * steps), **options)
    return (plan.method, plan.lr, plan.momentum), plan.cost


def to_reach(task, loss):
    """The shortest run that ends at `loss` or below: its share of the steps, and its seconds."""
    shortest = math.nan, math.nan
    for share in (1, 2 / 3, 1 / 2, 1 / 3):
        reached, seconds, _ = scored(task, chosen(task, 4, max(share, 2 / 3))[0], share)
        if reached <= loss:
            shortest = share, seconds
        elif share < 1:
            break
    return shortest


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--set", choices=SETS, default="unseen")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--tasks", nargs="+", choices=TASKS)
    given = parser.parse_args()
    torch.set_num_threads(1)
    results = {way: [] for way in given.ways}
    for task in given.tasks or SETS[given.set]:
        loss, seconds, _ = scored(task, yardstick := tuned_adamw(task))
        print(f"{task}: AdamW at {yardstick[1]:g} ends at {loss:.4g} in {seconds:.3g} s")
        for way in given.ways:
            settings, cost = chosen(task, *WAYS[way])
            ours, _, failed = scored(task, settings, WAYS[way][1])
            results[way].append((ours / loss, failed, cost))
            print(f"  {way:15} {settings[0]} at {settings[1]}: {ours / loss:.3f}× its loss")
        if {"default", "two-thirds"} <= set(given.ways):
            share, ours = to_reach(task, loss)
            print(
                f"  to its loss: {share:.2f}× its steps, {ours / seconds:.2f}× its time", flush=True
            )
    for way, rows in results.items():
        ratios, failures, costs = zip(*rows, strict=True)
        print(
            f"{way}: at or below on {sum(ratio <= 1 for ratio in ratios)} of {len(rows)}, median "
            f"{statistics.median(ratios):.2f}, worst {max(ratios):.2f}, {sum(failures)} failures, "
            f"at most {max(costs):.2f} runs"
        )


if __name__ == "__main__":
    main()
