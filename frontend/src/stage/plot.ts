import type { Point, Size } from "../draw/geometry.ts";
import { linear, type Scale } from "../draw/scale.ts";
import type { Column } from "../model/answers.ts";
import type { View } from "../model/scenario.ts";

/** The part of the stage that shows the view, and the way from coordinates to its pixels. */
export interface Plot extends Size {
  x: Scale;
  y: Scale;
}

export function plotOf(view: View, { width, height }: Size): Plot {
  return { width, height, x: linear(view[0], [0, width]), y: linear(view[1], [height, 0]) };
}

/** The pixels of rows 0 to `last` of two columns. */
export function pixels(plot: Plot, [xs, ys]: Column[], last: number): Point[] {
  return Array.from({ length: last + 1 }, (_, row) => [plot.x(xs[row]), plot.y(ys[row])]);
}

export function row(columns: Column[], index: number): number[] {
  return columns.map((column) => column[index]);
}
