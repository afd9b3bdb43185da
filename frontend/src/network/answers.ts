/** What Python answers about a network, in `ravine.lab.views.network`. */

import type { Column, Run } from "../model/answers.ts";
import type { View } from "../model/scenario.ts";

/** Across and up, each from −1 to 1, and the class. */
export type Points = [Column, Column, Column];

export interface Data {
  training: Points;
  held_out: Points;
  /** A boundary is a square of `grid` values from the bottom left: shades × asinh(logit / knee). */
  grid: number;
  shades: number;
  knee: number;
}

export interface NetworkRun extends Run {
  accuracies: Column;
  held_out_losses: Column;
  held_out_accuracies: Column;
  /** The updates that have a boundary. */
  frames: number[];
  boundaries: Int8Array[];
}

/** Null stands for never, or for a loss that is not finite. */
export interface Scores {
  arrival: number | null;
  loss: number | null;
  held_out_loss: number | null;
  held_out_accuracy: number | null;
  /** The loss halfway between this end and that of the seed before. */
  halfway?: number | null;
}

export interface FoundPlane {
  share: number;
  view: View;
  columns: number;
  rows: number;
  losses: Column;
  frames: number[];
  paths: Record<string, [Column, Column]>;
}

export interface NetworkAnswers {
  plane: { found: FoundPlane | null };
  curvature: { method: string; frames: number[]; tops: Column; limits: Column }[];
  starts: {
    count: number;
    target: number;
    /** With the medians of their ends. */
    methods: (Scores & { method: string; ends: (Scores & { boundary: Int8Array })[] })[];
  };
}

export const isOnNetwork = (run: Run): run is NetworkRun => "boundaries" in run;

export const frameAt = (frames: number[], update: number) =>
  frames.findLastIndex((frame) => frame <= update);

export const percent = (share: number) => `${+(100 * share).toFixed(1)}%`;
