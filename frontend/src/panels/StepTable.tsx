import { Switch } from "../controls/Switch.tsx";
import { number } from "../draw/format.ts";
import { clamp } from "../draw/scale.ts";
import type { Column, DetailedRun, Method } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { row } from "../stage/plot.ts";
import { Panel } from "./Panel.tsx";

/** A heading, its columns, and how many updates they lag: update k uses gradient k − 1. */
type Field = [heading: string, columns: Column[], lag: number];

function fieldsOf(run: DetailedRun, method: Method, torch: boolean, wide: boolean): Field[] {
  const slope: Field[] = wide ? [["gradient", run.gradients, 1]] : [];
  const loss: Field[] = wide ? [["loss", [run.losses], 0]] : [];
  if (torch && run.buffers) {
    return [...slope, ["buffer", run.buffers, 0], ["parameter", run.lookaheads, 0]];
  }
  const ahead: Field[] = method.looks_ahead ? [["next lookahead", run.lookaheads, 0]] : [];
  return [
    ...slope,
    ["velocity", run.velocities, 0],
    ["position", run.positions, 0],
    ...ahead,
    ...loss,
  ];
}

/** The rows around the update on screen. The download has every row and every digit. */
export function StepTable() {
  const { value: runs = [], error, waiting } = useAnswer("steps");
  const { scenario, lesson, landscape, catalog, theme, change } = useLab();
  const wide = lesson.below.includes("steps");
  const { updates, steps, torch } = scenario;
  const rows = wide ? 5 : 7;
  const first = clamp(updates - (rows - 2), 0, Math.max(0, steps + 1 - rows));
  const shown = Array.from({ length: Math.min(rows, steps + 1) }, (_, i) => first + i);
  const groups = runs.map((run) => fieldsOf(run, catalog.methods[run.method], torch, wide));
  const names = scenario.axes.map((axis) => landscape.coordinates[axis]);
  const digits = scenario.axes.length > 1 ? 5 : 7;
  return (
    <Panel
      error={error}
      waiting={waiting}
      title={scenario.axes.length > 1 ? `Step table, ${names.join(" above ")}` : "Step table"}
      tools={wide
        ? (
          <span class="switches">
            <Switch field="parts" label="Draw the parts of a step" />
            <Switch field="torch" label="What PyTorch stores" />
          </span>
        )
        : <small>to {digits} digits</small>}
    >
      <div class="scroller" tabIndex={0} role="group" aria-label="Step table">
        <table class="steps">
          <thead>
            <tr>
              <td />
              {runs.map(({ method }, i) => (
                <th
                  key={method}
                  scope="colgroup"
                  colSpan={groups[i].length}
                  style={{ color: theme.text(method), "--method": theme.line(method) }}
                >
                  {catalog.methods[method].label}
                </th>
              ))}
            </tr>
            <tr>
              <th scope="col" aria-label="update">k</th>
              {groups.flat().map(([heading], i) => <th key={i} scope="col">{heading}</th>)}
            </tr>
          </thead>
          <tbody>
            {shown.map((update) => (
              <tr
                key={update}
                class={update > updates ? "to-come" : undefined}
                aria-current={update === updates}
                onClick={() => change({ updates: update })}
              >
                <th scope="row">{update}</th>
                {groups.flat().map(([, columns, lag], i) => {
                  const values = row(columns, update - lag);
                  const known = update <= updates && values[0] !== undefined;
                  return (
                    <td key={i}>
                      {known ? values.map((value) => number(value, digits)).join("\n") : "·"}
                    </td>
                  );
                })}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </Panel>
  );
}
