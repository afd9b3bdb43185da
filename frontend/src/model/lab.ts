import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Theme } from "../draw/theme.ts";
import type { Host, Refusal } from "../hosts/host.ts";
import type { Catalog, Landscape, Lesson, Run } from "./answers.ts";
import type { Patch, Scenario } from "./scenario.ts";

/** Everything a part of the page may read or do. */
export interface Lab {
  host: Host;
  catalog: Catalog;
  theme: Theme;
  lesson: Lesson;
  scenario: Scenario;
  /** The scenario as it is by now, for code that has waited for an answer. */
  latest(): Scenario;
  runs: Run[];
  landscape: Landscape;
  playing: boolean;
  play(playing: boolean): void;
  change(patch: Patch): void;
  /** Has Python complete a partial scenario, then shows it. Gives nothing if a later call
   * overtakes it, or if Python refuses, which a banner says unless `refused` is there to hear. */
  open(partial: object, refused?: (refusal: Refusal) => void): Promise<Scenario | undefined>;
}

export const LabContext = createContext<Lab | null>(null);

export function useLab(): Lab {
  return useContext(LabContext)!;
}

/** The update on screen. A run that stopped being finite stays at its last row. */
export function updateOf(run: Run, scenario: Scenario): number {
  return Math.min(scenario.updates, run.steps);
}
