"""`ravine compare --plot`, as a whole process: animations against stills."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 3
EMPTY = "from matplotlib.figure import Figure; f = Figure((12.8, 7.2), 150); f.subplots(1, 2)"
PROCESSES = {
    "matplotlib alone, a PNG of empty axes": ("-c", f"{EMPTY}; f.savefig('empty.png')"),
    **{
        name: ("-m", "ravine", "compare", Path(name).stem, "--plot", name)
        for name in ("beale.png", "beale.gif", "spirals.png", "spirals.gif")
    },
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
            still = medians.get(name.replace(".gif", ".png"))
            print(f"{name}: {taken:.2f} s" + f", {taken / still:.2f}× the PNG" * (".gif" in name))


if __name__ == "__main__":
    main()
