import { clamp } from "./scale.ts";

export type Point = [number, number];

export interface Size {
  width: number;
  height: number;
}

/** Renderers misdraw lines to far-away points, so lines are cut at this distance. */
const FAR = 4000;

export function inside([x, y]: Point, { width, height }: Size): boolean {
  return x >= 0 && x <= width && y >= 0 && y <= height;
}

export function distance(a: Point, b: Point): number {
  return Math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2);
}

/** The end `a` of a segment, slid along it to within FAR; null if no part of it is that near. */
function cut(a: Point, b: Point): Point | null {
  for (let axis = 0; axis < 2; axis++) {
    if (Math.abs(a[axis]) <= FAR) continue;
    const bound = Math.sign(a[axis]) * FAR;
    if (b[axis] / bound > 1) return null;
    const across = b[1 - axis] +
      (a[1 - axis] - b[1 - axis]) * ((bound - b[axis]) / (a[axis] - b[axis]));
    a = axis ? [across, bound] : [bound, across];
  }
  return Number.isFinite(a[0] + a[1]) ? a : null;
}

export function visiblePart(a: Point, b: Point): [Point, Point] | null {
  const from = cut(a, b);
  const to = from && cut(b, from);
  return to && [from, to];
}

function text([x, y]: Point): string {
  return `${Math.round(x * 10) / 10} ${Math.round(y * 10) / 10}`;
}

/** An SVG path through the points. It breaks at NaN, and skips moves too small to see. */
export function polyline(points: Point[]): string {
  let path = "";
  let pen: Point | null = null;
  for (let i = 1; i < points.length; i++) {
    const part = visiblePart(points[i - 1], points[i]);
    if (!part) {
      pen = null;
      continue;
    }
    if (!pen || part[0] !== points[i - 1]) path += `M${text(pen = part[0])}`;
    if (distance(pen, part[1]) > 1 || i === points.length - 1) path += `L${text(pen = part[1])}`;
  }
  return path;
}

/** One path of round dots, far cheaper than a circle each. Dots that would merge are drawn once. */
export function dots(points: Point[], size: Size): string {
  const taken = new Set<number>();
  let path = "";
  for (const point of points) {
    const cell = Math.round(point[0] / 2) * FAR + Math.round(point[1] / 2);
    if (!inside(point, size) || taken.has(cell)) continue;
    taken.add(cell);
    path += `M${text(point)}h0`;
  }
  return path;
}

/** The place just inside the picture's edge that is nearest to a point outside, and the way on. */
export function atEdge([x, y]: Point, { width, height }: Size, inset: number) {
  const at: Point = [clamp(x, inset, width - inset), clamp(y, inset, height - inset)];
  return { at, degrees: Math.atan2(y - at[1], x - at[0]) * 180 / Math.PI };
}
