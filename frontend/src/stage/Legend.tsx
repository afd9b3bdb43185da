import { number, point } from "../draw/format.ts";
import type { Run } from "../model/answers.ts";
import { updateOf, useLab } from "../model/lab.ts";
import { row } from "./plot.ts";

/** Where each method stands, in words and numbers; at the end of the run, how it ended. */
export function Legend() {
  const { runs } = useLab();
  return <ul class="legend">{runs.map((run) => <Standing key={run.method} run={run} />)}</ul>;
}

function Standing({ run }: { run: Run }) {
  const { scenario, catalog, theme } = useLab();
  const method = catalog.methods[run.method];
  const update = updateOf(run, scenario);
  const position = row(run.positions, update);
  const momentum = method.uses_momentum ? `, μ ${number(run.momentum, 3)}` : "";
  return (
    <li data-method={run.method}>
      <span class="swatch" style={{ background: theme.line(run.method) }} />
      <b>{method.label}</b>
      {run.method in scenario.own && <span>η {number(run.lr, 3)}{momentum}</span>}
      {scenario.start.length <= 2 && (
        <span>
          at <output aria-live="off">{point(position, position.length > 1 ? 3 : 7)}</output>
        </span>
      )}
      <span>loss {number(run.losses[update], 3)}</span>
      {update === run.steps && (
        <span class={`outcome ${run.outcome}`} title={run.reason}>{run.outcome}</span>
      )}
    </li>
  );
}
