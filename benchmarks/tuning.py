"""How `tune` compares with fused AdamW at the best step size of a grid, on the same schedule.

    python -m benchmarks.tuning [SET or TASK ...]

The sets are `timed`, `small` and `long`, and all three run by default. `gpt_bytes` needs a GPU.
Every choice is made on seed 0, and is scored by training on seeds 1 and 2. Results are kept in
`.benchmark_cache`, so several processes can share the tasks, and a last call prints whole tables.
"""

import argparse
import math
import statistics
import time
from typing import NamedTuple

import torch

from benchmarks import held_out_tasks, more_tasks, tasks, timed_tasks
from benchmarks.runs import clock, remembered
from ravine.torch import Muon, tune
from ravine.torch.tuning.methods import METHODS
from ravine.torch.tuning.recipe import Schedule

SMALL = [
    more_tasks.wine_raw,
    more_tasks.cancer_raw,
    more_tasks.dropout_resnet,
    more_tasks.image_fit,
    more_tasks.sorting_transformer,
    more_tasks.fine_tuning,
    tasks.mnist_bn_cnn,
    held_out_tasks.noisy_table,
    held_out_tasks.lstm_characters,
    held_out_tasks.batch_norm_signals,
]
SETS = {"timed": timed_tasks.TIMED, "small": SMALL, "long": timed_tasks.LONG}
OTHERS = [held_out_tasks.fine_tune_e5, held_out_tasks.gpt_bytes]
TASKS = {task.__name__: task for own in (*SETS.values(), OTHERS) for task in own}
SCORING_SEEDS = (1, 2)
# Shares of a task's steps, for the shortest run that reaches AdamW's loss.
SHORTER = (0.4, 0.3)
LONGER = (0.65, 0.8, 1)
TITLES = {"adamw": "AdamW", "muon": "Muon", "nesterov": "Nesterov", None: "no plan"}


class Result(NamedTuple):
    method: str | None
    lr: float | None
    loss: float
    seconds: float
    tuning_seconds: float = 0.0


@torch.no_grad()
def mean_loss(model, loss_fn, batches):
    loss = statistics.fmean(loss_fn(model(x), y).item() for x, y in batches)
    return loss if math.isfinite(loss) else math.inf


def optimizer_for(model, method, lr, momentum):
    keywords = METHODS[method].keywords(momentum)
    if method == "muon":
        return Muon(model, lr, **keywords)
    if method == "adamw":  # The yardstick gets torch's fastest step.
        return torch.optim.AdamW(model.parameters(), lr, weight_decay=0, fused=True, **keywords)
    return METHODS[method].optimizer(model.parameters(), lr, **keywords)


@remembered
def whole_run(task, seed, method, lr, momentum, share):
    """The loss to choose by on seed 0, or else the loss to score by. Also the run's seconds."""
    model, loss_fn, batches, steps, *held_out = TASKS[task](seed)
    schedule = Schedule.over(round(share * steps))
    optimizer = optimizer_for(model, method, lr, momentum)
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
    validation, test = held_out or (batches, batches)
    return mean_loss(model, loss_fn, test if seed else validation), seconds


def scored(task, method, lr, momentum, share=1):
    if method is None:
        return Result(None, None, math.inf, math.nan)
    runs = [whole_run(task, seed, method, lr, momentum, share) for seed in SCORING_SEEDS]
    losses, seconds = zip(*runs, strict=True)
    return Result(method, lr, statistics.geometric_mean(losses), min(seconds))


def tuned_adamw(task):
    """Step sizes a factor of 2 apart, widened until the best has a worse one on each side."""
    losses = {}
    waiting = [3, 4, 5] if TASKS[task] in SMALL else [1, 2, 3]
    if "fine_tune" in task or task == "gpt_bytes":
        waiting = [-2, -1, 0]
    while waiting:
        losses |= {k: whole_run(task, 0, "adamw", 1e-3 * 2.0**k, 0.9, 1)[0] for k in waiting}
        best = min(losses, key=losses.get)
        waiting = [k for k in (best - 1, best + 1) if k not in losses]
    return scored(task, "adamw", 1e-3 * 2.0**best, 0.9)


@remembered
def chosen(task, budget, share):
    """The plan's settings, and the seconds that `tune` took."""
    model, loss_fn, batches, steps, *held_out = TASKS[task](0)
    torch.manual_seed(0)
    options = {"budget": budget, "validation": next(iter(held_out), None), "progress": False}
    began = clock(time.process_time)
    plan = tune(model, loss_fn, batches, round(share * steps), **options)
    return (plan.method, plan.lr, plan.momentum), clock(time.process_time) - began


