import { number } from "./format.ts";
import type { Size } from "./geometry.ts";
import { type Scale, ticksWithin } from "./scale.ts";

/** Ticks outside a plot whose top left corner is the origin. */
export function Axes(
  { x, y, size, xTitle, grid, wholeX, inset = -1 }: {
    x: Scale;
    y?: Scale;
    size: Size;
    xTitle?: string;
    grid?: boolean;
    wholeX?: boolean;
    /** No ticks this near to either end. */
    inset?: number;
  },
) {
  const { width, height } = size;
  const across = ticksWithin(x, Math.max(3, width / 90), inset, width - inset)
    .filter((tick) => !wholeX || Number.isInteger(tick));
  return (
    <g class="axes">
      {y?.ticks(Math.max(3, height / 34)).map((tick) => (
        <g key={tick} transform={`translate(0 ${y(tick)})`}>
          <path class={grid ? "grid" : "rule"} d={grid ? `M0 0H${width}` : "M0 0h-4"} />
          <text x={-7} y={4} text-anchor="end">{number(tick, 6)}</text>
        </g>
      ))}
      <path class="rule" d={`M0 ${height}H${width}`} />
      {across.map((tick) => (
        <g key={tick} transform={`translate(${x(tick)} ${height})`}>
          <path class="rule" d="M0 0v4" />
          <text y={16} text-anchor="middle">{number(tick, 6)}</text>
        </g>
      ))}
      {xTitle && <text x={width / 2} y={height + 31} text-anchor="middle">{xTitle}</text>}
    </g>
  );
}
