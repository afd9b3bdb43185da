"""`ravine compare beale --plot`, as a whole process: an animation against a still."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 5
COMMAND = ("-m", "ravine", "compare", "beale", "--plot")
EMPTY = "from matplotlib.figure import Figure; f = Figure((12.8, 7.2), 150); f.subplots(1, 2)"
PROCESSES = {
    "matplotlib alone, a PNG of empty axes": ("-c", f"{EMPTY}; f.savefig('empty.png')"),
    "b.png": (*COMMAND, "b.png"),
    "b.gif": (*COMMAND, "b.gif"),
}


def seconds(arguments, folder):
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, cwd=folder)
    return time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as folder:
        rounds = [[seconds(call, folder) for call in PROCESSES.values()] for _ in range(ROUNDS)]
        medians = dict(
            zip(PROCESSES, map(statistics.median, zip(*rounds, strict=True)), strict=True)
        )
        for name, taken in medians.items():
            print(f"{name}: {taken:.2f} s, {taken / medians['b.png']:.2f}× the PNG")
        print(f"b.gif takes {Path(folder, 'b.gif').stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
