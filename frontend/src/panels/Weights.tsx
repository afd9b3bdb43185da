import { number } from "../draw/format.ts";
import type { Weight } from "../model/answers.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { Chart } from "./Chart.tsx";
import { MethodColumns } from "./MethodHeading.tsx";
import { Panel } from "./Panel.tsx";

const rows = ({ share }: Weight) => share === null ? "" : `${number(100 * share, 2)}%`;

/** How each weight gets on, in its column's own units. Rare features come first. */
export function Weights() {
  const { value, error, waiting } = useAnswer("weights");
  const methods = Object.keys(value?.[0].last ?? {});
  return (
    <Panel
      title="Weights"
      tools={<small>per 1 of each column's own units</small>}
      error={error}
      waiting={waiting}
    >
      <div class="multiples">
        {value?.filter(({ courses }) => courses).map((weight) => (
          <div key={weight.name}>
            <h3>
              {weight.name}
              {(weight.share ?? 1) < 0.9 && <small>in {rows(weight)} of rows</small>}
              {weight.best !== null && <small>dashed: best fit, {number(weight.best, 4)}</small>}
            </h3>
            <Chart
              label={`The weight of ${weight.name} by update`}
              series={Object.entries(weight.courses!).map(([method, values]) => ({
                method,
                values,
              }))}
              level={weight.best === null ? undefined : { value: weight.best }}
            />
          </div>
        ))}
      </div>
      <details>
        <summary>All {value?.length} weights, after the last update</summary>
        <div class="scroller" tabIndex={0} role="group" aria-label="All weights">
          <table class="steps">
            <thead>
              <tr>
                {["weight", "rows not zero", "best fit"].map((heading) => (
                  <th key={heading} scope="col">{heading}</th>
                ))}
                <MethodColumns methods={methods} />
              </tr>
            </thead>
            <tbody>
              {value?.map((weight) => (
                <tr key={weight.name}>
                  <th scope="row">{weight.name}</th>
                  <td>{rows(weight)}</td>
                  {[weight.best, ...Object.values(weight.last)].map((coefficient, i) => (
                    <td key={i}>{coefficient === null ? "none" : number(coefficient, 6)}</td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      </details>
    </Panel>
  );
}
