import { Frame } from "../draw/Frame.tsx";
import { number } from "../draw/format.ts";
import { inside, type Point, polyline, type Size } from "../draw/geometry.ts";
import { Labels } from "../draw/Labels.tsx";
import { usePointing } from "../draw/pointer.ts";
import { clamp, extent, logarithmic, type Scale } from "../draw/scale.ts";
import type { Law as Answer } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { MethodHeading } from "./MethodHeading.tsx";
import { Panel } from "./Panel.tsx";

/** Updates against the condition number, on axes on which κ and √κ are straight lines. */
export function Law() {
  const { ruleLabel } = useLab();
  const { value, error, waiting } = useAnswer("law");
  const scales = ({ width, height }: Size) => ({
    x: logarithmic(extent([value!.smooth]), [0, width]),
    y: logarithmic([1, 1.5 * extent(value!.methods.map((one) => one.measured))[1]], [height, 0]),
  });
  return (
    <Panel
      title="Updates needed, by κ"
      tools={<small>dots measured, lines theory</small>}
      error={error}
      waiting={waiting}
    >
      <Frame
        label="Updates needed against the condition number"
        xTitle="condition number κ"
        height={200}
        scales={value && scales}
      >
        {(plot) => <Curves law={value!} {...plot} />}
      </Frame>
      {value && (
        <>
          <table class="tally">
            <thead>
              <tr>
                <th scope="col">At κ = {number(value.kappa, 4)}</th>
                <th scope="col">measured</th>
                <th scope="col">theory</th>
              </tr>
            </thead>
            <tbody>
              {value.methods.map(({ method, measured_here, theory_here }) => (
                <tr key={method}>
                  <MethodHeading method={method} scope="row" text={ruleLabel(method)} />
                  <td>{measured_here ?? "not run"}</td>
                  <td>{number(Math.ceil(theory_here ?? Infinity))}</td>
                </tr>
              ))}
            </tbody>
          </table>
          <p class="note">
            Each at its best, until {number(value.left)}{" "}
            of the distance is left. Theory counts only the slowest rate, and omits momentum's first
            swing outward.
          </p>
        </>
      )}
    </Panel>
  );
}

function Curves({ law, x, y, size }: { law: Answer; x: Scale; y: Scale; size: Size }) {
  const { host, scenario, theme, ruleLabel, change } = useLab();
  const { parameters } = scenario;
  const settable = host.live && Math.abs(parameters["κ"] / law.kappa - 1) < 1e-6;
  const choose = usePointing(([left]) => {
    const kappa = +clamp(x.invert(left), ...x.domain).toPrecision(2);
    if (settable) change({ parameters: { ...parameters, "κ": kappa } });
  }, { fingerDrags: true });
  const lines = law.methods.map(({ theory }) =>
    Array.from(theory, (updates, i): Point => [x(law.smooth[i]), y(updates)])
  );
  const names = law.methods.map(({ method, grows_as }, i) => ({
    at: lines[i][grows_as === "κ" ? 36 : 54],
    text: `${ruleLabel(method)} ∝ ${grows_as}`,
    colour: theme.text(method),
    strong: true,
    towards: i % 2 ? 60 : -135,
  }));
  return (
    <>
      {inside([x(law.kappa), 0], size) && (
        <path class="cursor" d={`M${x(law.kappa)} 0V${size.height}`} />
      )}
      {law.methods.map(({ method, measured, measured_here }, i) => (
        <g key={method} fill={theme.line(method)}>
          <path class="series" d={polyline(lines[i])} stroke={theme.line(method)} />
          {Array.from(
            measured,
            (updates, k) => <circle key={k} cx={x(law.kappas[k])} cy={y(updates)} r={2.8} />,
          )}
          {measured_here && <circle class="ball" cx={x(law.kappa)} cy={y(measured_here)} r={6} />}
        </g>
      ))}
      <Labels labels={names} size={size} avoid={lines.flat()} />
      {settable && <rect class="chart" fill="transparent" {...size} {...choose} />}
    </>
  );
}
