import { number } from "../draw/format.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { MethodHeading } from "./MethodHeading.tsx";
import { Panel } from "./Panel.tsx";

/** What `ravine fit` would say of this race. */
export function Report() {
  const { value, error, waiting } = useAnswer("report");
  return (
    <Panel title="How the fit went" error={error} waiting={waiting}>
      {value && (
        <div class="report">
          <p>{value.model}</p>
          <table>
            <caption>{value.goal}</caption>
            <tbody>
              {value.methods.map(({ method, lr, origin, steps }) => (
                <tr key={method}>
                  <MethodHeading method={method} scope="row" />
                  <td>{steps}</td>
                  <td>η {number(lr)}, {origin}</td>
                </tr>
              ))}
            </tbody>
          </table>
          <p>
            <b>{value.soonest}</b> {value.verdict}
          </p>
          {value.notes.map((note) => <p key={note} class="note">{note}</p>)}
        </div>
      )}
    </Panel>
  );
}
