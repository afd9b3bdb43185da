import type { ComponentChildren } from "preact";
import { Axes } from "./Axes.tsx";
import type { Size } from "./geometry.ts";
import type { Scale } from "./scale.ts";
import { useSize } from "./useSize.ts";

export interface Framed {
  x: Scale;
  y: Scale;
  size: Size;
}

interface Props {
  label: string;
  xTitle: string;
  yTitle?: string;
  /** The least height. It takes more if there is more. */
  height?: number;
  /** Without them, as before an answer has come, the frame only keeps its place. */
  scales?: (size: Size) => Omit<Framed, "size">;
  children(plot: Framed): ComponentChildren;
}

/** A plot with two axes, whose children draw with its top left corner as the origin. */
export function Frame({ label, xTitle, yTitle, height = 170, scales, children }: Props) {
  const [ref, outer] = useSize();
  const left = yTitle ? 54 : 42;
  const size = { width: outer.width - left - 14, height: outer.height - 44 };
  const plot = scales && size.width > 0 && { ...scales(size), size };
  return (
    <div class="fills" style={{ minHeight: height }} ref={ref}>
      {plot && (
        <svg {...outer} role="img" aria-label={label}>
          <g transform={`translate(${left} 8)`}>
            <Axes {...plot} xTitle={xTitle} grid />
            <g class="axes">
              <text
                transform={`translate(-43 ${size.height / 2}) rotate(-90)`}
                text-anchor="middle"
              >
                {yTitle}
              </text>
            </g>
            {children(plot)}
          </g>
        </svg>
      )}
    </div>
  );
}
