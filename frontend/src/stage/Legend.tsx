import { number } from "../draw/format.ts";
import type { Run } from "../model/answers.ts";
import { updateOf, useLab } from "../model/lab.ts";

/** Where each method stands, in words and numbers; at the end of the run, how it ended. */
export function Legend() {
  const { runs } = useLab();
  return <ul class="legend">{runs.map((run) => <Standing key={run.method} run={run} />)}</ul>;
}

function Standing({ run }: { run: Run }) {
  const { scenario, catalog, theme } = useLab();
  const method = catalog.methods[run.method];
  const update = updateOf(run, scenario);
  const x = run.positions[0][update];
  const ownSetting = run.method in scenario.own && !scenario.table;
  const momentum = method.uses_momentum ? `, μ ${number(run.momentum, 3)}` : "";
  return (
    <li data-method={run.method}>
      <span class="swatch" style={{ background: theme.line(run.method) }} />
      <b>{method.label}</b>
      {ownSetting && <span>η {number(run.lr, 3)}{momentum}</span>}
      {scenario.start.length === 1 && (
        <span>
          at <data value={x}>{number(x, scenario.parts ? 7 : 4)}</data>
        </span>
      )}
      <span>loss {number(run.losses[update], 4)}</span>
      {update === run.steps && run.outcome !== "unfinished" && (
        <span class={`outcome ${run.outcome}`} title={run.reason}>{run.outcome}</span>
      )}
    </li>
  );
}
