/** The one object behind lessons, links and notebooks. */

import type { Scenario } from "./declared.ts";

export type { NetworkChoice, Scenario, TableChoice } from "./declared.ts";

export type Range = [number, number];
export type View = [Range, Range];

/** A number, or for the step size and momentum, a schedule's text. */
export type Setting = number | string;
export type Settings = Record<string, Setting>;

/** That of a loss whose coordinates are shown. */
export interface DrawnScenario extends Scenario {
  start: number[];
  axes: number[];
  view: View;
}

export type Patch = Partial<Scenario>;

/** `held` is the part of the start that is not on screen, and `mapped` are the methods without
 * their step size and momentum. */
export type Field = keyof Scenario | "held" | "mapped";

export function fieldOf(scenario: Scenario, field: Field): unknown {
  const { start, axes, methods, own } = scenario;
  if (field === "held") return start?.filter((_, axis) => !axes?.includes(axis));
  if (field !== "mapped") return scenario[field];
  return methods.map((key) => [key, omit(own[key] ?? {}, "lr", "momentum")]);
}

/** The name of the function in a rule's text. */
export const nameOf = (text: string) => text.match(/^\s*def\s+([^\s(]+)/m)?.[1].normalize("NFKC");

/** What `methods` calls a rule's text: "own adam" if a built-in rule has its function's name. */
export function keyOf(text: string, builtIn: object): string {
  const name = nameOf(text) ?? "";
  return Object.hasOwn(builtIn, name.toLowerCase().replaceAll("_", "-")) ? `own ${name}` : name;
}

/** The name of the rule that a method runs. */
export const ruleNameOf = ({ own }: Scenario, method: string) =>
  String(own[method]?.method ?? method);

/** Whether this names a rule or a schedule that a notebook gave its lab. */
export function isPython(value?: Setting): boolean {
  return String(value).startsWith("python:");
}

/** Pictures of two scenarios with the same identity can be drawn over each other. */
export function identity({ lesson, objective, table, parameters, start, axes }: Scenario): string {
  return JSON.stringify([lesson, objective, table, Object.keys(parameters), start?.length, axes]);
}

/** The digest of the dropped file that it reads, if it reads one. */
export const fileOf = (scenario?: Scenario) => scenario?.table?.file;

/** The fields that mean something only beside their own loss. */
export const SHAPE = [
  "objective",
  "table",
  "network",
  "parameters",
  "start",
  "axes",
  "view",
  "stretch",
] as const;

/** How the picture is looked at. No answer depends on these. */
export const LOOKS = [
  "surface",
  "camera",
  "torch",
  "notation",
  "log_log",
  "by_gradient_calls",
] as const;

export function pick(scenario: Scenario, fields: readonly (keyof Scenario)[]): Patch {
  return Object.fromEntries(fields.map((field) => [field, scenario[field]]));
}

/** Nothing where Python chooses it: a rule's default, or what is tuned. */
export function settingOf(scenario: Scenario, method: string, name: string): Setting | undefined {
  const shared = !scenario.tuned && (name === "lr" || name === "momentum") ? scenario[name] : null;
  return scenario.own[method]?.[name] ?? shared ?? undefined;
}

export function ownSettings({ own }: Scenario, method: string): Settings {
  return omit(own[method] ?? {}, "method");
}

/** The entries that say what a label stands for, and so go wherever `methods` goes. */
export function labelsOf({ own }: Scenario): Scenario["own"] | undefined {
  const entries = Object.entries(own).filter(([, settings]) => settings.method);
  return entries.length ? Object.fromEntries(entries) : undefined;
}

/** The patch that makes these settings a method's own. */
export function owning({ own }: Scenario, method: string, settings: Settings): Patch {
  return { own: { ...own, [method]: { ...own[method], ...settings } } };
}

/** The patch after which these methods no longer have these settings of their own, or any. */
export function disowning(scenario: Scenario, methods: string[], names?: string[]): Patch {
  const entries = Object.entries(scenario.own).map(([key, settings]) => {
    const dropped = methods.includes(key) ? names ?? Object.keys(ownSettings(scenario, key)) : [];
    return [key, omit(settings, ...dropped)] as const;
  });
  return { own: Object.fromEntries(entries.filter(([, left]) => Object.keys(left).length)) };
}

export function omit<T>(record: Record<string, T>, ...keys: string[]): Record<string, T> {
  return Object.fromEntries(Object.entries(record).filter(([key]) => !keys.includes(key)));
}

type Tree = { [key: string]: Tree };

export function valueAt(scenario: Scenario, path: string[]): Setting | undefined {
  return path.reduce<unknown>((node, key) => (node as Tree)?.[key], scenario) as Setting;
}

/** The patch that sets the value at a path. */
export function withValue(scenario: Scenario, [field, ...rest]: string[], value: Setting): Patch {
  const replaced = (node: unknown, [key, ...deeper]: string[]): unknown =>
    key === undefined ? value : Object.assign(structuredClone(node as Tree ?? {}), {
      [key]: replaced((node as Tree)?.[key], deeper),
    });
  return { [field]: replaced(scenario[field as keyof Scenario], rest) };
}
