import { useId, useRef } from "preact/hooks";
import { boxed, number, parse } from "../draw/format.ts";
import { useLab, useUntilMove } from "../model/lab.ts";
import { objection } from "../model/objection.ts";
import { identity, type Patch, pick, type Scenario } from "../model/scenario.ts";

export interface Allowed {
  min?: number;
  max?: number;
  whole?: boolean;
}

export interface BoxProps {
  label: string;
  value: number;
  allowed?: Allowed;
  disabled?: boolean;
  /** What a value changes in a scenario. */
  patch(value: number, from: Scenario): Patch;
}

function complaint(value: number, { min = -Infinity, max = Infinity, whole }: Allowed): string {
  if (!Number.isFinite(value)) return "Type a number, such as 0.25, 1e-3 or 1/9.";
  if (whole && !Number.isInteger(value)) return "Type a whole number.";
  if (value < min) return `The least is ${number(min)}.`;
  return value > max ? `The most is ${number(max, 12)}.` : "";
}

/**
 * A box for an exact value, which owns its text while it has focus. Each key takes effect at once,
 * on the scenario as it was before the first. So the 1 of a refused 1.5 leaves no trace.
 */
export function NumberBox({ label, value, allowed = {}, disabled, patch }: BoxProps) {
  const { host, catalog, scenario, moves, latest, change } = useLab();
  const [draft, setDraft] = useUntilMove<{ text: string; problem?: string }>();
  const edit = useRef<{ undo: Patch; loss: string; move: number }>();
  const id = useId();

  function type(text: string) {
    const now = latest();
    if (now.lesson !== scenario.lesson) return;
    const going = edit.current?.move === moves() && edit.current.loss === identity(now);
    const undo = going ? edit.current!.undo : {};
    const from = { ...now, ...undo };
    let problem = complaint(parse(text), allowed);
    const wanted = problem ? {} : patch(parse(text), from);
    problem ||= objection({ ...from, ...wanted }, catalog);
    const changes = problem ? undo : { ...undo, ...wanted };
    if (Object.keys(changes).length) change(changes, now);
    const touched = Object.keys(changes) as (keyof Scenario)[];
    edit.current = { undo: pick(from, touched), loss: identity(latest()), move: moves() };
    setDraft({ text, problem: text.trim() && problem });
  }

  return (
    <span class="number-box">
      <input
        type="text"
        inputMode={allowed.min === undefined ? "text" : "decimal"}
        autoComplete="off"
        spellcheck={false}
        aria-label={label}
        aria-invalid={!!draft?.problem}
        aria-describedby={draft?.problem ? id : undefined}
        disabled={disabled ?? !host.live}
        value={draft?.text ?? boxed(value)}
        onFocus={({ currentTarget: input }) => {
          // A rounded value is edited whole.
          if (input.value.startsWith("≈")) {
            input.value = String(value);
            input.select();
          }
          setDraft({ text: input.value });
        }}
        onBeforeInput={({ currentTarget: { selectionStart, selectionEnd, value: text } }) => {
          // Typing over the whole text begins another value.
          if (text && selectionEnd! - selectionStart! === text.length) edit.current = undefined;
        }}
        onInput={({ currentTarget }) => type(currentTarget.value)}
        onKeyDown={({ key }) => {
          if (key === "Enter") edit.current = undefined;
        }}
        onBlur={() => setDraft(edit.current = undefined)}
      />
      {draft?.problem && <span class="complaint" id={id} role="status">{draft.problem}</span>}
    </span>
  );
}
