/** A lesson's sliders as part of an answer: values by the path of their setting, such as "lr". */

import { shownSetting } from "../controls/Controls.tsx";
import { setting as written } from "../draw/format.ts";
import type { Answer, Lesson } from "../model/answers.ts";
import type { Lab } from "../model/lab.ts";
import { type Scenario, withValue } from "../model/scenario.ts";

type Sliders = Answer["sliders"];

const STEP_SIZE = { label: "Step size", setting: ["lr"] };
const MOMENTUM = { label: "Momentum", setting: ["momentum"] };

/** On a network, each method has a slider for its own step size. */
function listed({ sliders, scenario: { network } }: Lesson, methods: string[] = []) {
  if (sliders.length) return sliders;
  if (!network) return [STEP_SIZE, MOMENTUM];
  return [...methods.map((key) => ({ ...STEP_SIZE, setting: ["own", key, "lr"] })), MOMENTUM];
}

export function slidersOf({ lesson, preset, runs }: Lab, scenario: Scenario): Sliders {
  const values = listed(lesson, preset?.methods).map(({ setting }) => [
    setting.join("."),
    shownSetting(scenario, runs, setting),
  ]);
  return Object.fromEntries(values.filter(([, value]) => value != null));
}

/** What the lesson no longer has a slider for is passed over. */
export function withSliders(lesson: Lesson, scenario: Scenario, sliders: Sliders): Scenario {
  for (const { setting } of listed(lesson, scenario.methods)) {
    const value = sliders[setting.join(".")];
    if (value != null) scenario = { ...scenario, ...withValue(scenario, setting, value) };
  }
  return scenario;
}

export function slidersInWords(sliders: Sliders, lesson?: Lesson): string {
  const labelOf = (name: string) =>
    lesson && listed(lesson).find(({ setting }) => setting.join(".") === name)?.label;
  const each = Object.entries(sliders);
  return each.map(([name, value]) =>
    `${labelOf(name) ?? name.replace(/^own\.(.*)\.lr$/, "$1's step")} ${written(value)}`
  ).join(", ");
}
