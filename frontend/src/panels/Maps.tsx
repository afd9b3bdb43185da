import { useMemo, useState } from "preact/hooks";
import { Axes } from "../draw/Axes.tsx";
import { number, plural } from "../draw/format.ts";
import { inside, type Point, polyline } from "../draw/geometry.ts";
import { Labels } from "../draw/Labels.tsx";
import { clamp, extent, linear, logarithmic } from "../draw/scale.ts";
import { ramp, rgb } from "../draw/theme.ts";
import { pointerAt, useWidth } from "../draw/useWidth.ts";
import type { StabilityMap } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import { omit, type Range, settingOf } from "../model/scenario.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { Panel } from "./Panel.tsx";

const MARGIN = { left: 44, right: 10, top: 6, bottom: 36 };
/** From the fewest updates to the most: viridis. */
const FAST = ["#fde725", "#7ad151", "#22a884", "#2a788e", "#414487"];
const PALETTES = {
  light: { short: ["#a9b3c9", "#eef0f4"], failed: "#f3d9cc" },
  dark: { short: ["#39425a", "#20252e"], failed: "#40291f" },
};

interface Ranges {
  steps: Range;
  losses: Range;
}

/** One pixel a cell. Both maps share their ranges, so that a colour means the same in each. */
function paint(map: StabilityMap, ranges: Ranges, palette: typeof PALETTES.light): string {
  const [columns, rows] = [map.lr.length, map.momentum.length];
  const image = new ImageData(columns, rows);
  const [fast, short, failed] = [FAST.map(rgb), palette.short.map(rgb), rgb(palette.failed)];
  const slowness = logarithmic(ranges.steps, [0, 1]);
  const [lowest, highest] = ranges.losses;
  const distance = (loss: number) => Math.log1p(1e6 * (loss - lowest) / (highest - lowest)) / 13.8;
  map.steps_to_target.forEach((steps, cell) => {
    const colour = map.failed[cell]
      ? failed
      : Number.isFinite(steps)
      ? ramp(fast, slowness(steps) || 0)
      : ramp(short, distance(map.losses[cell]) || 0);
    const at = 4 * ((rows - 1 - Math.floor(cell / columns)) * columns + cell % columns);
    image.data.set(colour, at);
    image.data[at + 3] = 255;
  });
  const canvas = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
  canvas.getContext("2d", { willReadFrequently: true })!.putImageData(image, 0, 0);
  return canvas.toDataURL();
}

/** The stability maps of heavy ball and Nesterov, for the loss and start on screen. */
export function Maps() {
  const { host, scenario, runs, theme } = useLab();
  const { value, error, waiting } = useAnswer("maps");
  const palette = PALETTES[theme.dark ? "dark" : "light"];
  const painted = useMemo(() => {
    if (!value) return undefined;
    const ranges = {
      steps: extent(value.maps.map((map) => map.steps_to_target), (steps) => steps > 0),
      losses: extent(value.maps.map((map) => map.losses), (loss) => loss <= runs[0].losses[0]),
    };
    return { ...ranges, images: value.maps.map((map) => paint(map, ranges, palette)) };
  }, [value, palette]);
  const reached = value?.maps.some((map) => map.steps_to_target.some(Number.isFinite));
  const gradient = (stops: string[]) => ({ background: `linear-gradient(90deg, ${stops})` });

  return (
    <Panel
      title="Stability maps"
      tools={host.live && <BestButton />}
      error={error}
      waiting={waiting}
    >
      {!value || !painted
        ? <p class="placeholder">Compiling this loss, then running every setting…</p>
        : (
          <>
            <p class="note">
              Each cell is a whole run of {plural(scenario.steps, "update")} from this start.
              {host.live && " Click one to set the sliders."}
            </p>
            <div class="maps">
              {value.maps.map((map, i) => (
                <Map key={map.method} map={map} image={painted.images[i]} />
              ))}
            </div>
            <ul class="key">
              {reached && (
                <li>
                  Reaches a loss of {number(value.target!, 3)} in {painted.steps[0]}
                  <span class="ramp" style={gradient(FAST)} />
                  {plural(painted.steps[1], "update")}
                </li>
              )}
              <li>
                <span class="ramp short" style={gradient(palette.short)} />Does not get there
              </li>
              <li>
                <span class="ramp short" style={{ background: palette.failed }} />Diverges
              </li>
              {value.maps[0].edge && (
                <li>
                  <span class="dashes" />Edge of stability, in theory
                </li>
              )}
            </ul>
          </>
        )}
    </Panel>
  );
}

