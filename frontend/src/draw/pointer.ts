/** Mice, pens and fingers. A finger that may be scrolling the page moves nothing. */

import { useRef } from "preact/hooks";
import { distance, type Point } from "./geometry.ts";

/** How far a finger must go sideways before it is dragging. */
const SLOP = 12;

/** Hears how many pixels a drag has gone, and how many times as far apart two fingers now are. */
export type Move = (by: Point, spread: number) => void;

export interface Grip {
  /** Within the element that listens. */
  at: Point;
  fingers: number;
  shift: boolean;
}

function isSideways(from: Point, to: Point): boolean {
  return Math.abs(to[0] - from[0]) > Math.max(SLOP, 2 * Math.abs(to[1] - from[1]));
}

export function pointerAt(event: MouseEvent): Point {
  const { left, top } = (event.currentTarget as Element).getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

/** Handlers for a drag. One finger drags only if it sets out sideways, or cannot scroll there. */
export function useDrag(begin: (grip: Grip) => Move) {
  const pointers = useRef(new Map<number, Point>()).current;
  const drag = useRef<{ at: Point; span: number; move: Move; sure: boolean }>();

  function measure() {
    const [a, b = a] = pointers.values();
    return { at: [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2] as Point, span: distance(a, b) };
  }

  return {
    onPointerDown(event: PointerEvent) {
      if (event.button !== 0) return;
      const element = event.currentTarget as Element;
      event.stopPropagation();
      element.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, [event.clientX, event.clientY]);
      const fingers = event.pointerType === "mouse" ? 0 : pointers.size;
      const [{ at, span }, { left, top }] = [measure(), element.getBoundingClientRect()];
      const move = begin({ at: [at[0] - left, at[1] - top], fingers, shift: event.shiftKey });
      const sure = fingers !== 1 || getComputedStyle(element).touchAction === "none";
      drag.current = { at, span, move, sure };
    },
    onPointerMove({ pointerId, clientX, clientY }: PointerEvent) {
      const from = drag.current;
      if (!from || !pointers.has(pointerId)) return;
      pointers.set(pointerId, [clientX, clientY]);
      const { at, span } = measure();
      from.sure ||= isSideways(from.at, at);
      if (from.sure) from.move([at[0] - from.at[0], at[1] - from.at[1]], span / from.span || 1);
    },
    onLostPointerCapture({ pointerId, target, currentTarget }: PointerEvent) {
      // A touch is first captured by the child under it, which loses it to this element.
      if (target === currentTarget && pointers.delete(pointerId)) drag.current = undefined;
    },
  };
}

/**
 * For a control that the browser moves as soon as a finger lands on it. `withheld` is true while
 * that finger may be scrolling, and its action is then done only if the touch ends as a tap.
 */
export function useScrollGuard() {
  const touch = useRef<{ from: Point; gone?: boolean; onTap?(): void }>();
  const at = ({ touches }: TouchEvent): Point => [touches[0].clientX, touches[0].clientY];
  const withheld = (onTap: () => void) => !!touch.current && !!(touch.current.onTap = onTap);
  const handlers = {
    onTouchStart(event: TouchEvent) {
      touch.current = { from: at(event) };
    },
    onTouchMove(event: TouchEvent) {
      if (!touch.current) return;
      touch.current.gone ||= distance(touch.current.from, at(event)) > SLOP;
      if (isSideways(touch.current.from, at(event))) touch.current = undefined;
    },
    onTouchEnd() {
      if (!touch.current?.gone) touch.current?.onTap?.();
      touch.current = undefined;
    },
    onTouchCancel() {
      touch.current = undefined;
    },
  };
  return [withheld, handlers] as const;
}

/** Handlers for choosing a place: by a mouse's press and drag, or by a finger's tap. */
export function usePointing(point: (at: Point) => void, { fingerDrags = false } = {}) {
  const touched = useRef(false);
  const drag = useDrag(({ at: [x, y], fingers }) => {
    touched.current = fingers > 0;
    if (!fingers) point([x, y]);
    return ([dx, dy]) => fingers <= +fingerDrags && point([x + dx, y + dy]);
  });
  return { ...drag, onClick: (event: MouseEvent) => touched.current && point(pointerAt(event)) };
}
