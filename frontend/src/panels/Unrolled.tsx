import type { ComponentChildren } from "preact";
import { number, operand } from "../draw/format.ts";
import type { DetailedRun, Memory } from "../model/answers.ts";
import { updateOf, useDrawnLab } from "../model/lab.ts";
import { useNotation } from "../model/notation.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { Panel } from "./Panel.tsx";

const TERMS_IN_FULL = 4;

/** A term for each age of gradient, oldest first. A long sum leaves out its middle. */
function Sum({ count, term }: { count: number; term(age: number): ComponentChildren }) {
  const ages = count > TERMS_IN_FULL
    ? [count - 1, NaN, 1, 0]
    : Array.from({ length: count }, (_, i) => count - 1 - i);
  return (
    <>
      {ages.map((age, i) => (
        <>
          {i > 0 && " "}
          <span class="term">{i > 0 && "+ "}{Number.isNaN(age) ? "…" : term(age)}</span>
        </>
      ))}
    </>
  );
}

/** The velocity written out as a sum of past gradients, and the series that their weights form. */
export function Unrolled() {
  const { scenario, landscape, theme, label } = useDrawnLab();
  const { value, error, waiting } = useAnswer("memory");
  const steps = useAnswer("steps");
  const run = steps.value?.find(({ method }) => method === value?.method);
  const along = scenario.start.length > 1 && `, along ${landscape.coordinates[scenario.axes[0]]}`;
  const lacking = value && !value.method ? "Add heavy ball or Nesterov to the methods." : undefined;
  // The two answers come one after the other, and the older may be of a shorter run.
  const k = run && value ? Math.min(updateOf(run, scenario), value.weights.length) : 0;
  return (
    <Panel
      title="The velocity, unrolled"
      tools={run && (
        <small style={{ color: theme.text(run.method) }}>{label(run.method)}{along}</small>
      )}
      error={error ?? steps.error ?? lacking}
      waiting={waiting || steps.waiting}
    >
      {run && value && <Written run={run} memory={value} k={k} />}
    </Panel>
  );
}

function Written({ run, memory, k }: { run: DetailedRun; memory: Memory; k: number }) {
  const { mu, sign } = useNotation();
  const { weights, sums, total } = memory;
  const minus = sign > 0 ? "−" : "";
  const power = (age: number) =>
    age > 0 && <span class="momentum">{mu}{age > 1 && <sup>{age}</sup>}</span>;
  const symbolic = (age: number) => (
    <>
      {power(age)}g<sub>{k - 1 - age}</sub>
    </>
  );
  const filled = (age: number) => (
    <>
      {age > 0 && <span class="momentum">{number(weights[age], 4)}</span>}
      {`${age > 0 ? " × " : ""}${operand(run.gradients[0][k - 1 - age], 4)}`}
    </>
  );
  if (k === 0) {
    return (
      <p class="unrolled">
        It starts at rest, with v<sub>0</sub> = 0. Move Updates.
      </p>
    );
  }
  return (
    <>
      <p class="unrolled">
        <span>
          v<sub>{k}</sub>
        </span>
        <span>
          = {minus}η(<Sum count={k} term={symbolic} />)
        </span>
        <span>
          = {minus}
          {number(+run.settings.lr, 4)} × (<Sum count={k} term={filled} />)
        </span>
        <b>= {number(sign * run.velocities[0][k], 4)}</b>
      </p>
      <p class="note">
        The weights are a geometric series: <Sum count={k} term={(age) => power(age) || 1} />{" "}
        {total === null ? "" : <span class="term">= (1 − {power(k)})/(1 − {mu})</span>}{" "}
        <span class="term">
          = <b>{number(sums[k], 4)}</b>
        </span>, {total === null ? "which grows without end." : (
          <>
            on its way to{" "}
            <span class="term">
              1/(1 − {mu}) = <b>{number(total, 4)}</b>
            </span>.
          </>
        )}
      </p>
    </>
  );
}
