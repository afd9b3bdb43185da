import { useMemo } from "preact/hooks";
import { Axes } from "../draw/Axes.tsx";
import { type Point, polyline } from "../draw/geometry.ts";
import { Ball, lineWidth } from "../draw/marks.tsx";
import { usePointing } from "../draw/pointer.ts";
import { clamp, extent, linear, logarithmic, padded, type Scale } from "../draw/scale.ts";
import { useSize } from "../draw/useSize.ts";
import type { BoundCurve, Column } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import type { Range } from "../model/scenario.ts";

export interface Series {
  method: string;
  values: Column;
  /** Updates to mark with a ring. */
  marks?: number[];
  /** A second line of the same method. */
  dashed?: boolean;
}

interface Props {
  label: string;
  series: Series[];
  log?: boolean;
  /** Logarithmic updates, which begin at 1. */
  logUpdates?: boolean;
  /** Against each method's gradient calls, in place of its updates. */
  byCalls?: boolean;
  /** Dashed curves, in the order of `DASHES`. */
  bounds?: BoundCurve[];
  /** A dashed line across the chart. */
  level?: { value: number; text?: string };
  /** One of a stack of low charts, which have no scale, and updates only under the last. */
  strip?: "inner" | "last";
}

export const DASHES = ["7 4", "1.5 3.5", "9 3 1.5 3", "3 3"];

const MARGINS = {
  whole: { left: 50, right: 16, top: 8, bottom: 20 },
  inner: { left: 6, right: 16, top: 2, bottom: 2 },
  last: { left: 6, right: 16, top: 2, bottom: 20 },
};

/** Every run fits whole, except that a diverging one leaves by the edge rather than squash them. */
function domainOf({ series, log, level, bounds = [] }: Props, diverged: string[]): Range {
  const levels = level ? [level.value] : [];
  const whole = series.filter(({ method }) => !diverged.includes(method));
  const sizing = whole.length
    ? whole.map(({ values }) => values)
    : series.map(({ values }) => values.subarray(0, 3));
  const largest = Math.max(...extent([...sizing, levels]).map(Math.abs));
  const cap = largest * (whole.length ? 3 : 1e3) * (log ? 1e3 : 1) || Infinity;
  const fits = (value: number) => Math.abs(value) <= cap && (!log || value > 0);
  const columns = [...series.map(({ values }) => values), levels];
  const [low] = extent(columns, fits);
  // A bound may raise the top. One that falls far below the runs leaves by the bottom.
  const [, high] = extent([...columns, ...bounds.map(({ values }) => values.subarray(1))], fits);
  if (!log) return padded([low, high], 0.06);
  const exponents = padded(
    [Math.max(low, high * 1e-20, 1e-300), high].map(Math.log10) as Range,
    0.04,
  );
  return exponents.map((exponent) => 10 ** Math.min(exponent, 308)) as Range;
}

/** Where a series' update lies along the chart. */
type Along = (update: number) => number;

const byUpdate: Along = (update) => update;

/** At most the lowest and the highest value in each narrow column. */
function thinned(values: Column, along: Along, x: Scale, y: Scale): Point[] {
  const points: Point[] = [];
  let next = 0;
  while (next < values.length && along(next) < x.domain[0]) next++;
  while (next < values.length) {
    const columnEnd = x.invert(x(along(next)) + 1.5);
    let [low, high] = [next, next];
    for (next++; next < values.length && along(next) < columnEnd; next++) {
      if (values[next] < values[low]) low = next;
      if (values[next] > values[high]) high = next;
    }
    for (const i of low === high ? [low] : [Math.min(low, high), Math.max(low, high)]) {
      points.push([x(along(i)), clamp(y(values[i]), -3000, 3000)]);
    }
  }
  return points;
}

function nearestUpdate(along: Along, place: number, steps: number): number {
  let update = 0;
  while (update < steps && (along(update) + along(update + 1)) / 2 <= place) update++;
  return update;
}

