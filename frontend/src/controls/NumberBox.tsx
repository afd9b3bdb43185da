import { useId, useState } from "preact/hooks";
import { boxed, number, parse } from "../draw/format.ts";
import { useLab } from "../model/lab.ts";

export interface Allowed {
  min?: number;
  max?: number;
  whole?: boolean;
}

function complaint(value: number, { min = -Infinity, max = Infinity, whole }: Allowed): string {
  if (!Number.isFinite(value)) return "Type a number, such as 0.25, 1e-3 or 1/9.";
  if (whole && !Number.isInteger(value)) return "Type a whole number.";
  if (value < min) return `The least is ${number(min)}.`;
  return value > max ? `The most is ${number(max, 12)}.` : "";
}

/** A box for an exact value. What is typed takes effect as soon as it is an allowed number. */
export function NumberBox(
  { label, value, allowed = {}, disabled, onChange }: {
    label: string;
    value: number;
    allowed?: Allowed;
    disabled?: boolean;
    onChange(value: number): void;
  },
) {
  const { host } = useLab();
  // A draft lasts as long as the value it was typed over, or that it set.
  const [draft, setDraft] = useState<{ text: string; value: number }>();
  const text = draft?.value === value ? draft.text : undefined;
  const problem = text?.trim() ? complaint(parse(text), allowed) : "";
  const id = useId();
  return (
    <span class="number-box">
      <input
        type="text"
        inputMode={allowed.min === undefined ? "text" : "decimal"}
        autoComplete="off"
        spellcheck={false}
        aria-label={label}
        aria-invalid={!!problem}
        aria-describedby={problem ? id : undefined}
        disabled={disabled ?? !host.live}
        title={String(value)}
        value={text ?? boxed(value)}
        onInput={({ currentTarget: { value: text } }) => {
          const good = !complaint(parse(text), allowed);
          setDraft({ text, value: good ? parse(text) : value });
          if (good) onChange(parse(text));
        }}
        onBlur={() => setDraft(undefined)}
      />
      {problem && <span class="complaint" id={id}>{problem}</span>}
    </span>
  );
}
