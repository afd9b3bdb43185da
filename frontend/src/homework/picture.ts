/** The student's answer to an exercise, as one more method of its lesson. */

import { useLayoutEffect, useMemo } from "preact/hooks";
import type { OpenRule } from "../editor/writing.ts";
import type { Mistake } from "../hosts/host.ts";
import type { Catalog, Lesson } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import type { Scenario } from "../model/scenario.ts";
import { questionOf } from "../model/useAnswer.ts";
import { type Task, tasksOf } from "./work.ts";

/** A goal on a formula takes a rule too, unless it names the method that counts. */
export const takesRule = ({ lesson, exercise: { rule, goal } }: Task) =>
  rule !== null || (goal !== null && !goal.method && !lesson.scenario.network);

export const asksForRule = (lesson: Lesson) => tasksOf(lesson).some(takesRule);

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
  const { host, catalog, lesson, scenario, preset, writing, moves, revise } = useLab();
  const isDrawn = host.live && asksForRule(lesson);
  const rule = useMemo<OpenRule>(
    () => ({ taken: "", place: -1, isAnswer: true }),
    [exercise, text === undefined],
  );

  useLayoutEffect(() => {
    if (!isDrawn) return;
    revise((now) => {
      const earlier = answerIn(now, preset);
      return earlier === undefined ? undefined : { ...now, without: [earlier] };
    });
  }, [rule]);
  useLayoutEffect(() => {
    if (!isDrawn || text === undefined) return;
    rule.mistake = undefined;
    writing.type(scenario, rule, text);
  }, [rule, text, moves()]);
  // What could not run may do so at another setting.
  useLayoutEffect(() => {
    if (rule.mistake) writing.send(scenario, rule);
  }, [questionOf(catalog, "runs", { ...scenario, rules: [] })]);
  return writing.mistakeIn(rule);
}
