import { useEffect, useRef } from "preact/hooks";
import { Tick } from "../Contents.tsx";
import { useLab } from "../model/lab.ts";
import { LOOKS, pick } from "../model/scenario.ts";
import { isShowing } from "../panels/Claim.tsx";
import { type AnswerProps, CheckedRule, Result, useVerdict } from "./answers.tsx";
import { takesRule } from "./picture.ts";
import { slidersInWords, slidersOf, withSliders } from "./sliders.ts";
import { answerOf, same } from "./work.ts";

const PLAIN_DESCENT = `def mine(x, gradient, state, lr, momentum):
    return x - lr * gradient(x)
`;

/** The verdict is on what the screen shows. The saved answer follows the screen until it meets the
 * goal, and from then on only another that meets it takes its place. */
export function GoalAnswer({ task, text, mistake }: AnswerProps) {
  const lab = useLab();
  const { lesson, scenario, homework, latest, change, open } = lab;
  const preset = lab.preset!;
  const { secret, rule } = task.exercise;
  const sliders = slidersOf(lab, scenario);
  const shown = answerOf(text, sliders);
  const saved = homework.saved(task);
  // Python judges the lesson's own run at these sliders, and the picture may show another.
  const judged = withSliders(lesson, preset, sliders);
  const isJudged = isShowing({ ...lab, scenario: withSliders(lesson, scenario, sliders) }, judged);
  const checked = useVerdict(task, shown);
  const verdict = isJudged ? checked : undefined;
  const isAsItOpens = same(shown, answerOf(rule, slidersOf(lab, preset)));

  const before = useRef(sliders);
  useEffect(() => {
    const hasMoved = !same(before.current, sliders);
    before.current = sliders;
    const isTry = hasMoved ? !isAsItOpens : verdict?.is_right;
    if (isJudged && isTry && !same(shown, saved)) homework.attempt(task, shown);
  }, [JSON.stringify(sliders), verdict]);

  function showSaved() {
    homework.save(task, saved);
    change(withSliders(lesson, latest(), saved.sliders));
  }

  const restore = () => open({ ...judged, ...pick(latest(), LOOKS) });
  const isSaved = same(shown, saved);
  // An editor that is emptied must not close, as it would with no text at all.
  const write = (text: string) => homework.attempt(task, answerOf(text || "\n", sliders));
  const isMarked = verdict?.line || (mistake && verdict?.is_right === false);
  const isHidden = isMarked || (secret && verdict?.is_right === null && !isSaved);
  // How far the lesson starts from its goal is no failure of the student's.
  const told = isAsItOpens && verdict?.is_right === false
    ? { ...verdict, is_right: null }
    : verdict;
  return (
    <>
      {text !== undefined && (
        <CheckedRule
          {...{ text, mistake, verdict }}
          onChange={write}
        />
      )}
      {text === undefined && takesRule(task) && (
        <p class="note">
          Move the sliders, or{" "}
          <button type="button" class="link" onClick={() => write(PLAIN_DESCENT)}>
            write a rule
          </button>.
        </p>
      )}
      {!isJudged && (
        <p class="note">
          Only the sliders{text !== undefined && " and your rule"}{" "}
          count, and something else has changed, such as the start.{" "}
          <button type="button" class="link" onClick={restore}>Put it back</button>
        </p>
      )}
      {secret && isJudged && !isSaved && (
        <button
          type="button"
          class="primary"
          onClick={() => homework.save(task, shown)}
        >
          Save this as my answer
        </button>
      )}
      <Result verdict={isHidden ? undefined : told} isAwaited={isJudged && !verdict} />
      {!isSaved && homework.standing(task) !== "unanswered" && (
        <p class="note kept">
          {homework.standing(task) === "right"
            ? (
              <b class="done">
                <Tick /> Your saved answer meets the goal:
              </b>
            )
            : "Your saved answer:"} {slidersInWords(saved.sliders, lesson)}
          {saved.text !== shown.text && (saved.text ? ", with an earlier rule" : ", with no rule")}.
          {" "}
          <button type="button" class="link" onClick={showSaved}>Show it</button>
        </p>
      )}
    </>
  );
}
