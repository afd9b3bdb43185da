/** The marks that mean the same in every picture. */

import { atEdge, distance, inside, type Point, type Size, visiblePart } from "./geometry.ts";

/** One part of a step. Momentum and gradient each keep their own colour and weight. */
export function Arrow({ from, to, part }: { from: Point; to: Point; part: string }) {
  const ends = visiblePart(from, to);
  const length = ends ? distance(...ends) : 0;
  if (!ends || length < 1) return null;
  const [[x, y], [toX, toY]] = ends;
  const head = Math.min(10, length * 0.7);
  const degrees = Math.atan2(toY - y, toX - x) * 180 / Math.PI;
  return (
    <g class={`arrow ${part}`} transform={`translate(${x} ${y}) rotate(${degrees})`}>
      <path class="shaft" d={`M0 0H${length - head + 0.5}`} />
      <path class="head" d={`M${length} 0l${-head} ${head / 2}v${-head}z`} />
    </g>
  );
}

/** Where a ball's mark goes: at its point, or at the edge nearest to it. */
export function markAt(at: Point, size: Size): Point {
  return inside(at, size) ? at : atEdge(at, size, 14).at;
}

/** A method's position. Out of view it is not moved: a pointer at the edge stands for it. */
export function Ball(
  { at, size, colour, radius = 7 }: { at: Point; size: Size; colour: string; radius?: number },
) {
  if (Number.isNaN(at[0]) || Number.isNaN(at[1])) return null;
  if (inside(at, size)) {
    return <circle class="ball" cx={at[0]} cy={at[1]} r={radius} fill={colour} />;
  }
  return <Pointer {...atEdge(at, size, 14)} colour={colour} radius={radius} />;
}

export function Pointer(
  { at, degrees, colour, radius }: { at: Point; degrees: number; colour: string; radius: number },
) {
  return (
    <path
      class="ball out-of-view"
      d="M11 0L-7 8L-3 0L-7-8z"
      fill={colour}
      transform={`translate(${at}) rotate(${degrees}) scale(${radius / 7})`}
    />
  );
}

/** Nesterov's lookahead: a place it looks at but never stands on. */
export function Ghost({ at, size, colour }: { at: Point; size: Size; colour: string }) {
  if (!inside(at, size)) return null;
  return <circle class="ghost" cx={at[0]} cy={at[1]} r={8} fill={colour} stroke={colour} />;
}

export function Minimum({ at: [x, y] }: { at: Point }) {
  return <path class="minimum" d={`M${x - 5} ${y}h10M${x} ${y - 5}v10`} />;
}

/** Earlier methods get larger balls, so that methods at one place all show. */
export function ballRadius(index: number, count: number): number {
  return 6.5 + Math.min(2.5, 5 / count) * (count - 1 - index);
}

/** Likewise their lines are a little wider. */
export function lineWidth(index: number, count: number): number {
  return 1.5 + Math.min(0.6, 1.2 / (count - 1 || 1)) * (count - 1 - index);
}
