import { useLayoutEffect, useRef } from "preact/hooks";
import { Prose } from "../draw/Prose.tsx";
import { hasNavigation } from "../hosts/link.ts";
import type { Experiment } from "../model/answers.ts";
import { tabsOf, useKept, useLab } from "../model/lab.ts";
import { LOOKS, pick } from "../model/scenario.ts";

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
  const tabs = tabsOf(catalog);
  const next = tabs.find((_, i) => tabs[i - 1] === lesson);

  const fromTheTop = (go: () => void) => ({ currentTarget }: Event) => {
    (currentTarget as Element).closest(".lab")!.scrollIntoView();
    go();
  };

  return (
    <div class="experiments">
      <section class="claim">
        {lesson.claim.length > 0 && (
          <>
            <h2>With the lesson's own settings</h2>
            <p>
              <Prose text={lesson.claim} />
            </p>
          </>
        )}
        <div class="switches">
          <button type="button" onClick={fromTheTop(reset)}>Reset</button>
          {host.live && next && hasNavigation(host) && (!lesson.free || !next.free) && (
            <button
              type="button"
              onClick={fromTheTop(() => visit(next.name))}
            >
              Next: {next.tab} →
            </button>
          )}
        </div>
      </section>
      {lesson.experiments.map((one, i) => <Question key={i} experiment={one} {...trying} />)}
    </div>
  );
}

function Question({ experiment, trial, onTrial }: Trying & { experiment: Experiment }) {
  const { lesson, latest, open, change, play } = useLab();
  const { ask, answer } = experiment;
  const [revealed, reveal] = useKept(`question ${lesson.experiments.indexOf(experiment)}`, false);

  async function run({ currentTarget }: Event) {
    const looks = pick(latest(), LOOKS);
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
      <p>
        <Prose text={ask} />
      </p>
      {revealed && trial?.ask !== ask && (
        <p class="answer">
          <Prose text={answer} />
        </p>
      )}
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
    <section class="finding" ref={element} tabIndex={-1} aria-label="The answer">
      <p class="note">
        <Prose text={trial.ask} />
      </p>
      <p class="answer">
        <Prose text={trial.answer} />
      </p>
      <button type="button" class="link" onClick={back}>Back to the questions</button>
    </section>
  );
}
