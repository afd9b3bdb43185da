import type { Scenario } from "./scenario.ts";

const SECONDS_FOR_A_RUN = 7;
const SLOWEST_UPDATES_PER_SECOND = 1.5;

/** Counts the updates to the end of the run, from 0 if it is already there. Returns its stop. */
export function playback(now: () => Scenario, show: (updates: number) => void, ended: () => void) {
  if (now().updates >= now().steps) show(0);
  let last = performance.now();
  let due = 0;
  let frame = requestAnimationFrame(function advance() {
    const { updates, steps } = now();
    const pace = Math.max(SLOWEST_UPDATES_PER_SECOND, steps / SECONDS_FOR_A_RUN);
    // A hidden tab gets no frames; it resumes where it was.
    due += pace * Math.min(performance.now() - last, 250) / 1000;
    last = performance.now();
    if (due >= 1) show(Math.min(steps, updates + Math.floor(due)));
    due %= 1;
    if (now().updates < steps) frame = requestAnimationFrame(advance);
    else ended();
  });
  return () => cancelAnimationFrame(frame);
}
