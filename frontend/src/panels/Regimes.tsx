import { useMemo } from "preact/hooks";
import { Frame, type Framed } from "../draw/Frame.tsx";
import { number } from "../draw/format.ts";
import { inside, type Point, polyline, type Size } from "../draw/geometry.ts";
import { Labels, textWidth } from "../draw/Labels.tsx";
import { usePointing } from "../draw/pointer.ts";
import { clamp, linear, logarithmic, squareRoot } from "../draw/scale.ts";
import type { Column, Regimes as Answer } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import { useNotation } from "../model/notation.ts";
import { owning, ownSettings, type Settings } from "../model/scenario.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { imageOf, shading } from "./mapColours.ts";
import { Panel } from "./Panel.tsx";

/** The colours run from the best rate to one that closes this many times less of the gap. */
const SPAN = 40;

/** Sets a method's settings where it takes them from: its own, or the sliders that all share. */
export function useChoosing() {
  const { latest, change } = useLab();
  return (method: string, settings: Settings) => {
    const now = latest();
    const own = now.tuned || Object.keys(settings).some((name) => name in ownSettings(now, method));
    change(own ? owning(now, method, settings) : settings);
  };
}

/** How a bowl's error behaves at every step size and momentum, in theory. It is also a control. */
export function Regimes() {
  const { host, theme, ruleLabel } = useLab();
  const { mu } = useNotation();
  const { value, error, waiting } = useAnswer("regimes");
  const scales = ({ width, height }: Size) => ({
    x: squareRoot(value!.largest_lr, width),
    y: linear([0, 1], [height, 0]),
  });
  const ends = value?.is_round
    ? ["", ""]
    : [" along the flattest direction", " along the steepest"];
  return (
    <Panel
      title={value ? `${ruleLabel(value.method)}'s regimes` : "Regimes"}
      tools={host.live && <small class="hint">click to set η and {mu}</small>}
      error={error}
      waiting={waiting}
      half
    >
      <Frame
        label="Map of regimes over step size and momentum"
        xTitle="step size η"
        yTitle={`momentum ${mu}`}
        height={290}
        scales={value && scales}
      >
        {(plot) => <Territory map={value!} {...plot} />}
      </Frame>
      {value && (
        <ul class="key">
          <li>
            Slowest direction's rate: {number(value.best.rate, 3)}
            <span
              class="ramp"
              style={{ background: `linear-gradient(90deg, ${theme.palette.speeds})` }}
            />
            {number(1 - (1 - value.best.rate) / SPAN, 3)} or more
          </li>
          <li>Thin lines: critical damping{ends[0]}, and the onset of zigzags{ends[1]}.</li>
        </ul>
      )}
    </Panel>
  );
}

/** A name for each region, in the roomiest place between its edges, if it has room at all. */
function regionNames({ edges }: Answer, { x, y, size }: Framed) {
  const [creeping, zigzagging, stable] = [edges.creeping, edges.zigzagging, edges.stable]
    .map((edge) => Array.from(edge, x));
  const rows = stable.length;
  const regions: [string, (row: number) => number[]][] = [
    ["creeps", (i) => [0, Math.min(creeping[i], zigzagging[i])]],
    ["rings", (i) => [creeping[i], zigzagging[i]]],
    ["zigzags", (i) => [zigzagging[i], stable[i]]],
    ["diverges", (i) => [stable[i], size.width]],
  ];
  return regions.map(([text, between]) => {
    const places = stable.map((_, i) => {
      const [[from, to], top] = [between(i), y(i / (rows - 1))];
      // The thin region has only the bottom to be named in, so its neighbour keeps higher.
      const rise = text === "diverges" ? 0.5 : 3;
      const room = Math.min((to - from) / 2, 1.3 * top, rise * (size.height - top - 8));
      return { text, room, at: [(from + to) / 2, top] as Point };
    });
    return places.reduce((a, b) => b.room > a.room ? b : a);
  }).filter(({ text, room }) => room > textWidth(text) / 8);
}

function Territory({ map, ...plot }: Framed & { map: Answer }) {
  const { host, runs, theme, label } = useLab();
  const { x, y, size } = plot;
  const { rates, columns, edges, best } = map;
  const image = useMemo(() => {
    const slowness = logarithmic([1 - best.rate, (1 - best.rate) / SPAN], [0, 1]);
    const shade = shading(theme.palette.speeds);
    const colourOf = (cell: number) => shade(rates[cell] < 1 ? slowness(1 - rates[cell]) : 1);
    return imageOf(columns, rates.length / columns, colourOf);
  }, [map]);

  const choose = useChoosing();
  const pointing = usePointing(([left, top]) =>
    host.live && choose(map.method, {
      lr: +x.invert(clamp(left, 0, size.width)).toPrecision(3),
      momentum: +clamp(y.invert(top), 0, 1).toFixed(3),
    })
  );
  const line = (edge: Column) =>
    polyline(Array.from(edge, (lr, i): Point => [x(lr), y(i / (edge.length - 1))]));
  const marks = runs.filter(({ method }) => map.marked.includes(method))
    .map(({ method, settings: { lr, momentum = 0 } }) => ({
      method,
      at: [x(+lr), y(+momentum)] as Point,
    }))
    .filter(({ at }) => inside(at, size));
  const bestAt: Point = [x(best.lr), y(best.momentum)];
  const names = regionNames(map, plot);
  const isBest = (at: Point) => Math.hypot(at[0] - bestAt[0], at[1] - bestAt[1]) < 0.5;
  const labels = marks.map(({ method, at }) => ({
    at,
    text: label(method) + (isBest(at) ? ", at its best" : ""),
    colour: theme.text(method),
    strong: true,
  }));
  return (
    <>
      <image class="rates" href={image} {...size} preserveAspectRatio="none" {...pointing} />
      <g pointer-events="none">
        <path class="border" d={line(edges.creeping) + line(edges.zigzagging)} />
        <path
          fill={theme.palette.failed}
          d={`${line(edges.stable)}H${size.width}V${size.height}z`}
        />
        <path class="edge" d={line(edges.stable)} />
        {names.map(({ text, at: [left, top] }) => (
          <text key={text} class="label region" x={left} y={top + 4}>{text}</text>
        ))}
        <path class="best" d={`M${bestAt}m0-7l7 7-7 7-7-7z`} />
        {marks.map(({ method, at: [cx, cy] }) => (
          <circle key={method} class="ball" {...{ cx, cy }} r={5.5} fill={theme.line(method)} />
        ))}
        <Labels
          size={size}
          avoid={names.flatMap(({ at: [left, top] }) =>
            [-24, -16, -8, 0, 8, 16, 24].map((dx): Point => [left + dx, top])
          )}
          labels={[
            ...labels,
            ...marks.some(({ at }) => isBest(at)) ? [] : [{ at: bestAt, text: "best" }],
          ]}
        />
      </g>
    </>
  );
}
