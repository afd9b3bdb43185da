import { useMemo, useState } from "preact/hooks";
import { number, plural } from "../draw/format.ts";
import { clamp, extent, logarithmic } from "../draw/scale.ts";
import { ramp, type Rgb, rgb } from "../draw/theme.ts";
import { useSize } from "../draw/useSize.ts";
import type { StabilityMap } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import type { Range } from "../model/scenario.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { Drawing, layOut } from "../stage/Drawing.tsx";
import { mapHeight, MapOfMethod } from "./MapOfMethod.tsx";
import { Panel } from "./Panel.tsx";

/** From the fewest updates to the most: viridis. */
const FAST = ["#fde725", "#7ad151", "#22a884", "#2a788e", "#414487"];
const PALETTES = {
  light: { short: ["#a9b3c9", "#eef0f4"], failed: "#f3d9cc" },
  dark: { short: ["#39425a", "#20252e"], failed: "#40291f" },
};

const SHADES = 128;

function shadesOf(stops: string[]): Rgb[] {
  return Array.from({ length: SHADES }, (_, i) => ramp(stops.map(rgb), i / (SHADES - 1)));
}

interface Ranges {
  steps: Range;
  losses: Range;
}

/** One pixel a cell. Both maps share their ranges, so that a colour means the same in each. */
function paint(map: StabilityMap, ranges: Ranges, palette: typeof PALETTES.light): string {
  const [columns, rows] = [map.lr.length, map.momentum.length];
  const image = new ImageData(columns, rows);
  const [fast, short] = [FAST, palette.short].map(shadesOf);
  const failed = rgb(palette.failed);
  const shade = (shades: Rgb[], share: number) =>
    shades[Math.round(clamp(share || 0, 0, 1) * (SHADES - 1))];
  const slowness = logarithmic(ranges.steps, [0, 1]);
  const [lowest, highest] = ranges.losses;
  const distance = (loss: number) =>
    Math.log1p(1e6 * (loss - lowest) / (highest - lowest)) / Math.log1p(1e6);
  map.steps_to_settle.forEach((steps, cell) => {
    const colour = Number.isNaN(map.losses[cell])
      ? failed
      : Number.isFinite(steps)
      ? shade(fast, slowness(steps))
      : shade(short, distance(map.losses[cell]));
    const at = 4 * ((rows - 1 - Math.floor(cell / columns)) * columns + cell % columns);
    for (let channel = 0; channel < 4; channel++) image.data[at + channel] = colour[channel] ?? 255;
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
      steps: extent(value.maps.map((map) => map.steps_to_settle), (steps) => steps > 0),
      losses: extent(value.maps.map((map) => map.losses), (loss) => loss <= runs[0].losses[0]),
    };
    return { ...ranges, images: value.maps.map((map) => paint(map, ranges, palette)) };
  }, [value, palette]);
  const reached = value?.maps.some((map) => map.steps_to_settle.some(Number.isFinite));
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
                <MapOfMethod key={map.method} map={map} image={painted.images[i]} />
              ))}
              <Preview />
            </div>
            <ul class="key">
              {reached && (
                <li>
                  Settles at a loss below {number(value.target!, 3)} in {painted.steps[0]}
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
                  <span class="dashes" />Edge of stability at the minimum, in theory
                </li>
              )}
            </ul>
          </>
        )}
    </Panel>
  );
}

/** The paths once more, since the picture above has scrolled away by the time a map is in use. */
function Preview() {
  const lab = useLab();
  const [ref, { width }] = useSize();
  const { plot, height } = layOut(lab, { width, height: mapHeight(width) });
  return (
    <div>
      <h3>
        The paths <small>at the settings marked “now”</small>
      </h3>
      <div class="preview" ref={ref} style={{ height }}>
        {width > 0 && <Drawing plot={plot} height={height} flat />}
      </div>
    </div>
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
