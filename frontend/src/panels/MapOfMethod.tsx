import { useState } from "preact/hooks";
import { Axes } from "../draw/Axes.tsx";
import { number, plural } from "../draw/format.ts";
import { inside, type Point, polyline } from "../draw/geometry.ts";
import { Labels } from "../draw/Labels.tsx";
import { pointerAt, usePointing } from "../draw/pointer.ts";
import { clamp, linear, logarithmic } from "../draw/scale.ts";
import { useSize } from "../draw/useSize.ts";
import type { Cell, StabilityMap } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import { useNotation } from "../model/notation.ts";
import { disowning, owning, settingOf } from "../model/scenario.ts";

const MARGIN = { left: 44, right: 10, top: 0, bottom: 36 };
const SHARING = ["heavy-ball", "nesterov"];

export const mapHeight = (width: number) => Math.round(clamp(width * 0.66, 200, 300));

/** Names for the parts of a map, each shown if the cell under it bears it out. */
function regimesOf(map: StabilityMap, settles: boolean) {
  const { lr, momentum, losses, steps_to_settle, best } = map;
  const stateAt = (across: number, up: number) => {
    const cell = Math.floor(up * momentum.length) * lr.length + Math.floor(across * lr.length);
    return Number.isNaN(losses[cell])
      ? "failed"
      : Number.isFinite(steps_to_settle[cell])
      ? "arrived"
      : "short";
  };
  const clearOfBest = best && best.momentum < 0.5 ? 0.7 : 0.2;
  return [
    { text: "too slow", across: 0.2, up: 0.3, state: "short" },
    { text: "diverges", across: 0.955, up: clearOfBest, state: "failed", turn: -90 },
  ].filter(({ across, up, state }) =>
    stateAt(across, up) === state && (state === "failed" || settles)
  );
}

/** One method's map. Clicking or dragging over it sets the sliders. */
export function MapOfMethod(
  { map, image, settles }: { map: StabilityMap; image: string; settles: boolean },
) {
  const { host, scenario, landscape, theme, change, ruleLabel } = useLab();
  const { mu } = useNotation();
  const [ref, { width }] = useSize();
  // A place and not a cell, since the map under the pointer may give way to one of another size.
  const [pointer, setPointer] = useState<Point>();
  const { method, lr, momentum, best } = map;
  const size = {
    width: Math.max(1, width - MARGIN.left - MARGIN.right),
    height: mapHeight(width),
  };
  // A cell's setting is at its centre.
  const [cellWidth, cellHeight] = [size.width / lr.length, size.height / momentum.length];
  const x = logarithmic([lr[0], lr.at(-1)!], [cellWidth / 2, size.width - cellWidth / 2]);
  // A rule with no momentum has one row.
  const flat = momentum.length === 1;
  const y = flat
    ? linear([-1, 1], [size.height, 0])
    : linear([momentum[0], momentum.at(-1)!], [size.height - cellHeight / 2, cellHeight / 2]);
  // Each run of this method is marked, unless it has a schedule, which has no place on the map.
  const marks = scenario.methods
    .filter((key) => key === method || scenario.own[key]?.method === method)
    .map((key) => {
      const now = (name: string) => Number(settingOf(scenario, key, name));
      return { key, at: [x(now("lr")), y(flat ? 0 : now("momentum"))] as Point };
    }).filter(({ at }) => inside(at, size));
  const edge = map.edge &&
    polyline(
      flat
        ? [0, size.height].map((top) => [x(map.edge![0]), top])
        : Array.from(map.edge, (at, i) => [x(at), y(momentum[i])]),
    );

  const cellAt = ([left, top]: Point) =>
    clamp(Math.floor((size.height - top) / cellHeight), 0, momentum.length - 1) * lr.length +
    clamp(Math.floor(left / cellWidth), 0, lr.length - 1);
  const settingAt = (cell: number) => ({
    lr: lr[cell % lr.length],
    momentum: momentum[Math.floor(cell / lr.length)],
  });
  const choose = usePointing((at) => {
    if (!host.live) return;
    const cell = settingAt(cellAt(at));
    // Another rule's step size may be on another scale than the one that these share.
    if (!SHARING.includes(method)) return change(owning(scenario, method, cell));
    const methods = [...new Set([...scenario.methods, method])];
    if (scenario.tuned) return change({ methods, ...owning(scenario, method, cell) });
    const shared = disowning(scenario, [method], ["lr", "momentum"]);
    const { lr, momentum } = cell;
    // Where each method has its own slider, the others keep their step sizes.
    const step = landscape.abilities.shows_coordinates
      ? { lr }
      : owning({ ...scenario, ...shared }, method, { lr });
    change({ momentum, methods, ...shared, ...step });
  });

  const result = (steps: number | null, loss: number) =>
    Number.isFinite(steps) ? plural(steps!, "update") : `ends at ${number(loss, 4)}`;
  const cell = ({ lr, momentum }: Cell) =>
    `η ${number(lr, 3)}${flat ? "" : `, ${mu} ${number(momentum, 3)}`}`;
  const hover = pointer && cellAt(pointer);
  const caption = hover !== undefined
    ? `${cell(settingAt(hover))}: ` +
      (Number.isNaN(map.losses[hover])
        ? "diverges"
        : map.losses[hover] === Infinity
        ? "still to come"
        : result(map.steps_to_settle[hover], map.losses[hover]))
    : best
    ? `best: ${cell(best)}, ${result(best.steps_to_settle, best.loss)}`
    : "";
  const label = ruleLabel(method);
  const bestAt: Point | null = best && [x(best.lr), y(best.momentum)];
  return (
    <div ref={ref} data-map={method}>
      <h3 style={{ color: theme.text(method) }}>
        {label} <small>{caption}</small>
      </h3>
      <svg
        width={width}
        height={size.height + MARGIN.top + MARGIN.bottom}
        role="img"
        aria-label={`${label}'s stability map over step size and momentum`}
      >
        <g transform={`translate(${MARGIN.left} ${MARGIN.top})`}>
          <image
            class="cells"
            href={image}
            {...size}
            preserveAspectRatio="none"
            {...choose}
            onMouseMove={(event) => setPointer(pointerAt(event))}
            onMouseLeave={() => setPointer(undefined)}
          />
          <Axes x={x} y={flat ? undefined : y} size={size} xTitle="step size η" />
          <g class="axes">
            <text transform={`translate(-33 ${size.height / 2}) rotate(-90)`} text-anchor="middle">
              {flat ? "no momentum" : `momentum ${mu}`}
            </text>
          </g>
          <g pointer-events="none">
            {regimesOf(map, settles).map(({ text, across, up, turn = 0 }) => (
              <text
                key={text}
                class="regime"
                y={4}
                transform={`translate(${across * size.width} ${
                  (1 - up) * size.height
                }) rotate(${turn})`}
              >
                {text}
              </text>
            ))}
            <svg {...size}>{edge && <path class="edge" d={edge} />}</svg>
            {bestAt && <path class="best" d={`M${bestAt}m0-5l5 5-5 5-5-5z`} />}
            {marks.map(({ key, at: [cx, cy] }) => (
              <circle key={key} class="ball" cx={cx} cy={cy} r={6} fill={theme.line(key)} />
            ))}
            <Labels
              size={size}
              labels={[
                ...marks.map(({ at }) => ({ at, text: "now", towards: -135 })),
                ...bestAt ? [{ at: bestAt, text: "best" }] : [],
              ]}
            />
          </g>
        </g>
      </svg>
      {!best && <p class="note">{map.advice}</p>}
    </div>
  );
}
