import { useMemo } from "preact/hooks";
import { Controls } from "./controls/Controls.tsx";
import { LossPicker } from "./controls/LossPicker.tsx";
import { TablePicker } from "./controls/TablePicker.tsx";
import { type Lab, LabContext, useLab } from "./model/lab.ts";
import { identity } from "./model/scenario.ts";
import { useLagging } from "./model/useLagging.ts";
import { Experiments } from "./panels/Experiments.tsx";
import { PANELS } from "./panels/registry.ts";
import { Legend } from "./stage/Legend.tsx";
import { Stage } from "./stage/Stage.tsx";

/** What the stage draws from. A slider changes none of it until its answer arrives. */
function stageInputs({ runs, landscape, theme, scenario }: Lab): unknown[] {
  const { start, steps, updates, view, parts, torch, surface, camera } = scenario;
  return [runs, landscape, theme.dark, start, steps, updates, view, parts, torch, surface, camera];
}

function panelsOf(lab: Lab, place: "beside" | "below") {
  const panels = lab.lesson[place].map((name) => {
    const Panel = PANELS[name];
    return <Panel key={name + identity(lab.scenario)} />;
  });
  return <LabContext.Provider value={lab}>{panels}</LabContext.Provider>;
}

/** Every lesson has this shape: a picture with its sliders, and panels beside and below. */
export function LessonPage({ waiting }: { waiting: boolean }) {
  const lab = useLab();
  const { host, lesson, scenario } = lab;
  const lagging = useLagging(lab, waiting);
  const stage = useMemo(
    () => (
      <LabContext.Provider value={lab}>
        <Stage />
      </LabContext.Provider>
    ),
    stageInputs(lab),
  );
  const beside = useMemo(() => panelsOf(lagging, "beside"), [lagging]);
  const below = useMemo(() => panelsOf(lagging, "below"), [lagging]);

  return (
    <div
      class="lesson"
      role={host.ownsPage ? "main" : undefined}
      aria-busy={waiting || lagging !== lab}
    >
      <div class="intro">
        <h1>{lesson.title}</h1>
        <p>{lesson.text}</p>
      </div>
      <div class="columns">
        <div class="card bench">
          {host.live && lesson.name === "explore" && <LossPicker />}
          {host.live && lesson.name === "table" && <TablePicker />}
          {stage}
          <Controls key={identity(scenario)} />
          <Legend />
        </div>
        <div class="beside">{beside}</div>
      </div>
      {below}
      {lesson.claim && <Experiments />}
    </div>
  );
}
