import { number, plural, setting, typeset } from "../draw/format.ts";
import { Label } from "../draw/Prose.tsx";
import type { Column, Milestone, Run } from "../model/answers.ts";
import { type Lab, updateOf, useLab } from "../model/lab.ts";
import { useLettering } from "../model/notation.ts";
import { ownSettings } from "../model/scenario.ts";
import { readoutsOf } from "../panels/Experiments.tsx";
import { frameAt, metricText, percent, titleOf } from "../training/metrics.ts";
import { row } from "./plot.ts";

/** Where each method stands, in words and numbers, and what goes wrong with any of them. */
export function Legend() {
  const { runs } = useLab();
  const lettered = useLettering();
  return (
    <>
      <div class="alarms" role="status">
        {runs.map(({ method, alarm }) => alarm && <p key={method}>{typeset(lettered(alarm))}</p>)}
      </div>
      <ul class="legend">{runs.map((run) => <Standing key={run.method} run={run} />)}</ul>
    </>
  );
}

function Standing({ run }: { run: Run }) {
  const lab = useLab();
  const lettered = useLettering();
  const { scenario, lesson, catalog, theme } = lab;
  const { tunes_each_method: isFitted, shows_coordinates: isDrawn } = lab.landscape.abilities;
  const dimension = isDrawn && !isFitted ? scenario.start?.length : 0;
  const update = updateOf(run, scenario);
  const at = row(run.positions ?? [], update);
  const scored = run.scored ? run.scored[frameAt(run.scored, update)] : update;
  const own = Object.entries(run.settings)
    .filter(([name]) =>
      scenario.tuned && (name === "lr" || name === "momentum") ||
      name in ownSettings(scenario, run.method) &&
        !((isFitted || !isDrawn) && name === "lr")
    )
    .map(([name, value]) => `${catalog.symbols[name] ?? name} ${setting(value, 3)}`)
    .filter((text) => !run.label.includes(text));
  const shows = (readout: string) => readoutsOf(lab).includes(readout);
  const ended = update === run.steps && run.outcome !== "unfinished";
  const badge = theme.palette.outcomes[run.outcome];
  // The reason for "converged" is the position and the loss, which this line has already.
  const explained = run.alarm || run.outcome === "converged" ||
    [...lesson.beside, ...lesson.below].includes("outcomes");
  return (
    <li data-method={run.method}>
      <span class="swatch" style={{ background: theme.line(run.method) }} />
      <b>{run.label}</b>
      {own.length > 0 && <span>{own.join(", ")}</span>}
      {dimension === 1 && (
        <span>
          at <data value={at[0]}>{number(at[0], scenario.parts ? 7 : 4)}</data>
        </span>
      )}
      {dimension === 2 && <span>at ({at.map((value) => number(value, 3)).join(", ")})</span>}
      <span>loss {number(run.losses[scored], isDrawn ? 4 : 3)}</span>
      {run.metrics && <Metrics metrics={run.metrics} update={scored} />}
      {scored < update && <span>as of update {number(scored)}</span>}
      {run.excess && <span>above the best fit by {number(run.excess[update], 3)}</span>}
      {shows("speed") && run.speeds && <span>speed {number(run.speeds[update], 4)}</span>}
      {shows("limit") && run.max_lr && <span>stable below η = {number(run.max_lr, 4)}</span>}
      {lesson.milestone && <span class="milestone">{reaching(lesson.milestone, run, lab)}</span>}
      {ended && (
        <span class="outcome" style={{ color: badge?.text, background: badge?.wash }}>
          {run.outcome}
        </span>
      )}
      {ended && !explained && <span class="reason">{typeset(lettered(run.reason))}</span>}
    </li>
  );
}

/** A classifier's held-out scores share one phrase. Any other loss lists its metrics by name. */
function Metrics({ metrics, update }: { metrics: Record<string, Column>; update: number }) {
  const { held_out_losses: losses, held_out_accuracies: accuracies } = metrics;
  if (losses && accuracies) {
    return (
      <span>held out: loss {number(losses[update], 3)}, {percent(accuracies[update])} right</span>
    );
  }
  return (
    <>
      {Object.entries(metrics).map(([name, values]) => (
        <span key={name}>{titleOf(name)} {metricText(name, values[update], 3)}</span>
      ))}
    </>
  );
}

/** When the run first passes the lesson's milestone, and whether it stays past it. */
function reaching({ label, of, below, above }: Milestone, run: Run, lab: Lab) {
  const axis = (lab.scenario.axes ?? []).findIndex((axis) =>
    lab.landscape.coordinates[axis] === of
  );
  const passed = Array.from(run.losses, (loss, update) => {
    const at = row(run.positions ?? [], update);
    const size = of === "loss" ? loss : of === "distance" ? Math.hypot(...at) : Math.abs(at[axis]);
    return size < (below ?? -Infinity) || size > (above ?? Infinity);
  });
  const [first, settled] = [passed.indexOf(true), passed.lastIndexOf(false) + 1];
  const goal = <Label text={label} />;
  if (first < 0) return <>not {goal} in {plural(run.steps, "update")}</>;
  if (first === settled) return <>{goal} at update {first}</>;
  const staying = passed.at(-1) ? `to stay from ${settled}` : "but not to stay";
  return <>{goal} at update {first}, {staying}</>;
}
