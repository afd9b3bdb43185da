/** The panels that plot a run against its updates. */

import { useMemo } from "preact/hooks";
import { Switch } from "../controls/Switch.tsx";
import { number, plural, typeset } from "../draw/format.ts";
import type { Bounds, Column, Run } from "../model/answers.ts";
import { useDrawnLab, useLab } from "../model/lab.ts";
import { useCoordinates, useLettering, useNotation } from "../model/notation.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { Calls, useEffort } from "./Calls.tsx";
import { Chart, DASHES } from "./Chart.tsx";
import { Panel } from "./Panel.tsx";

export function Loss() {
  const { runs, scenario: { log_log, bound } } = useLab();
  const { byCalls, words } = useEffort();
  const showsRate = log_log || bound.length > 0;
  const { value, error, waiting } = useAnswer("bounds", { paused: !showsRate });
  const { floor, curves }: Bounds = showsRate && value || { floor: 0, curves: [] };
  const series = useMemo(() =>
    runs.map(({ method, losses, excess, restarts }) => ({
      method,
      // Rounding can put a loss a hair below the minimum.
      values: excess ?? (floor ? losses.map((loss) => Math.max(0, loss - floor)) : losses),
      marks: restarts,
    })), [runs, floor]);
  const log = series.every(({ values }) => values[0] > 0 && !values.some((loss) => loss < 0));
  const restarted = runs.some(({ restarts }) => restarts.length);
  const title = runs[0].excess
    ? "Loss above the best fit"
    : floor
    ? "Loss above the minimum"
    : "Loss";
  return (
    <Panel
      title={title}
      waiting={showsRate && waiting}
      tools={
        <span class="switches">
          <small>{restarted && !byCalls ? "rings mark restarts" : words}</small>
          {(log || log_log) && <Switch field="log_log" label="Log-log" />}
        </span>
      }
    >
      <Chart
        label={`Each method's loss ${words}`}
        series={series}
        log={log}
        logUpdates={log_log}
        byCalls={byCalls}
        bounds={error ? undefined : curves}
      />
      <Calls />
      {!error && curves.length > 0 && (
        <ul class="key bounds">
          {curves.map(({ label }, i) => (
            <li key={i}>
              <svg width="28" height="8" aria-hidden="true">
                <path class="bound" d="M0 4H28" stroke-dasharray={DASHES[i]} />
              </svg>
              {label}
            </li>
          ))}
        </ul>
      )}
      {showsRate && error && <p class="refusal">{error}</p>}
    </Panel>
  );
}

export const Speed = () => <SpeedTowards terminal={null} />;

export function SpeedTowards({ terminal }: { terminal?: number | null }) {
  const { runs } = useDrawnLab();
  const { mu } = useNotation();
  const level = terminal
    ? { value: terminal, text: `η·|g|/(1 − ${mu}) = ${number(terminal, 4)}` }
    : undefined;
  return (
    <Panel title="Speed" tools={<small>length of each step</small>}>
      <Chart
        label="Each method's speed by update"
        series={runs.map(({ method, speeds }) => ({ method, values: speeds }))}
        level={level}
      />
    </Panel>
  );
}

function PerCoordinate<R extends Run>(
  { title, runs, columns }: { title: string; runs: R[]; columns(run: R): Column[] },
) {
  const { scenario } = useDrawnLab();
  const coordinates = useCoordinates();
  return (
    <>
      {scenario.axes.map((axis, i) => {
        const name = `${title} ${coordinates[axis]}`;
        return (
          <Panel key={axis} title={name} tools={<small>by update</small>}>
            <Chart
              label={`${name} by update`}
              series={runs.map((run) => ({ method: run.method, values: columns(run)[i] }))}
            />
          </Panel>
        );
      })}
    </>
  );
}

export function Position() {
  const { runs, landscape } = useDrawnLab();
  const title = landscape.abilities.tunes_each_method ? "Trained weight of" : "Position in";
  return <PerCoordinate title={title} runs={runs} columns={(run) => run.positions} />;
}

export function Velocity() {
  const { value } = useAnswer("steps");
  const { sign } = useNotation();
  const runs = useMemo(() =>
    (value ?? []).map((run) => ({
      ...run,
      velocities: run.velocities.map((column) => column.map((velocity) => sign * velocity)),
    })), [value, sign]);
  return <PerCoordinate title="Velocity in" runs={runs} columns={(run) => run.velocities} />;
}

export function Outcomes() {
  const { runs, label, theme } = useLab();
  const { value, error, waiting } = useAnswer("endings");
  const lettered = useLettering();
  return (
    <Panel title="How the runs end" {...{ error, waiting }}>
      <dl class="outcomes">
        {runs.map(({ method, reason }) => {
          const ending = value?.[method] ?? { reason, overshoots: 0 };
          return (
            <div key={method}>
              <dt style={{ color: theme.text(method) }}>{label(method)}</dt>
              <dd>
                {typeset(lettered(ending.reason))}{" "}
                {!!ending.overshoots && `It made ${plural(ending.overshoots, "overshoot")}.`}
              </dd>
            </div>
          );
        })}
      </dl>
    </Panel>
  );
}