function BestButton() {
  const { host, scenario, change } = useLab();
  const [state, setState] = useState("");
  async function tune() {
    setState("Searching…");
    try {
      const methods = [...new Set([...scenario.methods, "heavy-ball", "nesterov"])];
      change({ methods, own: await host.ask("best", { ...scenario, methods }) });
      setState("");
    } catch (error) {
      setState((error as Error).message);
    }
  }
  return (
    <span class="switches">
      <small role="status">{state}</small>
      <button type="button" class="primary" onClick={tune}>
        Give each method its best setting
      </button>
    </span>
  );
}

function Map({ map, image }: { map: StabilityMap; image: string }) {
  const { host, scenario, catalog, theme, change } = useLab();
  const [ref, width] = useWidth();
  const [hover, setHover] = useState<number>();
  const { method, lr, momentum, best } = map;
  const size = {
    width: Math.max(1, width - MARGIN.left - MARGIN.right),
    height: Math.round(clamp(width * 0.5, 190, 300)),
  };
  // A cell's setting is at its centre.
  const [cellWidth, cellHeight] = [size.width / lr.length, size.height / momentum.length];
  const x = logarithmic([lr[0], lr.at(-1)!], [cellWidth / 2, size.width - cellWidth / 2]);
  const y = linear([momentum[0], momentum.at(-1)!], [size.height - cellHeight / 2, cellHeight / 2]);
  const setting = settingOf(scenario, method);
  const here: Point = [x(setting.lr), y(setting.momentum)];
  const edge = map.edge && polyline(Array.from(map.edge, (at, i) => [x(at), y(momentum[i])]));

  function point(event: PointerEvent) {
    const [left, top] = pointerAt(event);
    const column = clamp(Math.floor(left / cellWidth), 0, lr.length - 1);
    const row = clamp(Math.floor((size.height - top) / cellHeight), 0, momentum.length - 1);
    setHover(row * lr.length + column);
    if (event.buttons !== 1 || !host.live) return;
    (event.currentTarget as Element).setPointerCapture(event.pointerId);
    const methods = [...new Set([...scenario.methods, method])];
    change({ lr: lr[column], momentum: momentum[row], methods, own: omit(scenario.own, method) });
  }

  const result = (steps: number | null, loss: number) =>
    Number.isFinite(steps) ? plural(steps!, "update") : `ends at ${number(loss, 3)}`;
  const caption = hover !== undefined
    ? `η ${number(lr[hover % lr.length])}, μ ${number(momentum[Math.floor(hover / lr.length)])}: ` +
      (map.failed[hover] ? "diverges" : result(map.steps_to_target[hover], map.losses[hover]))
    : best &&
      `best: η ${number(best.lr)}, μ ${number(best.momentum)}, ` +
        result(best.steps_to_target, best.loss);
  const label = catalog.methods[method].label;
  const bestAt: Point | null = best && [x(best.lr), y(best.momentum)];
  return (
    <div ref={ref} data-map={method}>
      <h3 style={{ color: theme.text(method) }}>
        {label} <small>{caption}</small>
      </h3>
      <svg
        width={width}
        height={size.height + MARGIN.top + MARGIN.bottom}
        role="img"
        aria-label={`${label}'s stability map over step size and momentum`}
      >
        <g transform={`translate(${MARGIN.left} ${MARGIN.top})`}>
          <image
            class="cells"
            href={image}
            {...size}
            preserveAspectRatio="none"
            onPointerDown={point}
            onPointerMove={point}
            onPointerLeave={() => setHover(undefined)}
          />
          <Axes x={x} y={y} size={size} xTitle="step size η" />
          <g class="axes">
            <text transform={`translate(-33 ${size.height / 2}) rotate(-90)`} text-anchor="middle">
              momentum μ
            </text>
          </g>
          <g pointer-events="none">
            <svg {...size}>{edge && <path class="edge" d={edge} />}</svg>
            {bestAt && <path class="best" d={`M${bestAt}m0-5l5 5-5 5-5-5z`} />}
            {inside(here, size) && (
              <circle class="ball" cx={here[0]} cy={here[1]} r={6} fill={theme.line(method)} />
            )}
            <Labels
              size={size}
              labels={[
                ...inside(here, size) ? [{ at: here, text: "now", towards: -135 }] : [],
                ...bestAt ? [{ at: bestAt, text: "best" }] : [],
              ]}
            />
          </g>
        </g>
      </svg>
    </div>
  );
}
