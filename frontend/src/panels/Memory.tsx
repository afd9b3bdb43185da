import { Axes } from "../draw/Axes.tsx";
import { number } from "../draw/format.ts";
import { linear } from "../draw/scale.ts";
import { useSize } from "../draw/useSize.ts";
import { useLab } from "../model/lab.ts";
import { useNotation } from "../model/notation.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { SpeedTowards } from "./curves.tsx";
import { Panel } from "./Panel.tsx";

/** The weight of each past gradient in the velocity, and the speed that their sum allows. */
export function Memory() {
  const { scenario: { updates } } = useLab();
  const { value, error, waiting } = useAnswer("memory");
  const { mu } = useNotation();
  const [ref, { width, height }] = useSize();
  const weights = Array.from(value?.weights.subarray(0, value.shown) ?? []);
  const size = { width: Math.max(1, width - 56), height: Math.max(1, height - 44) };
  const x = linear([-0.6, Math.max(1, weights.length) - 0.4], [0, size.width]);
  const y = linear([0, 1], [size.height, 0]);
  const bar = (x(1) - x(0)) * 0.76;
  const sum = value?.sums[Math.min(updates, value.sums.length - 1)] ?? 0;
  return (
    <>
      <Panel title="Weight of each past gradient" error={error} waiting={waiting}>
        <div class="fills" ref={ref}>
          <svg width={width} height={height} role="img" aria-label="Bars that shrink with age">
            <g transform="translate(46 8)">
              <Axes x={x} y={y} size={size} xTitle="updates ago" grid wholeX />
              {weights.map((weight, age) => (
                <rect
                  key={age}
                  class={age < updates ? "bar" : "bar to-come"}
                  x={x(age) - bar / 2}
                  y={y(weight)}
                  width={bar}
                  height={size.height - y(weight)}
                />
              ))}
            </g>
          </svg>
        </div>
        <p class="note">
          So far the weights add up to{" "}
          <b>{number(sum, 4)}</b>. In the end they reach 1/(1&nbsp;−&nbsp;{mu})&nbsp;={" "}
          <b>{number(value?.total ?? Infinity, 4)}</b>.
        </p>
      </Panel>
      <SpeedTowards terminal={value?.terminal_speed} />
    </>
  );
}
