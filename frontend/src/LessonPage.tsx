import { useMemo } from "preact/hooks";
import { Controls } from "./controls/Controls.tsx";
import { LossPicker } from "./controls/LossPicker.tsx";
import { TablePicker } from "./controls/TablePicker.tsx";
import { Prose } from "./draw/Prose.tsx";
import { type Lab, LabContext, useLab, useUntilMove } from "./model/lab.ts";
import { NetworkPicker } from "./network/NetworkPicker.tsx";
import { Race } from "./network/Race.tsx";
import { Experiments, Finding, type Trial } from "./panels/Experiments.tsx";
import { Panels } from "./panels/Panels.tsx";
import { Legend } from "./stage/Legend.tsx";
import { Stage } from "./stage/Stage.tsx";

/** What the stage draws from. A slider changes none of it until its answer arrives. */
function stageInputs({ runs, landscape, theme, scenario }: Lab): unknown[] {
  const { start, steps, updates, view, parts, torch, surface, camera } = scenario;
  return [runs, landscape, theme.dark, start, steps, updates, view, parts, torch, surface, camera];
}

/** Every lesson has this shape: a picture with its sliders, and panels beside and below. */
export function LessonPage() {
  const lab = useLab();
  const { host, lesson, waiting, scenario: { network } } = lab;
  const [trial, onTrial] = useUntilMove<Trial>();

  const stage = useMemo(
    () => (
      <LabContext.Provider value={lab}>
        {network ? <Race /> : <Stage />}
      </LabContext.Provider>
    ),
    stageInputs(lab),
  );

  return (
    <div
      class={network ? "lesson network" : "lesson"}
      role={host.ownsPage ? "main" : undefined}
      aria-busy={waiting}
    >
      <div class="intro">
        <h1>{lesson.title}</h1>
        {(host.live || !lesson.free) && (
          <p>
            <Prose text={lesson.text} />
          </p>
        )}
      </div>
      <div class="columns">
        <div class="card bench">
          {host.live && lesson.name === "explore" && <LossPicker />}
          {host.live && lesson.name === "table" && <TablePicker />}
          {host.live && network && <NetworkPicker />}
          {trial && <Finding {...{ trial, onTrial }} />}
          {stage}
          <Controls />
          <Legend />
        </div>
        <Panels place="beside" waiting={waiting} />
      </div>
      {lesson.below.length > 0 && <Panels place="below" waiting={waiting} />}
      <Experiments {...{ trial, onTrial }} />
    </div>
  );
}
