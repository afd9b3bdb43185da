import { useEffect, useRef } from "preact/hooks";
import { Tick } from "../Contents.tsx";
import { Label, Prose } from "../draw/Prose.tsx";
import { hasNavigation } from "../hosts/link.ts";
import { type Lab, tabsOf, useKept, useLab } from "../model/lab.ts";
import { LOOKS, pick, type Scenario } from "../model/scenario.ts";
import { Steady } from "../model/Steady.tsx";
import { isShowing } from "./Claim.tsx";

/** The lesson's readouts, and those of the questions that have been run. */
export function readoutsOf({ lesson, memory }: Lab): string[] {
  const earned = lesson.experiments.filter((_, i) => memory.get(`question ${i}`));
  return [lesson, ...earned].flatMap(({ readouts }) => readouts);
}

/** The lesson's questions, one at a time, to predict, run and then have explained. `onward` leads
 * from the last to the lesson's exercises. */
export function Experiments({ onward }: { onward?: () => void }) {
  const { lesson, progress } = useLab();
  const [current, show] = useKept("current question", 0);
  const count = lesson.experiments.length;
  useEffect(() => void (count || progress.note(lesson)), [lesson]);
  if (!count) return null;

  return (
    <section class="card experiments">
      <div class="panel-head">
        <h2>Predict, then try</h2>
        <span class="numbers">
          {count > 1 && lesson.experiments.map((_, i) => (
            <button
              key={i}
              type="button"
              aria-label={`Question ${i + 1}`}
              aria-current={i === current}
              onClick={() => show(i)}
            >
              {i + 1}
            </button>
          ))}
        </span>
      </div>
      <Question index={current} next={current + 1 < count ? () => show(current + 1) : onward} />
    </section>
  );
}

function Question({ index, next }: { index: number; next?: () => void }) {
  const lab = useLab();
  const { lesson, latest, open, change, play, progress, homework } = lab;
  const experiment = lesson.experiments[index];
  const { ask, answer, choices, right } = experiment;
  // The settings that it was run at, once it has been.
  const [ran, reveal] = useKept<Scenario | undefined>(`question ${index}`, undefined);
  const [picked, predict] = useKept<string | undefined>(`prediction ${index}`, undefined);
  const undecided = choices.length > 0 && !picked;
  const holds = ran && isShowing({ ...lab, scenario: latest() }, ran);

  const explanation = useRef<HTMLDivElement>(null);

  async function run() {
    if (picked) homework.predict(lesson, experiment, picked);
    const looks = pick(latest(), LOOKS);
    const asked = { lesson: lesson.name, ...looks, ...experiment.change };
    const opened = await open(asked, undefined, reveal);
    if (!opened) return;
    progress.note(lesson, experiment);
    // On a phone it may come below the screen's edge.
    requestAnimationFrame(() => explanation.current?.scrollIntoView({ block: "nearest" }));
    // An experiment that names an update is about that one moment.
    if (experiment.change.updates !== undefined) return;
    const still = matchMedia("(prefers-reduced-motion)").matches;
    change({ updates: still ? opened.steps : 0 });
    play(!still);
  }

  return (
    <Steady reads={[index, ran, picked, holds, progress, lab.scenario.notation]}>
      <p id="ask">
        <Prose text={ask} />
      </p>
      {choices.length > 0 && (
        <fieldset key={index} class="choices" aria-labelledby="ask" disabled={!!ran}>
          {choices.map((choice) => (
            <label key={choice} class={ran && choice === right ? "right" : undefined}>
              <input
                type="radio"
                name="prediction"
                checked={choice === picked}
                onChange={() =>
                  predict(choice)}
              />
              <span>
                <Label text={choice} />
              </span>
              <Tick />
            </label>
          ))}
        </fieldset>
      )}
      <div class="switches">
        <button type="button" class="primary" disabled={undecided} onClick={run}>
          {ran ? "Run it again" : "Run it"}
        </button>
        {undecided && <small>Pick a prediction first.</small>}
        {ran && next && <button type="button" onClick={next}>Next question</button>}
        {ran && !next && progress.isDone(lesson) && (
          <small class="done">
            <Tick /> Lesson done
          </small>
        )}
      </div>
      <div role="status" ref={explanation}>
        {ran && (
          <p class={holds ? "answer" : "answer stale"}>
            {!holds && <b class="verdict">Not at the settings on screen. Run it again.</b>}
            {holds && picked && (
              <b class={picked === right ? "verdict right" : "verdict"}>
                {picked === right ? "As you predicted." : "Not what you predicted."}
              </b>
            )}
            <span>
              <Prose text={answer} />
            </span>
          </p>
        )}
      </div>
    </Steady>
  );
}

/** Back to the lesson's beginning, or on to the next. */
export function Onward() {
  const { host, catalog, lesson, visit, reset } = useLab();
  const tabs = tabsOf(catalog);
  const next = tabs.find((_, i) => tabs[i - 1]?.name === lesson.name);

  function goOn({ currentTarget }: Event) {
    (currentTarget as Element).closest(".lab")!.scrollIntoView();
    visit(next!.name);
  }

  return (
    <div class="switches onward">
      <button type="button" onClick={reset}>Reset</button>
      {next && hasNavigation(host) && !lesson.free && (
        <button type="button" onClick={goOn}>
          Next: <Label text={next.tab} /> →
        </button>
      )}
    </div>
  );
}
