import { useEffect, useRef } from "preact/hooks";
import { IconButton } from "../controls/IconButton.tsx";
import { useLab } from "../model/lab.ts";
import { nameOf } from "../model/scenario.ts";
import { questionOf } from "../model/useAnswer.ts";
import { Editor } from "./Editor.tsx";
import { RuleSliders } from "./RuleSliders.tsx";
import type { OpenRule } from "./writing.ts";

/** The buttons that begin or open a rule, and the editor. A replay only shows its rules. */
export function RuleEditor() {
  const { host, catalog, scenario, landscape, writing } = useLab();
  const rule = writing.ruleIn(scenario);
  // Only an editor that the user has just asked for takes the keyboard.
  const wasAskedFor = useRef(false);
  const writeButton = useRef<HTMLButtonElement>(null);
  const asking = (action: () => void) => {
    wasAskedFor.current = true;
    action();
  };

  if (!host.live) {
    return scenario.rules.length === 0 ? null : (
      <div class="writing open">
        {scenario.rules.map((text) => (
          <section key={text} class="card panel">
            <h2>The rule {nameOf(text)}</h2>
            <Editor text={text} label="The rule" onChange={() => {}} />
          </section>
        ))}
      </div>
    );
  }

  const unfit = landscape.abilities.has_matrices ? [] : catalog.matrix_methods;
  return (
    <div class={rule ? "writing open" : "writing"}>
      <div class="beginnings">
        <button type="button" ref={writeButton} onClick={() => asking(() => writing.begin())}>
          Write a rule
        </button>
        <select
          aria-label="Edit a copy"
          value=""
          onChange={({ currentTarget: select }) => {
            asking(() => writing.begin(select.value));
            select.value = "";
          }}
        >
          <option value="" disabled>Edit a copy</option>
          {Object.entries(catalog.methods).map(([name, { label }]) =>
            !unfit.includes(name) && <option key={name} value={name}>{label}</option>
          )}
        </select>
        {scenario.rules.map((text, place) =>
          text !== rule?.taken && (
            <button
              key={text}
              type="button"
              onClick={() => asking(() => writing.edit(scenario, place))}
            >
              Edit {nameOf(text)}
            </button>
          )
        )}
      </div>
      {rule && (
        <OpenEditor
          key={rule}
          rule={rule}
          focused={wasAskedFor.current}
          onLeave={() => writeButton.current!.focus()}
        />
      )}
    </div>
  );
}

function OpenEditor(
  { rule, focused, onLeave }: { rule: OpenRule; focused: boolean; onLeave(): void },
) {
  const { catalog, scenario, writing, moves } = useLab();
  const text = writing.textOf(rule);
  const isInScenario = scenario.rules.includes(rule.taken);
  const isTaken = text === rule.taken;

  // What could not run may do so on another loss or setting, and a move drops a text on its way.
  const settings = questionOf(catalog, "runs", { ...scenario, rules: [] });
  useEffect(() => {
    if (isInScenario && !isTaken) writing.send(scenario, rule);
  }, [settings, moves()]);

  const leaving = (action: () => void) => () => {
    onLeave();
    action();
  };
  return (
    <section class="card panel">
      <div class="rule-head">
        <h2>Your rule {nameOf(rule.taken)}</h2>
        <button type="button" class="link" onClick={leaving(() => writing.remove(scenario, rule))}>
          Delete
        </button>
        <IconButton
          icon="close"
          label="Close the editor"
          onClick={leaving(() => writing.close(scenario))}
        />
      </div>
      <Editor
        label="Your rule"
        text={text}
        focused={focused}
        mistake={writing.mistakeIn(rule)}
        onChange={(to) => writing.type(scenario, rule, to)}
      />
      {isInScenario && rule.mistake && (
        <p class="note">
          The picture shows the last text that ran.{" "}
          <button
            type="button"
            class="link"
            onClick={() => writing.type(scenario, rule, rule.taken)}
          >
            Go back to it
          </button>
        </p>
      )}
      {!isInScenario && (
        <p class="note">
          This rule is not in the picture.{" "}
          <button type="button" class="link" onClick={() => writing.send(scenario, rule)}>
            Run this rule
          </button>
        </p>
      )}
      <div class="controls">
        <RuleSliders texts={[rule.taken]} isInEditor />
      </div>
    </section>
  );
}
