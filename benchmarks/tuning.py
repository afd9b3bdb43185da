"""How good a setting `tune` finds, beside the range test and Optuna.

    python -m benchmarks.tuning [--ways WAY ...] [--tasks TASK ...]

Each way chooses on one seed and is scored by training on the next. About an hour on one core.
"""

import argparse
import contextlib
import io
import statistics
import warnings

import torch

from benchmarks import more_tasks, tasks
from benchmarks.runs import (
    METHODS,
    SEEDS,
    TASKS,
    Setting,
    constant_loss,
    grid_best,
    remembered,
    step_sizes,
    train,
)
from ravine.torch.tuning import tune
from ravine.torch.tuning.recipe import Schedule

# A collapsed network ends a hair to either side of the constant predictor's loss.
FAILURE = 0.98
SETS = {"six tasks": tasks.TASKS, "design": more_tasks.DESIGN, "held out": more_tasks.HELD_OUT}


def scheduled(task, setting):
    schedule = Schedule.over(TASKS[task]()[3])
    return setting._replace(warmup=schedule.warmup, decay=schedule.decay)


@remembered
def tuned(task, seed, budget):
    torch.manual_seed(seed)
    plan = tune(*TASKS[task](seed), budget=budget, progress=False)
    setting = Setting(plan.lr, plan.momentum, plan.nesterov, plan.warmup_steps, plan.decay_steps)
    return setting, plan.cost


@remembered
def range_test(task, seed):
    """torch-lr-finder's suggestion, the steepest slope, over the grid's range widened 16 times."""
    from torch_lr_finder import LRFinder

    model, loss_fn, batches, steps = TASKS[task](seed)
    low, *_, high = step_sizes(task)
    optimizer = torch.optim.SGD(model.parameters(), low / 4, 0.9, nesterov=True)
    finder = LRFinder(model, optimizer, loss_fn, device="cpu")
    loader = torch.utils.data.DataLoader(batches, batch_size=None)
    torch.manual_seed(seed)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        finder.range_test(loader, end_lr=4 * high, num_iter=100)
        with warnings.catch_warnings(action="ignore"):
            _, lr = finder.plot()
    return Setting(float(lr), 0.9), len(finder.history["lr"]) / steps


def optuna_search(task, seed, with_schedule):
    """Ten TPE trials, four of them random, over the grid's own range of settings."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    lrs, momenta, results = step_sizes(task), METHODS[:-1], []

    def objective(trial):
        lr = lrs[trial.suggest_int("lr", 0, len(lrs) - 1)]
        setting = Setting(lr, *momenta[trial.suggest_int("momentum", 0, len(momenta) - 1)])
        setting = scheduled(task, setting) if with_schedule else setting
        results.append((*train(task, seed, setting), setting))
        return results[-1][0]

    sampler = optuna.samplers.TPESampler(n_startup_trials=4, seed=seed)
    optuna.create_study(sampler=sampler).optimize(objective, n_trials=10)
    return min(results)[2], sum(cost for _, cost, _ in results)


def range_test_scheduled(task, seed):
    setting, cost = range_test(task, seed)
    return scheduled(task, Setting(*setting)), cost


WAYS = {
    "tune": lambda task, seed: tuned(task, seed, 4),
    "tune-0.25": lambda task, seed: tuned(task, seed, 0.25),
    "range-test": range_test,
    "range-test+schedule": range_test_scheduled,
    "optuna": lambda task, seed: optuna_search(task, seed, with_schedule=False),
    "optuna+schedule": lambda task, seed: optuna_search(task, seed, with_schedule=True),
}


def score(way, task, seed):
    """The loss over the grid's best, whether the run failed, and the cost of choosing."""
    setting, cost = way(task, seed)
    setting = Setting(*setting)
    loss = train(task, (seed + 1) % len(SEEDS), setting)[0] if setting.lr else float("inf")
    return loss / grid_best(task)[1], loss > FAILURE * constant_loss(task), cost


def print_tables(results):
    """`results[way][task]` holds a score for each seed."""
    print(f"{'tasks':10} {'way':22} {'cost':>5} {'median':>7} {'within 1.25':>12} {'failures':>9}")
    for name, members in (*SETS.items(), ("all", TASKS)):
        for way, by_task in results.items():
            if runs := [run for task in by_task if task in members for run in by_task[task]]:
                ratios, failures, costs = zip(*runs, strict=True)
                within = f"{sum(ratio <= 1.25 for ratio in ratios)} of {len(runs)}"
                print(
                    f"{name:10} {way:22} {statistics.fmean(costs):5.2f} "
                    f"{statistics.median(ratios):7.2f} {within:>12} {sum(failures):9}"
                )
    print(f"\n{'loss ÷ grid best':20} {'grid best':>9}", *(f"{way:>20}" for way in results))
    for task in next(iter(results.values())):
        cells = [" ".join(f"{run[0]:.3g}" for run in runs[task]) for runs in results.values()]
        print(f"{task:20} {grid_best(task)[1]:9.3g}", *(f"{cell:>20}" for cell in cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    chosen = parser.parse_args()
    torch.set_num_threads(1)
    print_tables(
        {
            way: {task: [score(WAYS[way], task, seed) for seed in SEEDS] for task in chosen.tasks}
            for way in chosen.ways
        }
    )


if __name__ == "__main__":
    main()
