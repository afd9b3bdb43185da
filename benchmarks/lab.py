"""How soon the lab redraws, timed inside Chromium against the real server.

A time runs from a slider's input event until the frame with the new picture has been painted.
"""

import gzip

import numpy as np

from ravine.lab.page import BUNDLE
from tests.lab.driving import chromium, running_lab, settled

SCENARIO = "objective=beale&steps=1000"
PATH = ".picture [data-path=nesterov] .trail", "d"
MAP = "[data-map=nesterov] .cells", "href"
MOVES = 200

# A message posted from a frame's callback arrives once that frame is painted.
MOVE_AND_WAIT = """async ([label, values, selector, attribute]) => {
  const root = document.querySelector("ravine-lab").shadowRoot;
  const input = root.querySelector(`input[aria-label="${label}"]`);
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
    input.value = value;
    input.dispatchEvent(new Event("input", { bubbles: true }));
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
    return page.evaluate(MOVE_AND_WAIT, [label, list(values), *watched])


def timed_maps(page, starts):
    """The times from a new start to the coarse maps, and those to the whole ones."""
    page.locator(MAP[0]).scroll_into_view_if_needed()
    times = []
    for move in range(1, starts + 1):
        times.append(page.evaluate(NEW_START, [1 + move / 100, MAP[0]]))
        settled(page)
    return np.transpose(times)


def measure(page, address):
    notches = [190 + move % 40 for move in range(MOVES)]  # Step sizes from 0.0009 to 0.002.
    page.goto(f"{address}#{SCENARIO}")
    settled(page)
    yield "slider to path, 3 methods × 1,000 steps", timed(page, "Step size", notches, PATH)
    coarse, whole = timed_maps(page, 30)
    yield "new start to both coarse maps", coarse
    yield "new start to both 128 × 128 maps", whole
    fresh = []
    for weight in range(2, 12):
        page.goto("about:blank")
        page.goto(f"{address}#objective={weight}x^4-x*y-cos(y)&steps=1000")
        page.locator(PATH[0]).wait_for(state="attached")
        fresh += timed(page, "Step size", notches[:4], PATH)
    yield "slider on a new formula, its first moves", fresh


def main():
    with running_lab("--port", "0") as address, chromium() as browser:
        page = browser.new_page(viewport={"width": 1360, "height": 860})
        print(f"{'':42}{'moves':>6}{'median':>10}{'95%':>10}")
        for name, times in measure(page, address):
            median, slow = np.percentile(times, [50, 95])
            print(f"{name:42}{len(times):6}{median:7.1f} ms{slow:7.1f} ms")
    print(f"bundle: {len(gzip.compress(BUNDLE.read_bytes())) / 1000:.0f} kB gzipped")


if __name__ == "__main__":
    main()
