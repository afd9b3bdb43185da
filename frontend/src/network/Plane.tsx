import { useMemo } from "preact/hooks";
import { Axes } from "../draw/Axes.tsx";
import { number } from "../draw/format.ts";
import { inside, type Point, polyline } from "../draw/geometry.ts";
import { Labels } from "../draw/Labels.tsx";
import { Ball } from "../draw/marks.tsx";
import { clamp, extent, linear } from "../draw/scale.ts";
import { useSize } from "../draw/useSize.ts";
import { useLab } from "../model/lab.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { Panel } from "../panels/Panel.tsx";
import { bands, LEVELS } from "../stage/relief.ts";
import { type FoundPlane, frameAt } from "./answers.ts";

const MARGIN = { left: 34, bottom: 20 };

/** The paths over the real loss, on the plane that holds most of their movement. */
export function Plane() {
  const { value: answer, error, waiting } = useAnswer("plane");
  const value = answer?.found;
  const [lowest, highest] = extent([value?.losses ?? []]);
  return (
    <Panel title="Paths over the loss" {...{ error, waiting }}>
      <div class="half">
        {value ? <Ground {...value} /> : <p class="placeholder">Finding the plane…</p>}
      </div>
      <p class="note">
        {value &&
          `This plane through the start holds ${Math.round(100 * value.share)}% of the paths' ` +
            `movement. The ground is the real loss on it, from ${number(lowest, 2)} to ` +
            `${number(highest, 2)}. Each path lies a little off the plane.`}
      </p>
    </Panel>
  );
}

function Ground(plane: FoundPlane) {
  const { scenario, theme, label } = useLab();
  const { view, columns, rows, frames, paths } = plane;
  const [ref, { width, height }] = useSize();
  const size = {
    width: Math.max(1, width - MARGIN.left),
    height: Math.max(1, height - MARGIN.bottom),
  };
  const [x, y] = [linear(view[0], [0, size.width]), linear(view[1], [size.height, 0])];
  const outlines = useMemo(() => bands(plane), [plane.losses]);
  const [across, up] = [size.width / (columns - 1), size.height / (rows - 1)];
  const frame = frameAt(frames, scenario.updates);
  const trails = Object.entries(paths).map(([method, [xs, ys]]) => {
    const far = (pixel: number) => clamp(pixel, -1e4, 1e4);
    const points = Array.from(xs, (at, i): Point => [far(x(at)), far(y(ys[i]))]);
    return { method, points, colour: theme.line(method) };
  });
  return (
    <div class="fills" ref={ref}>
      <svg {...{ width, height }} role="img" aria-label="Each method's path over the loss">
        <g transform={`translate(${MARGIN.left} 0)`}>
          <svg {...size}>
            <g
              class="ground"
              transform={`matrix(${across} 0 0 ${-up} ${-across / 2} ${size.height + up / 2})`}
            >
              {outlines.map((d, level) => (
                <path key={level} d={d} fill={theme.ground(level / (LEVELS - 1))} />
              ))}
            </g>
            {trails.map(({ method, points, colour }) => (
              <g key={method} stroke={colour} stroke-width={2}>
                <path class="series to-come" d={polyline(points)} />
                <path class="series" d={polyline(points.slice(0, frame + 1))} />
              </g>
            ))}
          </svg>
          {trails.map(({ method, points, colour }) => (
            <Ball key={method} at={points[frame]} size={size} colour={colour} radius={5} />
          ))}
          <Labels
            size={size}
            labels={[
              { at: [x(0), y(0)], text: "start" },
              ...trails.filter(({ points }) => inside(points[frame], size)).map((
                { method, points },
              ) => ({
                at: points[frame],
                text: label(method),
                colour: theme.text(method),
              })),
            ]}
          />
          <Axes x={x} y={y} size={size} inset={8} />
        </g>
      </svg>
    </div>
  );
}
