import { Axes } from "../draw/Axes.tsx";
import { number } from "../draw/format.ts";
import { clamp, extent, logarithmic } from "../draw/scale.ts";
import { useSize } from "../draw/useSize.ts";
import { useLab } from "../model/lab.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { MethodHeading } from "./MethodHeading.tsx";
import { Panel } from "./Panel.tsx";

const ROW = 84;

/** The final loss under many seeds: one lucky run proves nothing. */
export function Seeds() {
  const { host, scenario, label, theme, change } = useLab();
  const { value: rows = [], error, waiting } = useAnswer("seeds");
  const [ref, { width }] = useSize();
  const size = { width: Math.max(1, width - 24), height: ROW * scenario.methods.length };
  const [low, high] = extent(rows.map(({ losses }) => losses), (loss) => loss > 0);
  const x = logarithmic([(low || 0.1) / 2, Math.min(high * 2, 1e308)], [0, size.width]);
  return (
    <Panel
      title={`Final loss under ${rows[0]?.losses.length ?? "many"} seeds`}
      tools={host.live && <small class="hint">click a dot to see its run</small>}
      error={error}
      waiting={waiting}
    >
      <div ref={ref}>
        <svg width={width} height={size.height + 22} role="img" aria-label="A dot for each seed">
          <g transform="translate(12 0)">
            <Axes x={x} size={size} />
            {rows.map(({ method, losses }, i) => {
              const lost = losses.filter((loss) => !Number.isFinite(loss)).length;
              return (
                <g key={method} transform={`translate(0 ${i * ROW})`}>
                  <text class="lane-name" x={-12} y={13} fill={theme.text(method)}>
                    {label(method)}
                    {lost > 0 && ` (${lost} diverged)`}
                  </text>
                  {Array.from(losses, (loss, seed) =>
                    Number.isFinite(loss) && (
                      <circle
                        key={seed}
                        class={seed === scenario.seed ? "seed chosen" : "seed"}
                        cx={clamp(x(Math.max(loss, 0)), 0, size.width)}
                        cy={24 + ((seed * 0.618 + 0.5) % 1) * (ROW - 34)}
                        r={seed === scenario.seed ? 5 : 3.5}
                        fill={theme.line(method)}
                        onClick={() => host.live && change({ seed })}
                      />
                    ))}
                </g>
              );
            })}
          </g>
        </svg>
      </div>
      <table class="tally">
        <thead>
          <tr>
            {["method", "lowest under", "median loss", `seed ${scenario.seed}`].map((heading) => (
              <th key={heading} scope="col">{heading}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map(({ method, losses, median, wins }) => (
            <tr key={method}>
              <MethodHeading method={method} scope="row" />
              <td>{wins} of {losses.length} seeds</td>
              <td>{number(median ?? Infinity, 3)}</td>
              <td>{scenario.seed < losses.length ? number(losses[scenario.seed], 3) : "·"}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </Panel>
  );
}
