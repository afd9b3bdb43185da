/** A path in pixels: on the plane, or within the box that the 3D surface stands in. */

import { atEdge, inside, type Point, type Size } from "../draw/geometry.ts";
import { clamp } from "../draw/scale.ts";

export interface Track {
  /** Broken by NaN where the path is out of the box. */
  line: Point[];
  /** One for each update: NaN for those out of the box. */
  stops: Point[];
  /** Where the last update is marked and, if it is out of view, the way to it in degrees. */
  head: { at: Point; degrees?: number };
}

const GAP: Point = [NaN, NaN];
/** A minimum between the grid's points lies a little below the surface's lowest. */
const BOX = [[-1, 1], [-1, 1], [-0.1, 1.02]];

export function onPlane(stops: Point[], size: Size): Track {
  const last = stops.at(-1)!;
  return { line: stops, stops, head: inside(last, size) ? { at: last } : atEdge(last, size, 14) };
}

const inBox = (place: number[]) =>
  BOX.every(([low, high], i) => place[i] >= low && place[i] <= high);

/** The part of a segment that is in the box. */
function clipped(a: number[], b: number[]): number[][] {
  let [enter, leave] = [0, 1];
  BOX.forEach((ends, i) => {
    const shares = ends.map((end) => (end - a[i]) / (b[i] - a[i]));
    enter = Math.max(enter, Math.min(...shares));
    leave = Math.min(leave, Math.max(...shares));
  });
  const at = (share: number) => a.map((from, i) => from + share * (b[i] - from));
  return enter < leave ? [at(enter), at(leave)] : [];
}

/** `places` are (u, v, height), with the floor from −1 to 1. */
export function inSpace(places: number[][], pixel: (place: number[]) => Point): Track {
  const stops = places.map((place) => inBox(place) ? pixel(place) : GAP);
  const line = [stops[0]];
  for (let i = 1; i < places.length; i++) {
    if (stops[i - 1] === GAP || stops[i] === GAP) {
      line.push(GAP, ...clipped(places[i - 1], places[i]).map(pixel));
    }
    line.push(stops[i]);
  }
  const last = places.at(-1)!;
  if (inBox(last)) return { line, stops, head: { at: pixel(last) } };
  // The pointer carries on the last stretch in view. Without one, it stands at the nearest edge.
  const end = line.findLastIndex((point) => point !== GAP);
  const nearest = pixel(last.map((value, i) => clamp(value, BOX[i][0], BOX[i][1])));
  const [from, to] = end > 0 && line[end - 1] !== GAP
    ? [line[end - 1], line[end]]
    : [pixel([0, 0, 0.5]), nearest];
  const degrees = Math.atan2(to[1] - from[1], to[0] - from[0]) * 180 / Math.PI;
  return { line, stops, head: { at: to, degrees } };
}
