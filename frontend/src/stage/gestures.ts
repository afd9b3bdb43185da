import { useRef } from "preact/hooks";
import type { Point } from "../draw/geometry.ts";
import { clamp } from "../draw/scale.ts";
import { pointerAt } from "../draw/useSize.ts";
import { useLab } from "../model/lab.ts";
import type { View } from "../model/scenario.ts";
import type { Plot } from "./plot.ts";

const ARROWS: Record<string, Point> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

/**
 * Handlers that move something by pointer or by arrow keys. `begin` is called as a move starts,
 * and returns the function that hears how many pixels it has gone.
 */
export function useDrag(begin: () => (by: Point) => void, keyPixels: number) {
  const drag = useRef<{ from: Point; move(by: Point): void }>();
  return {
    onPointerDown(event: PointerEvent) {
      if (event.button !== 0) return;
      event.stopPropagation();
      (event.currentTarget as Element).setPointerCapture(event.pointerId);
      drag.current = { from: [event.clientX, event.clientY], move: begin() };
    },
    onPointerMove({ clientX, clientY }: PointerEvent) {
      const { from, move } = drag.current ?? {};
      if (from) move!([clientX - from[0], clientY - from[1]]);
    },
    onLostPointerCapture() {
      drag.current = undefined;
    },
    onKeyDown(event: KeyboardEvent) {
      const direction = ARROWS[event.key];
      if (!direction || event.altKey || event.metaKey) return;
      event.preventDefault();
      event.stopPropagation();
      begin()([direction[0] * keyPixels, direction[1] * keyPixels]);
    },
  };
}

/** Rounds to what a pixel can tell apart, so that a dragged value reads like a typed one. */
export function tidy(value: number, [low, high]: number[]): number {
  return +value.toFixed(clamp(Math.ceil(-Math.log10((high - low) / 1000)), 0, 100));
}

/** Panning, zooming and rotating the stage. */
export function useViewGestures(plot: Plot, rotating: boolean) {
  const { host, scenario, change } = useLab();

  function show(view: View) {
    const usable = ([low, high]: number[]) =>
      high - low > 1e-10 * Math.max(1e-90, Math.abs(low)) && high - low < 1e100;
    if (!host.live || !view.every(usable)) return;
    change({ view: view.map((range) => range.map((end) => tidy(end, range))) as View });
  }

  function zoom(factor: number, [x, y]: Point = [plot.width / 2, plot.height / 2]) {
    const centre = [plot.x.invert(x), plot.y.invert(y)];
    show(
      scenario.view.map((range, axis) =>
        range.map((end) => centre[axis] + (end - centre[axis]) / factor)
      ) as View,
    );
  }

  const drag = useDrag(() => ([dx, dy]) => {
    const [yaw, pitch] = scenario.camera;
    if (rotating) {
      const camera = [(yaw + dx / 2) % 360, clamp(pitch + dy / 3, 5, 90)].map(Math.round);
      return change({ camera: camera as Point });
    }
    const { x, y, width, height } = plot;
    show([[x.invert(-dx), x.invert(width - dx)], [y.invert(height - dy), y.invert(-dy)]]);
  }, rotating ? 20 : -40);

  const handlers = {
    ...drag,
    // The wheel scrolls the page until the picture has been clicked. A pinch sets ctrlKey.
    onWheel(event: WheelEvent) {
      if (!event.ctrlKey && !(event.currentTarget as Element).matches(":focus-within")) return;
      event.preventDefault();
      zoom(1.25 ** clamp(-event.deltaY / 60, -1, 1), rotating ? undefined : pointerAt(event));
    },
  };
  return { handlers, zoom, show };
}
