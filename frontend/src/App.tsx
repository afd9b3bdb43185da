import { useEffect, useMemo, useReducer, useRef, useState } from "preact/hooks";
import { inksOf, type Theme, useTheme } from "./draw/theme.ts";
import { Writing } from "./editor/writing.ts";
import { Header } from "./Header.tsx";
import { useHomework } from "./homework/homework.ts";
import { withoutAnswer } from "./homework/picture.ts";
import type { Host } from "./hosts/host.ts";
import { LessonPage } from "./LessonPage.tsx";
import { Loading } from "./Loading.tsx";
import type { Catalog } from "./model/answers.ts";
import { follow } from "./model/following.ts";
import { type Lab, LabContext } from "./model/lab.ts";
import { respelt } from "./model/notation.ts";
import { objection } from "./model/objection.ts";
import { useProgress } from "./model/progress.ts";
import { identity, pick, SHAPE } from "./model/scenario.ts";
import { Session } from "./model/session.ts";
import { useAnswerFor } from "./model/useAnswer.ts";

export function App({ host }: { host: Host }) {
  const [silence, setSilence] = useState("");
  const [catalog, setCatalog] = useState<Catalog>();
  const theme = useTheme(catalog);
  const [, redraw] = useReducer<number, void>((count) => count + 1, 0);
  const session = useMemo(() => new Session(host, redraw), [host]);
  const writing = useMemo(() => new Writing(session, host, redraw), [session]);
  host.onSilence = setSilence;
  useEffect(() => {
    host.ask("catalog", {}).then(setCatalog);
    session.restore();
    const stopListening = host.onStored(session.restore);
    return () => {
      stopListening();
      session.play(false);
    };
  }, [session]);

  useEffect(() => {
    // A replay's title is its lesson's.
    if (catalog && host.live && host.ownsPage) document.title = catalog.course.name;
  }, [catalog]);

  const alert = silence || session.notice;
  return (
    <div class={host.ownsPage ? "lab page" : "lab"} data-theme={theme.dark ? "dark" : "light"}>
      {alert && <p class="banner" role="alert">{alert}</p>}
      {catalog && session.scenarioOf() && (
        <Workbench {...{ host, catalog, theme, session, writing }} />
      )}
      <Loading host={host} opened={!!session.scenarioOf()} />
    </div>
  );
}

function Workbench(
  { host, catalog, theme, session, writing }: {
    host: Host;
    catalog: Catalog;
    theme: Theme;
    session: Session;
    writing: Writing;
  },
) {
  const { latest, open, revise, visit, reset, restore, play, playing, moves } = session;
  const runs = useAnswerFor(host, catalog, "runs", latest());
  const landscape = useAnswerFor(host, catalog, "landscape", latest());

  const homework = useHomework(host, catalog);
  const progress = useProgress(catalog, homework.doneLessons());
  writing.onRewritten = homework.noteRule;
  session.linkable = (scenario, preset) => withoutAnswer(catalog, scenario, preset);

  // On a change of loss, the old picture stays whole until every part of the new one is here.
  const shown = useRef<Pick<Lab, "scenario" | "runs" | "landscape">>();
  // A tab that was seen before comes back at once as it was left, even while Python is not ready.
  const lastShown = useMemo(() => new Map<string, typeof shown.current>(), []);
  if (runs.value && landscape.value) {
    const whole = { scenario: latest(), runs: runs.value, landscape: landscape.value };
    lastShown.set(latest().lesson, whole);
  }
  shown.current = lastShown.get(latest().lesson) ?? shown.current;

  const { notation } = latest();
  const spelt = useMemo(
    () => respelt(notation, catalog, shown.current?.runs ?? []),
    [notation, catalog, shown.current?.runs],
  );

  const error = runs.error ?? landscape.error;
  useEffect(() => void (runs.lostFile && session.lose(latest(), runs.error!)), [runs.lostFile]);
  const { mistake } = runs;
  useEffect(() => {
    if (!mistake?.text) return;
    if (runs.value || !host.live) return writing.report(mistake);
    // There is no good run to go on showing.
    session.setAside(latest(), mistake);
  }, [mistake]);
  const isMarked = mistake && mistake.text === writing.ruleIn(latest())?.taken;
  const banner = error && !isMarked && <p class="banner" role="alert">{error}</p>;
  if (!shown.current) {
    return (
      <>
        {banner}
        {error && host.live && (
          <button type="button" onClick={() => open({})}>Open the first lesson</button>
        )}
      </>
    );
  }
  const drawn = shown.current.scenario;
  const now = session.scenarioOf(drawn.lesson)!;
  const scenario = identity(now) === identity(drawn) ? now : { ...now, ...pick(drawn, SHAPE) };
  const waiting = runs.waiting || landscape.waiting || session.pending > 0;
  const methods = new Map(Object.entries(catalog.methods));
  for (const run of spelt.runs) methods.set(run.method, run);
  const lesson = catalog.lessons.find(({ name }) => name === scenario.lesson)!;
  const lab: Lab = {
    ...{ host, latest, open, revise, visit, reset, restore, play, playing, moves },
    ...shown.current,
    ...spelt,
    theme: { ...theme, ...inksOf(methods, theme) },
    label: (method) => methods.get(method)?.label ?? method,
    ruleLabel: (method) =>
      lab.catalog.methods[scenario.own[method]?.method ?? method]?.label ?? lab.label(method),
    scenario,
    preset: session.presetOf(scenario.lesson),
    waiting,
    error,
    progress,
    homework,
    writing,
    lost: session.lost,
    lesson: lesson.free ? { ...lesson, ...shown.current.landscape.abilities.page } : lesson,
    memory: session.memoryOf(scenario.lesson),
    change(patch, seen = scenario) {
      const message = objection(
        { ...session.scenarioOf(seen.lesson)!, ...patch },
        lab.catalog,
        lab.runs,
      );
      if (message) return session.tell({ message });
      session.change(patch, seen);
      if (patch.parameters) follow(session, lesson);
    },
  };
  return (
    <LabContext.Provider value={lab}>
      {banner}
      <Header />
      <LessonPage key={scenario.lesson} />
    </LabContext.Provider>
  );
}