def tuned(task, budget, share=1):
    settings, seconds = chosen(task, budget, share)
    return scored(task, *settings, share)._replace(tuning_seconds=seconds)


def shortest_run(task, loss):
    """The shortest that ends at `loss` or below, tuned for its length with a quarter of that."""
    if (half := tuned(task, 0.25, 0.5)).loss > loss:
        longer = ((share, tuned(task, 0.25, share)) for share in LONGER)
        return next(((share, run) for share, run in longer if run.loss <= loss), None)
    shortest = 0.5, half
    for share in SHORTER:
        if (run := tuned(task, 0.25, share)).loss > loss:
            break
        shortest = share, run
    return shortest


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row("---", *["---:"] * (len(cells) - 1))


def compare(task, budgets):
    """Tuned AdamW's result, each budget's loss as a ratio to it, and the cells that say so."""
    adamw, plans = tuned_adamw(task), [tuned(task, budget) for budget in budgets]
    ratios = [plan.loss / adamw.loss for plan in plans]
    cells = [f"`{task}`", f"{adamw.loss:.3g} at {adamw.lr:g}"]
    cells += [f"{ratio:.2f}, {TITLES[p.method]}" for ratio, p in zip(ratios, plans, strict=True)]
    return adamw, ratios, cells


def print_ratios(budgets, rows):
    print()
    for budget, ratios in zip(budgets, zip(*rows, strict=True), strict=True):
        print(
            f"- `budget={budget}`: a plan for {sum(map(math.isfinite, ratios))} of {len(ratios)} "
            f"tasks, at or below AdamW's loss on {sum(ratio <= 1 for ratio in ratios)}; "
            f"median ratio {statistics.median(ratios):.2f}, worst {max(ratios):.2f}."
        )


def loss_table(names, budgets):
    print_header("task", "AdamW's loss", *(f"`budget={budget}`" for budget in budgets))
    rows = []
    for task in names:
        _, ratios, cells = compare(task, budgets)
        rows.append(ratios)
        print_row(*cells)
    print_ratios(budgets, rows)


def time_table(names, budgets=(0.25, 4)):
    columns = "AdamW's step", "steps to its loss", "time to it", "with the tuning"
    print_header("task", "AdamW's loss", *(f"`budget={budget}`" for budget in budgets), *columns)
    rows, times, totals = [], {}, []
    for task in names:
        adamw, ratios, cells = compare(task, budgets)
        rows.append(ratios)
        cells.append(f"{1000 * adamw.seconds / TASKS[task](0)[3]:.0f} ms")
        if shortest := shortest_run(task, adamw.loss):
            share, run = shortest
            times[task] = run.seconds / adamw.seconds
            totals.append((run.seconds + run.tuning_seconds) / adamw.seconds)
            print_row(*cells, f"{share:g}", f"{times[task]:.2f}", f"{totals[-1]:.2f}")
        else:
            print_row(*cells, "not reached", "", "")
    print_ratios(budgets, rows)
    from_scratch = [task for task in names if TASKS[task] not in timed_tasks.FINE_TUNES]
    halved = sum(ratio <= 0.5 for ratio in times.values())
    no_slower = sum(times.get(task, math.inf) <= 1 for task in from_scratch)
    print(
        f"- The time to AdamW's loss is at most ½ on {halved} of {len(names)}, and at most 1 on "
        f"{no_slower} of the {len(from_scratch)} that are no fine-tunes.\n"
        f"- With the tuning, it is under 1 on {sum(total < 1 for total in totals)} of {len(names)}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="SET or TASK", default=list(SETS))
    wanted = []
    for name in parser.parse_args().names:
        if name not in SETS and name not in TASKS:
            parser.error(f"{name} is none of {', '.join([*SETS, *TASKS])}")
        wanted += [task.__name__ for task in SETS[name]] if name in SETS else [name]
    torch.set_num_threads(1)
    small = [task for task in wanted if TASKS[task] in SMALL]
    long = [task for task in wanted if TASKS[task] in timed_tasks.LONG]
    if timed := [task for task in wanted if task not in small + long]:
        time_table(timed)
    if small:
        loss_table(small, (0.25, 4))
    if long:
        loss_table(long, (0.05,))


if __name__ == "__main__":
    main()
