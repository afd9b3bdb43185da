import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";
import { linear, logarithmic } from "../draw/scale.ts";
import type { SliderSpec } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import { type Allowed, NumberBox } from "./NumberBox.tsx";

const LOG_NOTCHES = 400;

interface Props extends Omit<SliderSpec, "setting"> {
  symbol?: string;
  value: number;
  allowed?: Allowed;
  disabled?: boolean;
  children?: ComponentChildren;
  onChange(value: number): void;
}

/** A slider and its box. A value set outside the slider's range widens the range. */
export function Slider({ label, symbol, range, step, value, children, ...box }: Props) {
  const { host } = useLab();
  const seen = useRef([Infinity, -Infinity]);
  if ((step || value > 0) && (value < range[0] || value > range[1])) {
    seen.current = [Math.min(seen.current[0], value), Math.max(seen.current[1], value)];
  }
  const [low, high] = [Math.min(range[0], seen.current[0]), Math.max(range[1], seen.current[1])];
  const share = (step ? linear : logarithmic)([low, high], [0, 1]);
  const notch = Math.max(0, Math.round(share(value) * LOG_NOTCHES));
  return (
    <div class="slider">
      <span class="name">{label} {symbol && <i>{symbol}</i>}</span>
      {children}
      <NumberBox label={`${label}, exact value`} value={value} {...box} />
      <input
        type="range"
        aria-label={label}
        aria-valuetext={String(value)}
        disabled={box.disabled ?? !host.live}
        style={{ "--share": Math.max(0, share(value)) }}
        {...step
          ? { min: low, max: high, step, value }
          : { min: 0, max: LOG_NOTCHES, step: 1, value: notch }}
        onInput={({ currentTarget: { valueAsNumber: at } }) =>
          box.onChange(step ? at : +share.invert(at / LOG_NOTCHES).toPrecision(3))}
      />
    </div>
  );
}
