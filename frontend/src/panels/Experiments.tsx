import { useLayoutEffect, useRef } from "preact/hooks";
import type { Experiment } from "../model/answers.ts";
import { useKept, useLab } from "../model/lab.ts";
import { pick } from "../model/scenario.ts";

/** An experiment that has been run, and the button that ran it. */
export interface Trial extends Experiment {
  button: HTMLElement;
}

interface Trying {
  trial?: Trial;
  onTrial(trial?: Trial): void;
}

/** The lesson's claim, and questions to predict, run and then have explained. */
export function Experiments(trying: Trying) {
  const { host, catalog, lesson, visit, reset } = useLab();
  const next = catalog.lessons[catalog.lessons.indexOf(lesson) + 1];

  const fromTheTop = (go: () => void) => ({ currentTarget }: Event) => {
    (currentTarget as Element).closest(".lab")!.scrollIntoView();
    go();
  };

  return (
    <div class="experiments">
      <section class="claim">
        {lesson.claim && (
          <>
            <h2>With the lesson's own settings</h2>
            <p>{lesson.claim}</p>
          </>
        )}
        {host.live && (
          <div class="switches">
            <button type="button" onClick={fromTheTop(reset)}>Reset</button>
            {lesson.claim && next && (
              <button
                type="button"
                onClick={fromTheTop(() => visit(next.name))}
              >
                Next: {next.tab} →
              </button>
            )}
          </div>
        )}
      </section>
      {host.live &&
        lesson.experiments.map((one) => <Question key={one.ask} experiment={one} {...trying} />)}
    </div>
  );
}

function Question({ experiment, trial, onTrial }: Trying & { experiment: Experiment }) {
  const { lesson, latest, open, change, play } = useLab();
  const { ask, answer } = experiment;
  const [revealed, reveal] = useKept(ask, false);

  async function run({ currentTarget }: Event) {
    const looks = pick(latest(), ["surface", "camera", "torch"]);
    const opened = await open({ lesson: lesson.name, ...looks, ...experiment.change });
    if (!opened) return;
    reveal(true);
    onTrial({ ...experiment, button: currentTarget as HTMLElement });
    // An experiment that names an update is about that one moment.
    if (experiment.change.updates !== undefined) return;
    const still = matchMedia("(prefers-reduced-motion)").matches;
    change({ updates: still ? opened.steps : 0 });
    play(!still);
  }

  return (
    <section>
      <h2>Predict, then try</h2>
      <p>{ask}</p>
      {revealed && trial?.ask !== ask && <p class="answer">{answer}</p>}
      <button type="button" class="primary" onClick={run}>
        {revealed ? "Run it again" : "Run it"}
      </button>
    </section>
  );
}

/** The answer to the experiment just run. It stands over the picture, to be read with it. */
export function Finding({ trial, onTrial }: Required<Trying>) {
  const element = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    // An answer that comes late does not take the caret from a box.
    if (element.current!.closest(".lab")!.querySelector("input[type=text]:focus")) return;
    element.current!.focus({ preventScroll: true });
    element.current!.scrollIntoView();
  }, [trial]);

  function back() {
    onTrial();
    // The page is shorter without this answer, so the button is sought once it has gone.
    requestAnimationFrame(() => trial.button.focus());
  }

  return (
    <section class="finding" ref={element} tabIndex={-1} aria-label={trial.ask}>
      <p class="answer">{trial.answer}</p>
      <button type="button" class="link" onClick={back}>Back to the questions</button>
    </section>
  );
}
