/** A race is fair only if the methods are charted against what their updates cost. */

import { Switch } from "../controls/Switch.tsx";
import { useLab } from "../model/lab.ts";

/** What a chart of the loss runs along. A bound is a formula in the update, so it needs updates. */
export function useEffort() {
  const { runs, scenario } = useLab();
  const hasChoice = runs.some(({ calls }) => calls?.gradients) && !scenario.bound.length;
  const byCalls = hasChoice && scenario.by_gradient_calls;
  return { hasChoice, byCalls, words: byCalls ? "by gradient call" : "by update" };
}

/** Under such a chart: what each method asked for, if that is not one gradient an update. */
export function Calls() {
  const { runs, label, theme } = useLab();
  const { hasChoice } = useEffort();
  const counted = runs.filter(({ calls }) => calls);
  if (!counted.length) return null;
  return (
    <div class="switches calls">
      {hasChoice && <Switch field="by_gradient_calls" label="By gradient calls" />}
      {counted.map(({ method, calls }) => (
        <small key={method}>
          <b style={{ color: theme.text(method) }}>{label(method)}</b>: {calls!.total} in all
        </small>
      ))}
    </div>
  );
}
