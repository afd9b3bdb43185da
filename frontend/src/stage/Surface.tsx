import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { number, shorten } from "../draw/format.ts";
import { type Point, polyline, type Size } from "../draw/geometry.ts";
import { linear } from "../draw/scale.ts";
import type { PathRun } from "../model/answers.ts";
import { useDrawnLab, useLab } from "../model/lab.ts";
import { Paths } from "./Paths.tsx";
import { aspectOf, stretchRemark } from "./plot.ts";
import { cropped, type Grid, relief } from "./relief.ts";
import { floorOf, projection, Terrain } from "./terrain.ts";
import { inSpace } from "./track.ts";

const CORNERS = [[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]];

/** From (u, v, height), with the floor from −1 to 1, to a pixel. */
type Pixel = (place: number[]) => Point;

export function Surface({ size }: { size: Size }) {
  const { landscape, scenario } = useDrawnLab();
  const floor = floorOf(landscape.asked, scenario.stretch, size);
  const grid = useMemo(() => cropped(landscape, floor.view), [landscape, scenario.stretch]);
  const heightOf = useMemo(() => relief(grid.losses), [grid]);
  // The grid reaches up to a cell beyond the floor that was asked for.
  const long = scenario.stretch ? floor.long : aspectOf(grid.view);
  const names = scenario.axes.map((axis) => shorten(landscape.coordinates[axis], 20));
  const [u, v] = grid.view.map((range) => linear(range, [-1, 1]));
  const tracing = (pixel: Pixel) => ({ positions: [a, b], losses }: PathRun, update: number) =>
    inSpace(
      Array.from({ length: update + 1 }, (_, i) => [u(a[i]), v(b[i]), heightOf(losses[i])]),
      pixel,
    );
  return (
    <Solid {...{ grid, heightOf, long, size, names }}>
      {(pixel) => <Paths size={size} trace={tracing(pixel)} />}
    </Solid>
  );
}

interface SolidProps {
  grid: Grid;
  heightOf(loss: number): number;
  /** How many times as long as deep the floor is drawn. */
  long: number;
  size: Size;
  names: string[];
  /** What is drawn over the surface. */
  children(pixel: Pixel): ComponentChildren;
}

/** Any grid of losses in 3D, seen from the scenario's camera. */
export function Solid({ grid, heightOf, long, size, names, children }: SolidProps) {
  const { scenario, theme } = useLab();
  const { width, height } = size;
  const canvas = useRef<HTMLCanvasElement>(null);
  const [terrain, setTerrain] = useState<Terrain | null>();
  const rows = projection(scenario.camera, long, size);

  useLayoutEffect(() => {
    const made = Terrain.on(canvas.current!);
    setTerrain(made);
    return () => made?.release();
  }, []);
  useLayoutEffect(
    () => terrain?.shape(grid, grid.losses.map(heightOf)),
    [terrain, grid],
  );
  useLayoutEffect(
    () => terrain?.draw(rows, size, theme.palette.surface),
    [terrain, grid, scenario.camera, width, height, theme.dark],
  );

  const pixel = (u: number, v: number, z: number): Point => {
    const [x, y] = rows.map((row) => row[0] * u + row[1] * v + row[2] * z + row[3]);
    return [(x + 1) * width / 2, (1 - y) * height / 2];
  };
  const [u, v] = grid.view.map((range) => linear(range, [-1, 1]));
  // Each coordinate is named along whichever of its two edges is nearer to the viewer.
  const near = [-Math.sign(rows[2][1]) || -1, -Math.sign(rows[2][0]) || -1];
  const marks = names.map((name, i) => {
    const edge = (along: number, out: number) =>
      i ? pixel(near[i] * out, along, 0) : pixel(along, near[i] * out, 0);
    const scale = [u, v][i];
    const ticks = scale.ticks(4).map((tick) => ({
      at: edge(scale(tick), 1.09),
      text: number(tick),
    }));
    return [...ticks, { at: edge(0, 1.27), text: name }];
  });

  return (
    <>
      <svg class="layer" width={width} height={height} aria-hidden="true">
        <path class="floor" d={polyline(CORNERS.map(([a, b]) => pixel(a, b, 0)))} />
        <g class="axes">
          {marks.flat().map(({ at, text }, i) => (
            <text key={i} x={at[0]} y={at[1] + 4} text-anchor="middle">{text}</text>
          ))}
          <text x={9} y={19}>
            {terrain === null
              ? "This browser has no WebGL 2, so only the paths are drawn."
              : "Height is the loss on a log scale."}
          </text>
          <text class="stretch" x={9} y={36}>{stretchRemark(grid.view, long)}</text>
        </g>
      </svg>
      <canvas class="layer" ref={canvas} />
      <svg class="layer" width={width} height={height} aria-hidden="true">
        {children(([u, v, z]) => pixel(u, v, z))}
      </svg>
    </>
  );
}
