import type { Column } from "../model/answers.ts";

export const LEVELS = 18;

/**
 * From a loss to a height between 0 and 1, shared by the contours and the surface. It is
 * logarithmic above the lowest losses in view, so that a valley's floor shows as well as its walls.
 */
export function relief(losses: Column): (loss: number) => number {
  const sorted = losses.filter(Number.isFinite).sort();
  const [floor, top] = [sorted[0], sorted[sorted.length - 1]];
  if (!(top > floor)) return (loss) => Number.isFinite(loss) ? 0.5 : NaN;
  const knee = sorted[Math.floor(sorted.length * 0.03)] - floor || (top - floor) / 100;
  const span = Math.log1p((top - floor) / knee);
  return (loss) => Math.sign(loss - floor) * Math.log1p(Math.abs(loss - floor) / knee) / span;
}
