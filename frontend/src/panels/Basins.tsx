import { Axes } from "../draw/Axes.tsx";
import { number } from "../draw/format.ts";
import { type Point, polyline } from "../draw/geometry.ts";
import { usePointing } from "../draw/pointer.ts";
import { extent, linear, padded } from "../draw/scale.ts";
import { blend } from "../draw/theme.ts";
import { useSize } from "../draw/useSize.ts";
import type { Column } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { tidy } from "../stage/gestures.ts";
import { Panel } from "./Panel.tsx";

const CURVE = 96;
const ROW = 46;
const MINIMA_NAMED = 8;

/** Stretches of equal values, as [first index, index after the last, value]. */
function stretches(values: Column): number[][] {
  const found: number[][] = [];
  values.forEach((value, i) => {
    if (found.at(-1)?.[2] === value) found.at(-1)![1] = i + 1;
    else found.push([i, i + 1, value]);
  });
  return found;
}

/** For every start on a curve, the minimum where each method comes to rest. */
export function Basins() {
  const { host, scenario, landscape, label, theme, change } = useLab();
  const { value, error, waiting } = useAnswer("basins");
  const [ref, { width }] = useSize();
  const size = { width: width || 1, height: CURVE + ROW * scenario.methods.length };
  const x = linear(landscape.view[0], [0, size.width]);
  const y = linear(padded(extent([landscape.losses]), 0.12), [CURVE, 0]);
  const curve = Array.from(
    landscape.losses,
    (loss, i): Point => [size.width * i / (landscape.columns - 1), y(loss)],
  );
  const colour = (depth: number) =>
    blend(theme.palette.depths, depth / Math.max(1, value!.minima.length - 1));

  const choose = usePointing(([left]) =>
    host.live && change({ start: [tidy(x.invert(left), x.domain)] })
  );

  return (
    <Panel
      title="Where each start ends"
      tools={host.live && <small>click to start there</small>}
      error={error}
      waiting={waiting}
    >
      <div class="chart" ref={ref} {...choose}>
        <svg width={width} height={size.height + 22} role="img" aria-label="Map of basins">
          <path class="curve thin" d={polyline(curve)} />
          {value?.minima.map(({ position, loss }, depth) => (
            <circle
              key={depth}
              class="ball"
              cx={x(position)}
              cy={y(loss)}
              r={6.5}
              fill={colour(depth)}
            />
          ))}
          {Object.entries(value?.ends ?? {}).map(([method, ends], i) => (
            <g key={method} transform={`translate(0 ${CURVE + i * ROW})`}>
              <text class="lane-name" y={13} fill={theme.text(method)}>
                {label(method)}
              </text>
              <text class="share" x={size.width} y={13}>
                {Math.round(
                  100 * ends.filter((end) =>
                    end === 0
                  ).length / ends.length,
                )}% end in the deepest
              </text>
              {stretches(ends).map(([from, to, depth]) => (
                <rect
                  key={from}
                  x={size.width * from / ends.length}
                  y={19}
                  width={size.width * (to - from) / ends.length}
                  height={20}
                  fill={depth < 0 ? "#8883" : colour(depth)}
                  shape-rendering="crispEdges"
                />
              ))}
            </g>
          ))}
          <path
            class="cursor"
            d={`M${x(scenario.start[0])} 0v${CURVE}${
              `m0 17v24m0 ${ROW - 41}`.repeat(scenario.methods.length)
            }`}
          />
          <Axes x={x} size={size} />
        </svg>
      </div>
      <p class="note">
        A start has the colour of the minimum it ends in. Grey has not come to rest in view.
      </p>
      <ul class="key">
        {value?.minima.slice(0, MINIMA_NAMED).map(({ position, loss }, depth) => (
          <li key={depth}>
            <span class="swatch" style={{ background: colour(depth) }} />
            at {number(position, 3)}, loss {number(loss, 3)}
          </li>
        ))}
      </ul>
    </Panel>
  );
}
