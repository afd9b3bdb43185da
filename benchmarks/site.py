"""The exported site in Chromium, from a static host on localhost, beside the local lab.

Chromium's own throttle leaves workers at full speed. So for a phone's processor, the browser and
the local lab's server are suspended for three quarters of every 4 ms.
"""

import gzip
import os
import signal
import time
from collections import namedtuple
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
Counts = namedtuple("Counts", "visits moves starts")
COUNTS = {1: Counts(5, 100, 10), 4: Counts(3, 30, 3)}
"""By how many times the processor is slowed."""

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


def cold_visit(browser, host):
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
    return (
        drawn,
        live,
        *([(host.site / n).read_bytes() for n in set(names)] for names in (first, asked)),
    )


def gzipped(files):
    return sum(min(len(data), len(gzip.compress(data))) for data in files)


def loading(browser, host, _, counts):
    visits = [cold_visit(browser, host) for _ in range(counts.visits)]
    drawn, live = np.median([visit[:2] for visit in visits], axis=0) / 1000
    first, everything = visits[0][2:]
    yield "first lesson drawn, and Updates works", f"{drawn:.2f} s"
    yield "  downloaded by then, gzipped", f"{gzipped(first) / 1e3:.0f} kB"
    yield "  from a host that does not gzip", f"{sum(map(len, first)) / 1e3:.0f} kB"
    yield "every slider live, with a cold cache", f"{live:.2f} s"
    yield "all that is downloaded, gzipped", f"{gzipped(everything) / 1e6:.2f} MB"


def in_use(browser, address, counts):
    """Medians: a slider, a slider while the maps are computed, coarse maps and whole ones."""
    with browser.new_context(**LAPTOP) as context:
        page = context.new_page()
        page.goto(address + BEALE)
        page.locator(MAP[0]).wait_for(timeout=300_000)
        settled(page)
        alone, meanwhile = timed(page, "Step size", NOTCHES[: counts.moves], PATH), []
        for move in range(counts.starts):
            timed(page, "Start x", [1.5 + move / 100], PATH)
            meanwhile += timed(page, "Step size", NOTCHES[3 * move :][:3], PATH)
            settled(page)
        maps = timed_maps(page, counts.starts)
    return np.median(alone), np.median(meanwhile), *np.median(maps, axis=1)


def using(browser, host, local, counts):
    slider, meanwhile, coarse, whole = in_use(browser, host.address, counts)
    local_slider, *_, local_whole = in_use(browser, local, counts)
    yield "slider to path, Beale, 3 × 500 steps", f"{slider:.0f} ms"
    yield "  as a multiple of the local lab's", f"{slider / local_slider:.2f}×"
    yield "  while the maps are computed", f"{meanwhile:.0f} ms"
    yield "new start to both maps, coarse", f"{coarse / 1000:.2f} s"
    yield "  whole, 128 × 128", f"{whole / 1000:.2f} s"
    yield "  whole, in the local lab", f"{local_whole / 1000:.2f} s"


def training(browser, host, *_):
    with browser.new_context(**LAPTOP) as context:
        for name, times in on_a_table_and_a_network(context.new_page(), host.address):
            yield name, f"{np.median(times):.0f} ms"


def measure(site, parts, factors):
    with static_host(site) as host, running_lab("--port", "0") as local, chromium() as browser:
        host.site = site
        for factor in factors:
            print(f"slowed {factor}×" if factor > 1 else "full speed")
            with slowed(factor):
                for part in parts:
                    for name, figure in part(browser, host, local, COUNTS[factor]):
                        print(f"  {name:42}{figure:>10}", flush=True)


def main():
    with TemporaryDirectory() as folder:
        export(BUILT_IN_COURSE, site := Path(folder), print)
        measure(site, [loading, using, training], COUNTS)


if __name__ == "__main__":
    main()
