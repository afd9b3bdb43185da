import { number } from "../draw/format.ts";
import { useLab } from "../model/lab.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { MethodColumns } from "./MethodHeading.tsx";
import { Panel } from "./Panel.tsx";

const WEIGHTS_SHOWN = 3;

/** The rarest features' weights at the update on screen, as shares of their best values. */
export function Learnt() {
  const { scenario } = useLab();
  const { value, error, waiting } = useAnswer("weights");
  const weights = (value ?? []).filter(({ courses, best, share }) => courses && best && share)
    .toSorted((a, b) => a.share! - b.share!).slice(0, WEIGHTS_SHOWN);
  const methods = Object.keys(weights[0]?.courses ?? {});
  return (
    <Panel
      title="Share of each weight learnt"
      tools={<small>100% is the best fit</small>}
      error={error}
      waiting={waiting}
    >
      <table class="tally">
        <thead>
          <tr>
            <th scope="col">feature</th>
            <th scope="col">rows</th>
            <MethodColumns methods={methods} />
          </tr>
        </thead>
        <tbody>
          {weights.map(({ name, share, best, courses }) => (
            <tr key={name}>
              <th scope="row">{name}</th>
              <td>{number(100 * share!, 3)}%</td>
              {Object.entries(courses!).map(([method, course]) => {
                const weight = course[Math.min(scenario.updates, course.length - 1)];
                return <td key={method}>{number(Math.round(100 * weight / best!), 4)}%</td>;
              })}
            </tr>
          ))}
        </tbody>
      </table>
    </Panel>
  );
}
