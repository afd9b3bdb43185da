/** The panels that plot a model's training against their updates. */

import { useMemo } from "preact/hooks";
import { number } from "../draw/format.ts";
import type { Column, TrainingRun } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { Calls, useEffort } from "../panels/Calls.tsx";
import { Chart } from "../panels/Chart.tsx";
import { MethodHeading } from "../panels/MethodHeading.tsx";
import { Panel } from "../panels/Panel.tsx";
import { frameAt } from "./metrics.ts";

/** The main picture of a loss that has neither coordinates to show nor a picture of its own. */
export function LossStage() {
  const { landscape, runs } = useLab();
  const { byCalls, words } = useEffort();
  const series = runs.map(({ method, losses }) => ({ method, values: losses }));
  const log = series.every(({ values }) => values.every((loss) => !(loss <= 0)));
  return (
    <div class="stage">
      <div class="stage-head">
        <span class="as-read" tabIndex={0}>{landscape.reading}</span>
      </div>
      <div class="room">
        <div class="half picture">
          <Chart label={`Each method's loss ${words}`} {...{ series, log, byCalls }} />
          <Calls />
        </div>
      </div>
    </div>
  );
}

function Pair(
  { title, log, columns }: { title: string; log?: boolean; columns(run: TrainingRun): Column[] },
) {
  const { byCalls, words } = useEffort();
  const series = (useLab().runs as TrainingRun[]).flatMap((run) =>
    columns(run).map((values, i) => ({ method: run.method, values, dashed: i > 0 })).filter((
      { values },
    ) => values)
  );
  return (
    <Panel title={title} tools={<small>solid: training · dashed: held-out</small>}>
      <Chart label={`${title} ${words}, in training and held out`} {...{ series, log, byCalls }} />
      <Calls />
    </Panel>
  );
}

export const HeldOut = () => (
  <Pair title="Loss" log columns={(run) => [run.losses, run.metrics.held_out_losses]} />
);

export const Accuracy = () => (
  <Pair
    title="Share right"
    columns={(run) => [run.metrics.accuracies, run.metrics.held_out_accuracies]}
  />
);

/** A value for every update, on straight lines between the frames. */
function joined(frames: number[], values: Column): Column {
  const all = new Float64Array(frames.at(-1)! + 1).fill(values.at(-1)!);
  frames.slice(1).forEach((end, i) => {
    for (let update = frames[i]; update < end; update++) {
      const share = (update - frames[i]) / (end - frames[i]);
      all[update] = values[i] + share * (values[i + 1] - values[i]);
    }
  });
  return all;
}

export function Curvature() {
  const { scenario } = useLab();
  const { value = [], error, waiting } = useAnswer("curvature");
  const series = useMemo(
    () =>
      value.flatMap(({ method, frames, tops, limits }) => [
        { method, values: joined(frames, tops) },
        ...limits.some(Number.isFinite)
          ? [{ method, values: joined(frames, limits), dashed: true }]
          : [],
      ]),
    [value],
  );
  return (
    <Panel
      title="Top curvature"
      tools={<small>dashed: each method's limit</small>}
      {...{ error, waiting }}
    >
      <div class="half">
        <Chart label="The top curvature by update, and each method's limit" series={series} log />
      </div>
      <p class="note">
        In its steepest direction the loss is a parabola of this curvature. Past a method's limit,
        2/η for plain descent, the steps swing ever wider until they land somewhere flatter.
      </p>
      <table class="tally">
        <thead>
          <tr>
            {["method", "limit", "at the start", "highest", "now"].map((heading) => (
              <th key={heading} scope="col">{heading}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {value.map(({ method, frames, tops, limits }) => {
            const frame = frameAt(frames, scenario.updates);
            const highest = Math.max(...tops.filter(Number.isFinite));
            return (
              <tr key={method} data-method={method}>
                <MethodHeading method={method} scope="row" />
                <td>{Number.isNaN(limits[frame]) ? "none" : number(limits[frame], 3)}</td>
                {[tops[0], highest, tops[frame]].map((top, i) => <td key={i}>{number(top, 2)}</td>)}
              </tr>
            );
          })}
        </tbody>
      </table>
    </Panel>
  );
}
