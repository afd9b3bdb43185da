/** The student's answer to an exercise, as one more method of its lesson. */

import { useEffect, useRef, useState } from "preact/hooks";
import type { Mistake } from "../hosts/host.ts";
import type { Catalog, Lesson } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import type { Scenario } from "../model/scenario.ts";

export const asksForRule = ({ exercises }: Lesson) => exercises.some(({ rule }) => rule !== null);

export const answerIn = ({ rules }: Scenario, preset?: Scenario) =>
  rules.find((text) => !preset?.rules.includes(text));

/** The answer belongs to the student's work. It is no change to the lesson, and no link or browser's
 * history may pass it on. */
export function withoutAnswer(catalog: Catalog, scenario: Scenario, preset?: Scenario): Scenario {
  const lesson = catalog.lessons.find(({ name }) => name === scenario.lesson);
  if (!preset || !lesson || !asksForRule(lesson)) return scenario;
  const isKept = (key: string) =>
    preset.methods.includes(key) || key in preset.own ||
    (scenario.own[key]?.method ?? key) in catalog.methods;
  const methods = scenario.methods.filter(isKept);
  return {
    ...scenario,
    rules: preset.rules,
    methods: methods.length ? methods : preset.methods,
    own: Object.fromEntries(Object.entries(scenario.own).filter(([key]) => isKept(key))),
  };
}

/** Draws the run of this exercise's text, or with no text takes it away. If the text cannot run,
 * this gives the reason, and the exercise's last good run stays. */
export function useRuleInPicture(exercise: number, text?: string): Mistake | undefined {
  const { host, lesson, preset, moves, revise } = useLab();
  const [refused, setRefused] = useState<{ text: string; mistake: Mistake }>();
  const drawn = useRef<number>();

  useEffect(() => {
    if (!host.live || !asksForRule(lesson)) return;
    let isLatest = true;
    const erase = () =>
      revise((now) => {
        const answer = answerIn(now, preset);
        return isLatest && answer ? { ...now, without: [answer] } : undefined;
      });
    if (text === undefined) erase();
    else {
      revise(
        (now) => {
          const replacing = answerIn(now, preset);
          if (!isLatest || replacing === text) return;
          return { ...now, write: { text, replacing, shared: true } };
        },
        ({ mistake, message }) => {
          setRefused({ text, mistake: mistake ?? { line: null, reason: message } });
          if (drawn.current !== exercise) erase();
        },
        () => {
          drawn.current = exercise;
          setRefused(undefined);
        },
      );
    }
    return () => void (isLatest = false);
  }, [exercise, text, moves()]);
  return refused?.text === text ? refused?.mistake : undefined;
}
