import { useMemo } from "preact/hooks";
import { Axes } from "../draw/Axes.tsx";
import { number } from "../draw/format.ts";
import { inside, type Point, polyline, type Size } from "../draw/geometry.ts";
import { Labels } from "../draw/Labels.tsx";
import { Ball } from "../draw/marks.tsx";
import { clamp, extent, linear, logarithmic } from "../draw/scale.ts";
import { useSize } from "../draw/useSize.ts";
import type { FoundPlane } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { Panel } from "../panels/Panel.tsx";
import { turned, useMoving } from "../stage/gestures.ts";
import { aspectOf } from "../stage/plot.ts";
import { bands, LEVELS } from "../stage/relief.ts";
import { Solid } from "../stage/Surface.tsx";
import { frameAt } from "./metrics.ts";

const MARGIN = { left: 34, bottom: 20 };

/** The paths over the loss, on a sheet that passes through them. */
export function Plane() {
  const { value, error, waiting } = useAnswer("plane");
  return (
    <Panel title="Paths over the loss" tools={<InSpace />} {...{ error, waiting }}>
      <div class="half">
        <Picture plane={value?.found} />
      </div>
      <p class="note">{value?.found && explained(value.found)}</p>
    </Panel>
  );
}

/** The same as the main picture. */
export function PlaneStage() {
  const { landscape } = useLab();
  const { value, error, waiting } = useAnswer("plane");
  return (
    <div class="stage" aria-busy={waiting}>
      <div class="stage-head">
        <span class="as-read" tabIndex={0}>{landscape.reading}</span>
        <InSpace />
      </div>
      <div class="room">
        <div class="half picture sheet">
          {error ? <p class="refusal">{error}</p> : <Picture plane={value?.found} />}
        </div>
      </div>
      <p class="hint">{value?.found && explained(value.found)}</p>
    </div>
  );
}

function InSpace() {
  const { scenario: { surface }, change } = useLab();
  return (
    <button type="button" aria-pressed={surface} onClick={() => change({ surface: !surface })}>
      3D
    </button>
  );
}

function Picture({ plane }: { plane?: FoundPlane | null }) {
  const { scenario } = useLab();
  if (!plane) return <p class="placeholder">Finding the plane…</p>;
  return scenario.surface ? <GroundInSpace {...plane} /> : <Ground {...plane} />;
}

function explained({ losses, share, remarks }: FoundPlane): string {
  const [lowest, highest] = extent([losses]);
  return `The ground is the real loss on a sheet bent to pass through the paths, on a log scale ` +
    `from ${number(lowest, 2)} to ${number(highest, 2)}. It is seen from above a plane ` +
    `that holds ${Math.round(100 * share)}% of their movement. Where paths cross, ` +
    `it cannot pass through both. ${remarks.join(" ")}`;
}

/** From a loss to a height between 0 and 1. */
function heightsOf({ losses }: FoundPlane) {
  const depths = extent([losses], (loss) => loss > 0);
  const heightOf = logarithmic(depths, [0, 1]);
  return (loss: number) => heightOf(Math.max(loss, depths[0]));
}

function Ground(plane: FoundPlane) {
  const { theme } = useLab();
  const { view, columns, rows } = plane;
  const [ref, { width, height }] = useSize();
  // The grid's cells are square, and stay so.
  const cell = Math.max(
    0.01,
    Math.min((width - MARGIN.left) / (columns - 1), (height - MARGIN.bottom) / (rows - 1)),
  );
  const size = { width: cell * (columns - 1), height: cell * (rows - 1) };
  const [x, y] = [linear(view[0], [0, size.width]), linear(view[1], [size.height, 0])];
  const outlines = useMemo(() => bands(plane, heightsOf(plane)), [plane.losses]);
  return (
    <div class="fills" ref={ref}>
      <svg {...{ width, height }} role="img" aria-label="Each method's path over the loss">
        <g transform={`translate(${(width + MARGIN.left - size.width) / 2} 0)`}>
          <svg {...size}>
            <g
              class="ground"
              transform={`matrix(${cell} 0 0 ${-cell} ${-cell / 2} ${size.height + cell / 2})`}
            >
              {outlines.map((d, level) => (
                <path key={level} d={d} fill={theme.ground(level / (LEVELS - 1))} />
              ))}
            </g>
          </svg>
          <Trails paths={plane.paths} size={size} place={(across, up) => [x(across), y(up)]} />
          <Axes x={x} y={y} size={size} inset={8} />
        </g>
      </svg>
    </div>
  );
}

/** Each path is at the height of its own loss. */
function GroundInSpace(plane: FoundPlane) {
  const { scenario: { camera }, change } = useLab();
  const [ref, size] = useSize();
  const grid = useMemo(() => plane, [plane.losses]);
  const heightOf = useMemo(() => heightsOf(grid), [grid]);
  const [u, v] = grid.view.map((range) => linear(range, [-1, 1]));
  const turning = useMoving(() => (by) => change({ camera: turned(camera, by) }), () => 20);
  return (
    <div
      class="fills turning"
      ref={ref}
      role="group"
      tabIndex={0}
      aria-label="Each method's path over the loss, in 3D. Drag or use the arrow keys to rotate."
      {...turning}
    >
      {size.width > 0 && (
        <Solid {...{ grid, heightOf, size }} long={aspectOf(grid.view)} names={["", ""]}>
          {(pixel) => (
            <Trails
              paths={plane.paths}
              size={size}
              place={(across, up, loss) => pixel([u(across), v(up), heightOf(loss)])}
            />
          )}
        </Solid>
      )}
    </div>
  );
}

function Trails(
  { paths, size, place }: {
    paths: FoundPlane["paths"];
    size: Size;
    place(across: number, up: number, loss: number): Point;
  },
) {
  const { scenario, theme, label } = useLab();
  const trails = Object.entries(paths).map(([method, [xs, ys, losses, updates]]) => {
    const near = (pixel: number) => clamp(pixel, -1e4, 1e4);
    const points = Array.from(xs, (at, i) => place(at, ys[i], losses[i]).map(near) as Point);
    // A run that has flown off stays at its last frame.
    const frame = frameAt([...updates], scenario.updates);
    return { method, points, frame, at: points[frame], colour: theme.line(method) };
  });
  return (
    <>
      <svg {...size}>
        {trails.map(({ method, points, frame, colour }) => (
          <g key={method} stroke={colour} stroke-width={2}>
            <path class="series to-come" d={polyline(points)} />
            <path class="series" d={polyline(points.slice(0, frame + 1))} />
          </g>
        ))}
      </svg>
      {trails.map(({ method, at, colour }) => (
        <Ball key={method} at={at} size={size} colour={colour} radius={5} />
      ))}
      <Labels
        size={size}
        labels={[
          { at: trails[0].points[0], text: "start" },
          ...trails.filter(({ at }) => inside(at, size)).map(({ method, at }) => ({
            at,
            text: label(method),
            colour: theme.text(method),
          })),
        ]}
      />
    </>
  );
}
