import { Controls } from "./controls/Controls.tsx";
import { LossPicker } from "./controls/LossPicker.tsx";
import { Player } from "./controls/Player.tsx";
import { Derivation, Label, Prose } from "./draw/Prose.tsx";
import { RuleEditor } from "./editor/RuleEditor.tsx";
import { Questions } from "./homework/Exercises.tsx";
import { asksForRule } from "./homework/picture.ts";
import { partsOf } from "./kinds.tsx";
import { type Lab, useLab } from "./model/lab.ts";
import { Steady } from "./model/Steady.tsx";
import { Onward } from "./panels/Experiments.tsx";
import { Panels } from "./panels/Panels.tsx";
import { Foot } from "./stage/Foot.tsx";
import { Slice } from "./stage/Slice.tsx";

/** What the stage draws from. A slider changes none of it until its answer arrives. */
function stageInputs({ runs, landscape, theme, scenario }: Lab): unknown[] {
  const { network, start, steps, updates, view, stretch, parts, torch, surface, camera } = scenario;
  const looks = [view, stretch, parts, torch, surface, camera];
  return [runs, landscape, theme.dark, network, start, steps, updates, ...looks];
}

/** Every lesson has this shape: its text and question, a picture with its sliders and caption, and
 * panels beside and below. `styles/layout.css` fits all but the last on one screen. */
export function LessonPage() {
  const lab = useLab();
  const { host, lesson, landscape, waiting, moves } = lab;
  const { objective, parameters, start } = lab.scenario;
  const { Picker, Stage } = partsOf(lab);
  const classes = ["lesson", lesson.free ? "free" : "taught"];
  if (!landscape.abilities.shows_coordinates) classes.push("training");
  if (asksForRule(lesson)) classes.push("coding");

  return (
    <div
      class={classes.join(" ")}
      data-lesson={lesson.name}
      role={host.ownsPage ? "main" : undefined}
      aria-busy={waiting}
    >
      <div class="columns">
        <div class="screen">
          <div class="telling">
            <div class="intro">
              <h1>
                <Label text={lesson.title} />
              </h1>
              {(host.live || !lesson.free) && (
                <p>
                  <Prose text={lesson.text} />
                </p>
              )}
            </div>
            <Questions />
            <Onward />
          </div>
          <div class="card bench">
            {host.live && lesson.name === "explore" && (
              <Steady reads={[landscape, objective, parameters, start, moves()]}>
                <LossPicker />
              </Steady>
            )}
            {host.live && Picker && <Picker />}
            <div class="viewer">
              <Steady reads={stageInputs(lab)}>
                <Stage />
              </Steady>
              <Player />
            </div>
            <Controls />
            <Foot />
            {landscape.slice && <Slice />}
          </div>
          {!asksForRule(lesson) && <RuleEditor />}
        </div>
        <Panels place="beside" waiting={waiting} />
      </div>
      {lesson.below.length > 0 && <Panels place="below" waiting={waiting} />}
      <Derivation />
    </div>
  );
}
