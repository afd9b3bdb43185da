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
MOVE_AND_WAIT = """async ([label, values, selector, attribute, until]) => {
  const root = document.querySelector("ravine-lab").shadowRoot;
  const input = root.querySelector(`input[aria-label="${label}"]`);
  const painted = (done) => requestAnimationFrame(() => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = done;
    port2.postMessage(null);
  });
  const times = [];
  for (const value of values) {
    if (until && root.querySelector(until)) break;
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


def timed(page, label, values, watched, until=None):
    return page.evaluate(MOVE_AND_WAIT, [label, list(values), *watched, until])


def measure(page, address):
    notches = [190 + move % 40 for move in range(MOVES)]  # Step sizes from 0.0009 to 0.002.
    page.goto(f"{address}#{SCENARIO}")
    page.locator(PATH[0]).wait_for(state="attached")
    compiling = timed(page, "Step size", notches * 10, PATH, until=MAP[0])
    settled(page)
    yield (
        "slider to path, 3 methods × 1,000 steps",
        timed(page, "Step size", notches, PATH),
        "30, 60",
    )
    yield "the same while the maps compile", compiling, ""
    page.locator(MAP[0]).scroll_into_view_if_needed()
    starts = [1 + move / 100 for move in range(1, 31)]
    yield "new start to both 128 × 128 maps", timed(page, "Start x", starts, MAP), "150"


def main():
    with running_lab("--port", "0") as address, chromium() as browser:
        page = browser.new_page(viewport={"width": 1360, "height": 860})
        print(f"{'':42}{'moves':>6}{'median':>10}{'95%':>10}  target (ms)")
        for name, times, target in measure(page, address):
            median, slow = np.percentile(times, [50, 95])
            print(f"{name:42}{len(times):6}{median:7.1f} ms{slow:7.1f} ms  {target}")
    print(f"bundle: {len(gzip.compress(BUNDLE.read_bytes())) / 1000:.0f} kB gzipped, target 250")


if __name__ == "__main__":
    main()
