"""The exported site in Chromium, from a static host on localhost, beside the local lab.

Chromium's own throttle leaves workers at full speed. So for a phone's processor, the browser and
the local lab's server are suspended for three quarters of every 4 ms. Give 1 or 4 as an argument
for one of the two columns.
"""

import gzip
import os
import signal
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

import numpy as np
import psutil

from benchmarks.lab import MAP, NOTCHES, PATH, on_a_table_and_a_network, timed, timed_maps
from ravine.lab.lessons import BUILT_IN_COURSE
from ravine.lab.site.export import export
from tests.lab.driving import LAPTOP, chromium, running_lab, settled, static_host

BEALE = "#objective=beale&steps=500"
VISITS, MOVES, STARTS = 5, 100, 10

# As a visitor who cannot wait: Updates is dragged, and then another slider, as soon as each can be.
IMPATIENT = """globalThis.marks = (async () => {
  const find = (part) => document.querySelector("ravine-lab")?.shadowRoot?.querySelector(part);
  const until = async (condition) => {
    while (!condition()) await new Promise(requestAnimationFrame);
    return performance.now();
  };
  const path = () => find(".legend")?.textContent;
  const move = (which) => {
    const [input, before] = [find(`input[type=range]${which}`), path()];
    input.value = 0.63 * input.min + 0.37 * input.max;
    input.dispatchEvent(new Event("input", { bubbles: true }));
    return until(() => path() !== before);
  };
  await until(() => path() && find(".picture [data-path]"));
  return [await move("[aria-label=Updates]"), await move(":not([aria-label=Updates])")];
})();"""


@contextmanager
def slowed(factor):
    family = psutil.Process().children(recursive=True)
    browser = next(one.pid for one in family if "--remote-debugging-pipe" in one.cmdline())
    server = next(one.pid for one in family if "--no-browser" in one.cmdline())
    over = Event()

    def throttle():
        while factor > 1 and not over.is_set():
            for sign, seconds in ((signal.SIGSTOP, 0.001 * (factor - 1)), (signal.SIGCONT, 0.001)):
                with suppress(ProcessLookupError):
                    os.killpg(browser, sign)
                    os.kill(server, sign)
                time.sleep(seconds)

    (thread := Thread(target=throttle)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def cold_visit(browser, host, site):
    """When the first lesson works, when every slider does, and the files that each took."""
    asked = []
    host.intercept = lambda request: asked.append(request.path[1:] or "index.html")
    with browser.new_context(**LAPTOP) as context:
        page = context.new_page()
        page.add_init_script(IMPATIENT)
        page.goto(host.address)
        drawn, live = page.evaluate("marks")
        worker = page.evaluate(
            "JSON.parse(document.querySelector('ravine-lab script').textContent).worker"
        )
        page.evaluate("navigator.serviceWorker.ready.then(() => {})")
    first = asked[: asked.index(worker)]
    return drawn, live, *([(site / n).read_bytes() for n in set(names)] for names in (first, asked))


def in_use(browser, address):
    """Medians: a slider, a slider while the maps are computed, coarse maps and whole ones."""
    with browser.new_context(**LAPTOP) as context:
        page = context.new_page()
        page.goto(address + BEALE)
        page.locator(MAP[0]).wait_for(timeout=300_000)
        settled(page)
        alone, meanwhile = timed(page, "Step size", NOTCHES[:MOVES], PATH), []
        for move in range(STARTS):
            timed(page, "Start x", [1.5 + move / 100], PATH)
            meanwhile += timed(page, "Step size", NOTCHES[3 * move :][:3], PATH)
            settled(page)
        maps = timed_maps(page, STARTS)
    return np.median(alone), np.median(meanwhile), *np.median(maps, axis=1)


def training(browser, address):
    with browser.new_context(**LAPTOP) as context:
        rows = on_a_table_and_a_network(context.new_page(), address)
        return {name: f"{np.median(times):.0f} ms" for name, times in rows}


def gzipped(files):
    return sum(min(len(data), len(gzip.compress(data))) for data in files)


def measure(browser, host, site, local):
    visits = [cold_visit(browser, host, site) for _ in range(VISITS)]
    drawn, live = np.median([visit[:2] for visit in visits], axis=0) / 1000
    first, everything = visits[0][2:]
    slider, meanwhile, coarse, whole = in_use(browser, host.address)
    local_slider, *_, local_whole = in_use(browser, local)
    return {
        "first lesson drawn, and Updates works": f"{drawn:.2f} s",
        "  downloaded by then, gzipped": f"{gzipped(first) / 1e3:.0f} kB",
        "  from a host that does not gzip": f"{sum(map(len, first)) / 1e3:.0f} kB",
        "every slider live, with a cold cache": f"{live:.2f} s",
        "all that is downloaded, gzipped": f"{gzipped(everything) / 1e6:.2f} MB",
        "slider to path, Beale, 3 × 500 steps": f"{slider:.0f} ms",
        "  as a multiple of the local lab's": f"{slider / local_slider:.2f}×",
        "  while the maps are computed": f"{meanwhile:.0f} ms",
        "new start to both maps, coarse": f"{coarse / 1000:.2f} s",
        "  whole, 128 × 128": f"{whole / 1000:.2f} s",
        "  whole, in the local lab": f"{local_whole / 1000:.2f} s",
        **training(browser, host.address),
    }


def main(factors):
    with TemporaryDirectory() as folder:
        export(BUILT_IN_COURSE, site := Path(folder), print)
        with static_host(site) as host, running_lab("--port", "0") as local, chromium() as browser:
            columns = []
            for factor in factors:
                with slowed(factor):
                    columns.append(measure(browser, host, site, local))
    print(f"{'':40}" + "".join(f"{f'slowed {k}×' if k > 1 else 'full speed':>12}" for k in factors))
    for row in columns[0]:
        print(f"{row:40}" + "".join(f"{column[row]:>12}" for column in columns))


if __name__ == "__main__":
    main([*map(int, sys.argv[1:])] or [1, 4])
