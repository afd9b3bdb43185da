import { Controls } from "./controls/Controls.tsx";
import { LossPicker } from "./controls/LossPicker.tsx";
import { TablePicker } from "./controls/TablePicker.tsx";
import { useLab } from "./model/lab.ts";
import { identity } from "./model/scenario.ts";
import { Experiments } from "./panels/Experiments.tsx";
import { PANELS } from "./panels/registry.ts";
import { Legend } from "./stage/Legend.tsx";
import { Stage } from "./stage/Stage.tsx";

/** Every lesson has this shape: a picture with its sliders, and panels beside and below. */
export function LessonPage({ busy }: { busy: boolean }) {
  const { host, lesson, scenario } = useLab();
  const panels = (names: string[]) =>
    names.map((name) => {
      const Panel = PANELS[name];
      return <Panel key={name + identity(scenario)} />;
    });

  return (
    <div class="lesson" role={host.ownsPage ? "main" : undefined} aria-busy={busy}>
      <div class="intro">
        <h1>{lesson.title}</h1>
        <p>{lesson.text}</p>
      </div>
      <div class="columns">
        <div class="card bench">
          {host.live && lesson.name === "explore" && <LossPicker />}
          {host.live && lesson.name === "table" && <TablePicker />}
          <Stage />
          <Legend />
          <Controls key={identity(scenario)} />
        </div>
        <div class="beside">{panels(lesson.beside)}</div>
      </div>
      {panels(lesson.below)}
      {lesson.claim && <Experiments />}
    </div>
  );
}
