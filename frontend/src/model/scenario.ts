/** The one object behind lessons, links and notebooks. `ravine.lab.scenario` defines its fields. */

export type Range = [number, number];
export type View = [Range, Range];

export interface Setting {
  lr: number;
  momentum: number;
}

export interface TableChoice {
  file: string;
  name: string;
  target: string;
  sheet: string | null;
  decimal: string | null;
  missing: string[];
}

export interface Scenario extends Setting {
  version: number;
  lesson: string;
  objective: string;
  table: TableChoice | null;
  parameters: Record<string, number>;
  start: number[];
  methods: string[];
  own: Record<string, Setting>;
  steps: number;
  noise: number;
  batch_size: number;
  seed: number;
  updates: number;
  view: View;
  axes: number[];
  parts: boolean;
  torch: boolean;
  surface: boolean;
  camera: [number, number];
}

export type Patch = Partial<Scenario>;

/** `held` is the part of the start that is not on screen. */
export type Field = keyof Scenario | "held";

export function fieldOf(scenario: Scenario, field: Field): unknown {
  const { start, axes } = scenario;
  return field === "held" ? start.filter((_, axis) => !axes.includes(axis)) : scenario[field];
}

/** Pictures of two scenarios with the same identity can be drawn over each other. */
export function identity({ lesson, objective, table, parameters, start, axes }: Scenario): string {
  return JSON.stringify([lesson, objective, table, Object.keys(parameters), start.length, axes]);
}

/** The fields that mean something only beside their own loss. */
export const SHAPE = ["objective", "table", "parameters", "start", "axes", "view"] as const;

/** How the picture is looked at. No answer depends on these. */
export const LOOKS = ["surface", "camera", "torch"] as const;

export function pick(scenario: Scenario, fields: readonly (keyof Scenario)[]): Patch {
  return Object.fromEntries(fields.map((field) => [field, scenario[field]]));
}

export function settingOf(scenario: Scenario, method: string): Setting {
  return scenario.own[method] ?? { lr: scenario.lr, momentum: scenario.momentum };
}

export function omit<T>(record: Record<string, T>, ...keys: string[]): Record<string, T> {
  return Object.fromEntries(Object.entries(record).filter(([key]) => !keys.includes(key)));
}

type Tree = { [key: string]: Tree };

export function numberAt(scenario: Scenario, path: string[]): number | undefined {
  return path.reduce<unknown>((node, key) => (node as Tree)?.[key], scenario) as number | undefined;
}

/** The patch that sets the number at a path. */
export function withNumber(scenario: Scenario, [field, ...rest]: string[], value: number): Patch {
  const replaced = (node: unknown, [key, ...deeper]: string[]): unknown =>
    key === undefined ? value : Object.assign(structuredClone(node as Tree), {
      [key]: replaced((node as Tree)[key], deeper),
    });
  return { [field]: replaced(scenario[field as keyof Scenario], rest) };
}