/** Values against updates. What is still to come is faint, and dragging across it scrubs. */
export function Chart(props: Props) {
  const { label, series, log, logUpdates, byCalls, bounds, level, strip } = props;
  const margin = MARGINS[strip ?? "whole"];
  const { scenario: { steps, updates }, runs, theme, change } = useLab();
  const diverged = runs.filter(({ outcome }) => outcome === "diverged").map(({ method }) => method);
  const [ref, { width, height: outer }] = useSize();
  const size = {
    width: Math.max(1, width - margin.left - margin.right),
    height: Math.max(1, outer - margin.top - margin.bottom),
  };
  const alongs = series.map(({ method }): Along => {
    const calls = byCalls && runs.find((run) => run.method === method)?.calls?.gradients;
    return calls ? (update) => calls[Math.min(update, calls.length - 1)] : byUpdate;
  });
  /** That of the method which goes farthest. It sets the scale, and is the one that is scrubbed. */
  const longest = alongs.reduce((a, b) => b(steps) > a(steps) ? b : a, alongs[0] ?? byUpdate);
  const end = Math.max(1, longest(steps));
  const { x, y, lines, limits } = useMemo(() => {
    const x = logUpdates
      ? logarithmic([1, Math.max(2, end)], [0, size.width])
      : linear([0, end], [0, size.width]);
    const y = (log ? logarithmic : linear)(domainOf(props, diverged), [size.height, 0]);
    const lines = series.map(({ values }, i) => polyline(thinned(values, alongs[i], x, y)));
    const limits = (bounds ?? []).map(({ values }) => polyline(thinned(values, byUpdate, x, y)));
    return { x, y, lines, limits };
  }, [
    series.length,
    diverged.join(),
    ...series.map(({ values }) => values),
    end,
    byCalls,
    width,
    outer,
    log,
    logUpdates,
    level?.value,
    bounds?.[0],
  ]);
  const across = (along: Along, update: number) => clamp(x(along(update)), 0, size.width);

  const scrub = usePointing(
    ([left]) => change({ updates: nearestUpdate(longest, x.invert(left - margin.left), steps) }),
    { fingerDrags: true },
  );

  const drawn = series.map(({ method, values, marks, dashed }, i) => (
    <g key={[method, dashed].join()} stroke={theme.line(method)}>
      <path
        class="series"
        d={lines[i]}
        stroke-width={dashed ? 1.2 : lineWidth(i, series.length) - 0.2}
        stroke-dasharray={dashed ? "4 3" : undefined}
      />
      {marks?.slice(0, 200).filter((at) =>
        Number.isFinite(x(alongs[i](at)) + y(values[at]))
      ).map((at) => (
        <circle
          key={at}
          class="touch"
          cx={x(alongs[i](at))}
          cy={y(values[at])}
          r={3}
        />
      ))}
    </g>
  ));
  return (
    <div class="chart fills" ref={ref} {...scrub}>
      <svg width={width} height={outer} role="img" aria-label={label}>
        <g transform={`translate(${margin.left} ${margin.top})`}>
          {strip !== "inner" && <Axes x={x} y={strip ? undefined : y} size={size} grid wholeX />}
          {level && (
            <g transform={`translate(0 ${y(level.value)})`}>
              <path class="level" d={`M0 0H${size.width}`} />
              <text class="label level-name" x={6} y={y(level.value) < 30 ? 16 : -6}>
                {level.text}
              </text>
            </g>
          )}
          {limits.length > 0 && (
            <svg {...size}>
              {limits.map((d, i) => (
                <path key={i} class="bound" d={d} stroke-dasharray={DASHES[i]} />
              ))}
            </svg>
          )}
          {updates < steps && <svg {...size} class="to-come">{drawn}</svg>}
          {drawn.map((line, i) => (
            <svg key={line.key} width={across(alongs[i], updates)} height={size.height}>{line}</svg>
          ))}
          {updates < steps && (
            <path class="cursor" d={`M${across(longest, updates)} 0V${size.height}`} />
          )}
          {series.map(({ method, values, dashed }, i) => {
            const at = Math.min(updates, values.length - 1, steps);
            if (dashed || alongs[i](at) < x.domain[0]) return null;
            const [left, top] = [across(alongs[i], at), y(values[at])];
            const [colour, off] = [theme.line(method), top < 0 ? -1 : +(top > size.height)];
            return off
              ? (
                <path
                  key={method}
                  fill={colour}
                  d={`M${left - 4} ${clamp(top, 0, size.height) - 4 * off}h8l-4 ${7 * off}z`}
                />
              )
              : <Ball key={method} at={[left, top]} size={size} colour={colour} radius={4} />;
          })}
        </g>
      </svg>
    </div>
  );
}
