"""How soon the lab redraws, timed inside Chromium against the real server.

A time runs from a slider's or a key's input event until the new picture has been painted.
Name any of `sliders`, `sizes`, `typing`, `notebook` and `memory` to run only those.
"""

import gzip
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import psutil

from ravine.lab.page import bundle
from tests.lab.driving import (
    LAPTOP,
    button,
    chromium,
    run_cell,
    running_lab,
    running_notebook,
    settled,
)

SCENARIO = "objective=beale&steps=1000"
PATH = ".picture [data-path=nesterov] .trail", "d"
MAP = "[data-map=nesterov] .cells", "href"
BOUNDARY = ".picture [data-path=nesterov] .divide", "d"
MOVES = 200
NOTCHES = [190 + move % 40 for move in range(MOVES)]  # On Beale, step sizes from 0.0009 to 0.002.
FORMULAS = 600
# Each ends in a number, and each digit that is typed after it changes the path.
RULES = {
    "a compiled rule": "state.v = momentum * state.v - lr * gradient(x)\n"
    "    return x + state.v * 0.",
    "a line search": "g = gradient(x)\n"
    "    while loss(x - lr * g) > loss(x):\n"
    "        lr = lr / 2\n"
    "    return x - lr * g * 0.",
}
CELLS = [
    "import ravine\nravine.Lab('beale', steps=1000)",
    "loss = ravine.Objective(lambda x: x @ x**3, lambda x: 4 * x**3)\n"
    "ravine.Lab(loss, start=[1, 2], steps=300)",
]

# A message posted from a frame's callback arrives once that frame is painted.
MOVE_AND_WAIT = """async (root, [label, values, selector, attribute]) => {
  const input = root.querySelector(`[aria-label="${label}"]:is(input, [contenteditable])`);
  const painted = (done) => requestAnimationFrame(() => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = done;
    port2.postMessage(null);
  });
  const times = [];
  for (const value of values) {
    await new Promise((resume) => setTimeout(resume, 20 + 17 * Math.random()));
    const redrawn = new Promise((done) => {
      const observer = new MutationObserver(() => (observer.disconnect(), painted(done)));
      observer.observe(root.querySelector(selector), { attributeFilter: [attribute] });
    });
    const start = performance.now();
    if (input.isContentEditable) {
      document.execCommand("insertText", false, value);
    } else {
      input.value = value;
      input.dispatchEvent(new Event("input", { bubbles: true }));
    }
    await redrawn;
    times.push(performance.now() - start);
  }
  return times;
}"""

# A new start. The maps then change twice.
NEW_START = """async ([start, selector]) => {
  const root = document.querySelector("ravine-lab").shadowRoot;
  const input = root.querySelector(`input[aria-label="Start x"]`);
  const times = [], began = performance.now();
  input.value = start;
  input.dispatchEvent(new Event("input", { bubbles: true }));
  await new Promise((done) => {
    const observer = new MutationObserver(() => requestAnimationFrame(() => {
      if (times.push(performance.now() - began) === 2) done(observer.disconnect());
    }));
    observer.observe(root.querySelector(selector), { attributeFilter: ["href"] });
  });
  return times;
}"""


def timed(page, label, values, watched):
    return page.locator(".lab").last.evaluate(MOVE_AND_WAIT, [label, list(values), *watched])


def timed_maps(page, starts):
    """The times from a new start to the coarse maps, and those to the whole ones."""
    page.locator(MAP[0]).scroll_into_view_if_needed()
    times = []
    for move in range(1, starts + 1):
        times.append(page.evaluate(NEW_START, [1 + move / 100, MAP[0]]))
        settled(page)
    return np.transpose(times)


def visit(page, address):
    page.goto("about:blank")
    page.goto(address)
    page.locator(".picture [data-path]").first.wait_for(state="attached")


def sliders(page, address):
    visit(page, f"{address}#{SCENARIO}")
    settled(page)
    yield "slider to path, 3 methods × 1,000 steps", timed(page, "Step size", NOTCHES, PATH)
    coarse, whole = timed_maps(page, 30)
    yield "new start to both coarse maps", coarse
    yield "new start to both 128 × 128 maps", whole
    visit(page, f"{address}#objective=x^4-x*y-cos(y)&steps=1000")
    settled(page)
    typed, loaded = [], []
    for weight in range(12, 22):
        with page.expect_request("**/api/coarse_maps"):
            page.get_by_label("Formula", exact=True).fill(f"{weight}x^4-x*y-cos(y)")
        typed += timed(page, "Step size", NOTCHES[:4], PATH)
        settled(page)
    yield "slider while a new formula's maps compile", typed
    for weight in range(2, 12):
        visit(page, f"{address}#objective={weight}x^4-x*y-cos(y)&steps=1000")
        loaded += timed(page, "Step size", NOTCHES[:4], PATH)
    yield "  in a page that has only just loaded", loaded


