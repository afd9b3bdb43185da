import type { Point } from "../draw/geometry.ts";
import { type Grip, type Move, pointerAt, useDrag } from "../draw/pointer.ts";
import { clamp } from "../draw/scale.ts";
import { useDrawnLab } from "../model/lab.ts";
import type { View } from "../model/scenario.ts";
import type { Plot } from "./plot.ts";
import { alongFloor } from "./terrain.ts";

const ARROWS: Record<string, Point> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

/** Handlers that move something by pointer or by arrow keys. */
export function useMoving(begin: (grip: Grip) => Move, keyPixels: (shift: boolean) => number) {
  return {
    ...useDrag(begin),
    onKeyDown(event: KeyboardEvent) {
      const { key, shiftKey: shift } = event;
      if (!ARROWS[key] || event.altKey || event.metaKey) return;
      event.preventDefault();
      event.stopPropagation();
      const by = ARROWS[key].map((sign) => sign * keyPixels(shift)) as Point;
      begin({ at: [0, 0], fingers: 0, shift })(by, 1);
    },
  };
}

/** Rounds to what a pixel can tell apart, so that a dragged value reads like a typed one. */
export function tidy(value: number, [low, high]: number[]): number {
  return +value.toFixed(clamp(Math.ceil(-Math.log10((high - low) / 1000)), 0, 100));
}

/** The camera after a drag of so many pixels. */
export function turned([yaw, pitch]: number[], [dx, dy]: Point): Point {
  return [Math.round((yaw + dx / 2) % 360), Math.round(clamp(pitch + dy / 3, 5, 90))];
}

/** Panning, zooming and rotating the stage. */
export function useViewGestures(plot: Plot, inSpace: boolean) {
  const { host, scenario, change } = useDrawnLab();
  const { view, camera } = scenario;
  const middle: Point = [plot.width / 2, plot.height / 2];

  function show(view: View) {
    const usable = ([low, high]: number[]) =>
      high - low > 1e-10 * Math.max(1e-90, Math.abs(low)) && high - low < 1e100;
    if (!host.live || !view.every(usable)) return;
    change({ view: view.map((range) => range.map((end) => tidy(end, range))) as View });
  }

  /** Magnifies the ground about a pixel, and then slides it by some more. */
  function zoom(factor: number, about = middle, by: Point = [0, 0]) {
    const [x, y] = inSpace ? middle : about;
    const centre = [plot.x.invert(x), plot.y.invert(y)];
    const slide = inSpace
      ? alongFloor(by, scenario, plot)
      : [plot.x.invert(by[0]) - plot.x.invert(0), plot.y.invert(by[1]) - plot.y.invert(0)];
    const moved = (ends: number[], axis: number) =>
      ends.map((end) => centre[axis] + (end - centre[axis] - slide[axis]) / factor);
    show(view.map(moved) as View);
  }

  const rotate: Move = (by) => change({ camera: turned(camera, by) });

  const handlers = {
    ...useMoving(
      ({ at, fingers, shift }) =>
        inSpace && fingers < 2 && !shift ? rotate : (by, spread) => zoom(spread, at, by),
      (shift) => inSpace && !shift ? 20 : -40,
    ),
    // The wheel scrolls the page until the picture has been clicked. A pinch sets ctrlKey.
    onWheel(event: WheelEvent) {
      if (!event.ctrlKey && !(event.currentTarget as Element).matches(":focus-within")) return;
      event.preventDefault();
      zoom(1.25 ** clamp(-event.deltaY / 60, -1, 1), pointerAt(event));
    },
  };
  return { handlers, zoom, show };
}
