import { createContext } from "preact";
import { useContext, useState } from "preact/hooks";
import type { Inks, Theme } from "../draw/theme.ts";
import type { Writing } from "../editor/writing.ts";
import type { Homework } from "../homework/homework.ts";
import type { Host } from "../hosts/host.ts";
import type { Catalog, Lesson, LossGrid, LossSummary, PathRun, Run } from "./answers.ts";
import type { Progress } from "./progress.ts";
import type { DrawnScenario, Scenario } from "./scenario.ts";
import type { Session } from "./session.ts";

type Actions = "change" | "revise" | "open" | "visit" | "reset" | "restore" | "play" | "latest";

/** Everything a part of the page may read or do. */
export interface Lab extends Pick<Session, Actions | "playing" | "moves" | "lost"> {
  host: Host;
  catalog: Catalog;
  theme: Theme & Inks;
  /** What a method is called, by its key. */
  label(method: string): string;
  /** The name of its rule, for what holds at other settings than those that a label may name. */
  ruleLabel(method: string): string;
  lesson: Lesson;
  /** The scenario on screen. Code that has waited for an answer asks `latest()`. */
  scenario: Scenario;
  /** The lesson as it opens. A page on which the user chooses the loss has none. */
  preset?: Scenario;
  runs: Run[];
  landscape: LossSummary;
  /** Whether the picture is behind the scenario, and Python's reason if it cannot catch up. */
  waiting: boolean;
  error?: string;
  memory: Map<string, unknown>;
  progress: Progress;
  homework: Homework;
  writing: Writing;
}

export const LabContext = createContext<Lab | null>(null);

export function useLab(): Lab {
  return useContext(LabContext)!;
}

/** The lab of a loss whose coordinates are shown. */
export interface DrawnLab extends Lab {
  scenario: DrawnScenario;
  runs: PathRun[];
  landscape: LossGrid;
}

/** For the parts of the page that only such a loss gets. */
export const useDrawnLab = () => useLab() as DrawnLab;

/** State that is still there on a return to the tab, until Reset. */
export function useKept<T>(name: string, initial: T): [T, (value: T) => void] {
  const { memory } = useLab();
  const [, redraw] = useState({});
  if (!memory.has(name)) memory.set(name, initial);
  const keep = (value: T) => {
    memory.set(name, value);
    redraw({});
  };
  return [memory.get(name) as T, keep];
}

/** State that lasts until the user goes somewhere: a tab, an experiment, Reset or Back. */
export function useUntilMove<T>(): [T | undefined, (value?: T) => void] {
  const { moves } = useLab();
  const [state, setState] = useState<{ value?: T; move: number }>();
  const set = (value?: T) => setState({ value, move: moves() });
  return [state?.move === moves() ? state.value : undefined, set];
}

/** The course's lessons, in its order. */
export function tabsOf({ course, lessons }: Catalog): Lesson[] {
  return course.order.map((name) => lessons.find((lesson) => lesson.name === name)!);
}

/** The update on screen. A run that stopped being finite stays at its last row. */
export function updateOf(run: Run, scenario: Scenario): number {
  return Math.min(scenario.updates, run.steps);
}
