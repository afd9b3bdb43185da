import { inside, type Point, type Size } from "./geometry.ts";
import { clamp } from "./scale.ts";

export interface Label {
  at: Point;
  text: string;
  colour?: string;
  strong?: boolean;
  /** The radius of the mark at its point. */
  clearance?: number;
  /** The direction to try first, in degrees clockwise from the right. */
  towards?: number;
}

type Box = [left: number, top: number, right: number, bottom: number];

const HEIGHT = 16;
const TURNS = [0, 45, -45, 90, -90, 135, -135, 180];
const REACHES = [13, 30, 50, 74];

export function textWidth(text: string): number {
  return text.length * 6.7;
}

function overlap(a: Box, b: Box): number {
  const across = Math.min(a[2], b[2]) - Math.max(a[0], b[0]);
  const down = Math.min(a[3], b[3]) - Math.max(a[1], b[1]);
  return Math.max(across, 0) * Math.max(down, 0);
}

function around([x, y]: Point, radius: number): Box {
  return [x - radius, y - radius, x + radius, y + radius];
}

/** The nearest place around a label's point that is in the picture and covers least. */
function place(label: Label, size: Size, taken: Box[], lines: Box[]): Box {
  const width = textWidth(label.text) + 4;
  const extra = (label.clearance ?? 8) - 8;
  let best: Box = [0, 0, 0, 0];
  let least = Infinity;
  for (const reach of REACHES) {
    for (const turn of TURNS) {
      const detour = 3 * reach + Math.abs(turn) / 6;
      if (detour >= least) continue;
      const angle = ((label.towards ?? -45) + turn) * Math.PI / 180;
      const [dx, dy] = [Math.cos(angle), Math.sin(angle)];
      const x = label.at[0] + dx * (reach + extra) + (clamp(dx * 1.5, -1, 1) - 1) * width / 2;
      const y = label.at[1] + dy * (reach + extra) + (clamp(dy * 1.5, -1, 1) - 1) * HEIGHT / 2;
      const [left, top] = [clamp(x, 4, size.width - width - 4), clamp(y, 2, size.height - HEIGHT)];
      const box: Box = [left, top, left + width, top + HEIGHT];
      const covered = (boxes: Box[]) => boxes.reduce((sum, other) => sum + overlap(box, other), 0);
      const cost = 8 * covered(taken) + Math.min(covered(lines), 300) + detour;
      if (cost < least) [best, least] = [box, cost];
    }
  }
  return best;
}

/** Names on the drawing itself, clear of each other and, if they can be, of the `avoid` points. */
export function Labels(
  { labels, size, avoid = [] }: { labels: Label[]; size: Size; avoid?: Point[] },
) {
  const taken = labels.map(({ at, clearance = 8 }) => around(at, clearance));
  const every = Math.ceil(avoid.length / 300);
  const lines = avoid.filter((point, i) => i % every === 0 && inside(point, size)).map((point) =>
    around(point, 4)
  );
  return (
    <g>
      {labels.map((label, i) => {
        const box = place(label, size, taken, lines);
        taken.push(box);
        const [x, y] = label.at;
        const [nearX, nearY] = [clamp(x, box[0], box[2]), clamp(y, box[1], box[3])];
        const gap = Math.hypot(nearX - x, nearY - y);
        const from = [x + (nearX - x) * 10 / gap, y + (nearY - y) * 10 / gap];
        return (
          <g key={i} style={{ color: label.colour }}>
            {gap > 26 && <path class="leader" d={`M${from}L${nearX} ${nearY}`} />}
            <text
              class={label.strong ? "label strong" : "label"}
              x={(box[0] + box[2]) / 2}
              y={box[1] + 12}
            >
              {label.text}
            </text>
          </g>
        );
      })}
    </g>
  );
}