def sizes(page, address):
    for name, scenario in {
        "10,000 steps": "objective=beale&steps=10000",
        "20,000 steps": "objective=beale&steps=20000",
        "5 coordinates": f"objective=rosenbrock&steps=1000&start={[-1] * 5}",
        "50 coordinates": f"objective=rosenbrock&steps=1000&start={[-1] * 50}",
        "Adam too, with parts": f'{SCENARIO}&parts=true&methods=["gd","adam","nesterov"]',
    }.items():
        visit(page, f"{address}#{scenario}")
        settled(page)
        yield f"slider to path, {name}", timed(page, "Step size", NOTCHES[:20], PATH)
    visit(page, f"{address}#objective=x^2%2Ba*y^4-x*y&steps=1000")
    settled(page)
    ground = ".picture .ground > :nth-child(9)", "d"
    yield "a parameter to its contours", timed(page, "a", [k / 10 for k in range(15, 35)], ground)
    yield from on_a_table_and_a_network(page, address)


def typing(page, address):
    path = ".picture [data-path=mine] .trail", "d"
    visit(page, f"{address}#{SCENARIO}")
    button(page, "Write a rule").click()
    for name, body in RULES.items():
        parameters = "lr, loss" if "loss" in body else "lr, momentum"
        times = []
        for digit in "23456789":
            text = f"def mine(x, gradient, state, {parameters}):\n    {body}{digit}"
            page.get_by_role("textbox", name="Your rule").fill(text)
            page.wait_for_timeout(500)
            times += timed(page, "Your rule", "77", path)
        yield f"keystroke to path, {name}", times


def until_whole(page, address, lesson, settings):
    """Milliseconds from following a link until no panel is busy."""
    began = time.perf_counter()
    page.goto(f"{address}#lesson={lesson}&{settings}")
    page.locator(f"[data-lesson={lesson}] .picture").wait_for()
    while page.locator("[aria-busy=true]").count():
        page.wait_for_timeout(100)
    return 1000 * (time.perf_counter() - began)


def on_a_table_and_a_network(page, address):
    visit(page, f"{address}#lesson=table")
    settled(page)
    path = ".picture [data-path=gd] .trail", "d"
    yield "a table's step size", timed(page, "Plain descent's step", NOTCHES[:20], path)
    yield "its batch size, tuned again", timed(page, "Batch size", range(120, 170, 10), path)
    for name in ("network", "generalising", "edge"):
        # With another seed, since a site has saved the answers to its lessons as they open.
        yield f"the lesson {name}, whole", [until_whole(page, address, name, "seed=7")]
    yield (
        "a network in Explore, whole",
        [until_whole(page, address, "explore", "objective=spirals")],
    )
    yield "a network's seed to its first picture", timed(page, "Seed", range(2, 20), BOUNDARY)


def notebook(page, _):
    with TemporaryDirectory() as folder, running_notebook(CELLS, Path(folder)) as address:
        page.goto(address)
        run_cell(page, 0)
        settled(page)
        yield "notebook: slider to path", timed(page, "Step size", NOTCHES[:60], PATH)
        run_cell(page, 1)
        page.locator(PATH[0]).nth(1).wait_for(state="attached")
        yield "a Python loss, while it is mapped", timed(page, "Step size", NOTCHES[:15], PATH)


def memory():
    """What the page asks about each of many formulas, and the size of the server."""
    with running_lab("--port", "0") as address, httpx.Client(trust_env=False) as client:
        server = next(one for one in psutil.Process().children() if "lab" in one.cmdline())

        def ask(kind, request):
            return client.post(f"{address}api/{kind}", json=request).raise_for_status()

        for count in range(1, FORMULAS + 1):
            opened = ask("open", {"objective": f"{count}x^4/99 - x y + y^2", "steps": 50})
            for kind in ("runs", "landscape", "steps", "coarse_maps", "maps"):
                ask(kind, opened.json()["answer"])
            if count in (1, 50) or count % 100 == 0:
                print(f"server after {count} formulas: {server.memory_info().rss / 1e6:.0f} MB")


def main(parts):
    timings = [part for part in (sliders, sizes, typing, notebook) if part.__name__ in parts]
    with running_lab("--port", "0") as address, chromium() as browser:
        page = browser.new_page(**LAPTOP)
        print(f"{'':42}{'moves':>6}{'median':>10}{'95%':>10}")
        for name, times in (row for part in timings for row in part(page, address)):
            median, slow = np.percentile(times, [50, 95])
            print(f"{name:42}{len(times):6}{median:7.1f} ms{slow:7.1f} ms")
    if "memory" in parts:
        memory()
    for name in ("lab", "editor"):
        print(f"{name}.js: {len(gzip.compress(bundle(name).encode())) / 1000:.0f} kB gzipped")


if __name__ == "__main__":
    main(sys.argv[1:] or ["sliders", "sizes", "typing", "notebook", "memory"])
