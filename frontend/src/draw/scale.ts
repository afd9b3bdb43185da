// @ts-types="@types/d3-array"
import { ticks } from "d3-array";
import type { Range } from "../model/scenario.ts";

/** From values to pixels. */
export interface Scale {
  (value: number): number;
  domain: Range;
  invert(pixel: number): number;
  ticks(count: number): number[];
}

export function linear(domain: Range, [from, to]: Range): Scale {
  const [low, high] = domain;
  const slope = (to - from) / (high - low);
  return Object.assign((value: number) => from + (value - low) * slope, {
    domain,
    invert: (pixel: number) => low + (pixel - from) / slope,
    ticks: (count: number) => ticks(low, high, count),
  });
}

export function logarithmic(domain: Range, pixels: Range): Scale {
  const [low, high] = domain.map(Math.log10);
  const exponent = linear([low, high], pixels);
  return Object.assign((value: number) => exponent(Math.log10(value)), {
    domain,
    invert: (pixel: number) => 10 ** exponent.invert(pixel),
    ticks(count: number) {
      if (high - low < 1) return ticks(...domain, count);
      const decades = exponent.ticks(count).filter(Number.isInteger);
      const mantissas = high - low < 2.2 ? [1, 3] : [1];
      return (high - low < 2.2 ? [Math.floor(low), ...decades.filter((d) => d > low)] : decades)
        .flatMap((decade) => mantissas.map((mantissa) => Number(`${mantissa}e${decade}`)))
        .filter((value) => value >= domain[0] && value <= domain[1]);
    },
  });
}

/** From 0 to `high`, with more room for small values. */
export function squareRoot(high: number, pixels: number): Scale {
  const root = linear([0, Math.sqrt(high)], [0, pixels]);
  return Object.assign((value: number) => root(Math.sqrt(value)), {
    domain: [0, high] as Range,
    invert: (pixel: number) => root.invert(pixel) ** 2,
    ticks: (count: number) => root.ticks(count).map((tick) => tick ** 2),
  });
}

export function clamp(value: number, low: number, high: number): number {
  return Math.min(high, Math.max(low, value));
}

/** The smallest and largest of the finite values that `keep` accepts. */
export function extent(columns: ArrayLike<number>[], keep = (_: number) => true): Range {
  let [low, high] = [Infinity, -Infinity];
  for (const column of columns) {
    for (let i = 0; i < column.length; i++) {
      if (!Number.isFinite(column[i]) || !keep(column[i])) continue;
      low = Math.min(low, column[i]);
      high = Math.max(high, column[i]);
    }
  }
  return low <= high ? [low, high] : [0, 1];
}

export function padded([low, high]: Range, share: number): Range {
  const margin = (high - low || Math.abs(high) || 1) * share;
  return [low - margin, high + margin];
}

/** About `count` ticks between two pixels, or more where one alone would give no scale. */
export function ticksWithin(scale: Scale, count: number, from: number, to: number): number[] {
  const within = (count: number) =>
    scale.ticks(count).filter((tick) => scale(tick) > from && scale(tick) < to);
  return within(within(count).length > 1 ? count : 2 * count);
}
