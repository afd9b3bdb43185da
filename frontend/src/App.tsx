import { useEffect, useRef, useState } from "preact/hooks";
import { type Theme, useTheme } from "./draw/theme.ts";
import { Header } from "./Header.tsx";
import type { Host } from "./hosts/host.ts";
import { LessonPage } from "./LessonPage.tsx";
import type { Catalog } from "./model/answers.ts";
import { type Lab, LabContext } from "./model/lab.ts";
import { identity } from "./model/scenario.ts";
import { useAnswerFor } from "./model/useAnswer.ts";
import { usePlayback } from "./model/usePlayback.ts";
import { useScenario } from "./model/useScenario.ts";

export function App({ host }: { host: Host }) {
  const [silence, setSilence] = useState("");
  const [catalog, setCatalog] = useState<Catalog>();
  const theme = useTheme(catalog);
  const state = useScenario(host);
  host.onSilence = setSilence;
  useEffect(() => void host.ask("catalog", {}).then(setCatalog), [host]);

  return (
    <div class={host.ownsPage ? "lab page" : "lab"} data-theme={theme.dark ? "dark" : "light"}>
      {(silence || state.notice) && <p class="banner" role="alert">{silence || state.notice}</p>}
      {catalog && state.scenario && <Workbench {...{ host, catalog, theme, state }} />}
    </div>
  );
}

function Workbench(
  { host, catalog, theme, state }: {
    host: Host;
    catalog: Catalog;
    theme: Theme;
    state: ReturnType<typeof useScenario>;
  },
) {
  const { change, open, current } = state;
  const scenario = state.scenario!;
  const latest = () => current.current!;
  const runs = useAnswerFor(host, catalog, "runs", scenario);
  const landscape = useAnswerFor(host, catalog, "landscape", scenario);
  const playback = usePlayback(latest, change);

  // On a change of loss, the old picture stays whole until every part of the new one is here.
  const shown = useRef<Pick<Lab, "scenario" | "runs" | "landscape">>();
  const arrived = [runs, landscape].every((answer) =>
    answer.scenario && identity(answer.scenario) === identity(scenario)
  );
  if (arrived) shown.current = { scenario, runs: runs.value!, landscape: landscape.value! };

  const error = runs.error ?? landscape.error;
  const banner = error && <p class="banner" role="alert">{error}</p>;
  if (!shown.current) {
    return (
      <>
        {banner}
        {error && host.live && (
          <button
            type="button"
            onClick={() => open({})}
          >
            Open the first lesson
          </button>
        )}
      </>
    );
  }
  const lesson = catalog.lessons.find(({ name }) => name === shown.current!.scenario.lesson)!;
  const lab = { host, catalog, theme, lesson, latest, change, open, ...playback, ...shown.current };
  return (
    <LabContext.Provider value={lab}>
      {banner}
      <Header />
      <LessonPage key={lesson.name} waiting={runs.waiting || landscape.waiting} />
    </LabContext.Provider>
  );
}
