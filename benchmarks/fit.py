"""An epoch against PyTorch and scikit-learn, and how a whole fit grows with the table."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import ravine
from ravine import rules
from ravine.engine.fit.training import Batches, Course, Settings, descend

COLUMNS = 50
ROWS = 100_000
REPEATS = 5


def make_table(rows):
    random = np.random.default_rng(0)
    table = {f"x{j}": random.normal(size=rows) for j in range(COLUMNS)}
    table["y"] = sum(table.values()) / COLUMNS**0.5 + random.normal(size=rows)
    return table


def ravine_epoch(loss, method, batch_size, lr):
    course = Course.of(loss, Batches(batch_size, seed=0))
    trace = descend(course, rules.get(method), Settings(lr, 0.9), course.steps_per_epoch, target=0)
    return loss.lowest_loss + trace.excess[-1]


def torch_epoch(x, y, lr):
    """The fast way to write it: float32 tensors, indexed directly, with no DataLoader."""
    import torch

    model = torch.nn.Linear(COLUMNS, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=lr, momentum=0.9)
    for batch in torch.randperm(len(y)).split(32):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x[batch]), y[batch]).backward()
        optimizer.step()
    return lambda: torch.nn.functional.mse_loss(model(x), y).item()


def sklearn_epoch(x, y, lr):
    from sklearn.linear_model import SGDRegressor

    # Its loss is half the squared error, so its step size is twice Ravine's.
    model = SGDRegressor(penalty=None, learning_rate="constant", eta0=2 * lr, max_iter=1, tol=None)
    model.fit(x, y)
    return lambda: np.mean((model.predict(x) - y) ** 2)


def timed(call):
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    return seconds, result() if callable(result) else result


def epochs():
    import torch

    torch.set_num_threads(1)
    loss = ravine.table(make_table(ROWS), "y")
    x = np.ascontiguousarray(((loss.data.x - loss.centre) / loss.scale)[:, 1:])
    y = loss.data.y
    tensors = torch.tensor(x).float(), torch.tensor(y[:, None]).float()
    contests = {
        "batch 32, heavy ball, torch.optim.SGD": (
            lambda: ravine_epoch(loss, "heavy-ball", 32, 3e-4),
            lambda: torch_epoch(*tensors, 3e-4),
        ),
        "batch 1, plain, SGDRegressor": (
            lambda: ravine_epoch(loss, "gd", 1, 1e-4),
            lambda: sklearn_epoch(x, y, 1e-4),
        ),
    }
    print(f"One shuffled epoch on {ROWS:,} × {COLUMNS}, the best of {REPEATS}")
    print(f"{'':40}{'Ravine':>10}{'peer':>11}{'ratio':>8}   MSE after it")
    for name, calls in contests.items():
        rounds = [[timed(call) for call in calls] for _ in range(REPEATS + 1)][1:]
        (ours, our_loss), (theirs, their_loss) = map(min, zip(*rounds, strict=True))
        print(
            f"{name:40}{1e3 * ours:7.1f} ms{1e3 * theirs:8.1f} ms{theirs / ours:7.1f}×"
            f"   {our_loss:.3f} and {their_loss:.3f}"
        )


def measure_fit(kind, rows, path):
    """Runs in a process of its own, so that the peak is this fit's, and includes Python."""
    ravine.fit(make_table(100), "y")
    source = make_table(rows) if kind.startswith("in memory") else path
    if kind.endswith("logistic"):
        source["y"] = source["y"] > 0
    seconds, converged = timed(lambda: ravine.fit(source, "y").converged)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([seconds, peak * (1 if sys.platform == "darwin" else 1024), converged]))


def save_table(_, rows, path):
    import duckdb

    table = make_table(rows)
    duckdb.connect().register("t", table).table("t").write_csv(f"{path}.CSV")
    duckdb.connect().register("t", table).table("t").write_parquet(f"{path}.Parquet")


def in_a_process(*arguments):
    command = [sys.executable, "-m", "benchmarks.fit", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def growth():
    print(f"A whole fit with {COLUMNS} columns. The peak is the whole process's.")
    print(f"{'source':22}{'rows':>10}{'seconds':>9}{'peak MB':>9}{'× table':>9}  converged")
    for rows in (250_000, 1_000_000):
        with TemporaryDirectory() as folder:
            stem = Path(folder, "table")
            in_a_process("save", rows, stem)
            for kind in ("in memory", "in memory, logistic", "Parquet", "CSV"):
                seconds, peak, converged = json.loads(in_a_process(kind, rows, f"{stem}.{kind}"))
                ratio = peak / (8 * rows * (COLUMNS + 1))
                print(
                    f"{kind:22}{rows:10,}{seconds:9.1f}{peak / 1e6:9.0f}{ratio:9.2f}  {converged}",
                    flush=True,
                )


if __name__ == "__main__":
    match sys.argv[1:]:
        case [kind, rows, path]:
            (save_table if kind == "save" else measure_fit)(kind, int(rows), path)
        case ["epochs"]:
            epochs()
        case _:
            growth()  # First: a child process inherits its parent's peak.
            print()
            epochs()
