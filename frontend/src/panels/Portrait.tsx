import { Frame, type Framed } from "../draw/Frame.tsx";
import { number } from "../draw/format.ts";
import { dots, inside, type Point, polyline, type Size } from "../draw/geometry.ts";
import { Labels } from "../draw/Labels.tsx";
import { Ball, lineWidth, markAt, Minimum } from "../draw/marks.tsx";
import { extent, linear, padded } from "../draw/scale.ts";
import type { Column, Directions } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import { useNotation } from "../model/notation.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { Panel } from "./Panel.tsx";
import { useChoosing } from "./Regimes.tsx";

/** Velocity against position along a bowl's flattest direction, where ringing is a spiral. */
export function Portrait() {
  const { host, label } = useLab();
  const { mu, sign } = useNotation();
  const { value, error, waiting } = useAnswer("directions");
  const choose = useChoosing();
  const critical = value?.critical;

  function scales({ width, height }: Size) {
    // A run that is thrown out leaves by the edge.
    const sizing = value!.runs.map(({ errors: [errors], velocities, damping }) =>
      [errors, velocities].map((column) => damping === "unstable" ? column.subarray(0, 3) : column)
    );
    const across = extent([...sizing.map(([errors]) => errors), [0]]);
    const speeds = [...sizing.map(([, speeds]) => speeds), critical?.velocities ?? [], [0]];
    const up = extent([extent(speeds).map((end) => sign * end)]);
    return {
      x: linear(padded(across, 0.12), [0, width]),
      y: linear(padded(up, 0.16), [height, 0]),
    };
  }

  const along = value && value.count > 1 ? ", along the flattest direction" : "";
  return (
    <Panel title="Position and velocity" error={error} waiting={waiting} half>
      <Frame
        label="Each method's velocity against its position"
        xTitle={`position, from the minimum${along}`}
        yTitle="velocity"
        height={250}
        scales={value && scales}
      >
        {(plot) => <Orbits answer={value!} {...plot} />}
      </Frame>
      {critical && (
        <p class="note">
          Dashed: critical damping, the quickest way in that does not ring. For{" "}
          {label(critical.method)} at this step size it takes{" "}
          {mu}&nbsp;=&nbsp;<b>{number(critical.momentum, 4)}</b>. {host.live && (
            <button
              type="button"
              class="link"
              onClick={() => choose(critical.method, { momentum: +critical.momentum.toFixed(7) })}
            >
              Set it
            </button>
          )}
        </p>
      )}
    </Panel>
  );
}

function Orbits({ answer: { runs, critical }, x, y, size }: Framed & { answer: Directions }) {
  const { scenario: { updates }, theme } = useLab();
  const { sign } = useNotation();
  const orbit = (errors: Column, velocities: Column) =>
    Array.from(errors, (error, k): Point => [x(error), y(sign * velocities[k])]);
  const orbits = runs.map(({ errors, velocities }) => orbit(errors[0], velocities));
  const gone = orbits.map((points) => points.slice(0, updates + 1));

  // Each is named where it is fastest, since all end at one point.
  const names = runs.flatMap(({ method, damping }, i) => {
    const speeds = orbits[i].map((at) => inside(at, size) ? Math.abs(at[1] - y(0)) : 0);
    const peak = orbits[i][speeds.indexOf(speeds.reduce((a, b) => Math.max(a, b)))];
    const [at, towards] = [markAt(peak, size), peak[1] > y(0) ? 90 : -90];
    return damping
      ? [{ at, towards, text: damping, colour: theme.text(method), strong: true }]
      : [];
  });
  return (
    <svg {...size}>
      <path class="cursor" opacity={0.5} d={`M${x(0)} 0V${size.height}M0 ${y(0)}H${size.width}`} />
      {runs.map(({ method }, i) => (
        <g key={method} stroke={theme.line(method)} stroke-width={lineWidth(i, runs.length)}>
          <path class="series to-come" d={polyline(orbits[i])} />
          <path class="series" d={polyline(gone[i])} />
          <path class="dots" d={dots(gone[i], size)} />
        </g>
      ))}
      {critical && <path class="level" d={polyline(orbit(critical.errors, critical.velocities))} />}
      <Minimum at={[x(0), y(0)]} />
      {runs.map(({ method }, i) => (
        <Ball
          key={method}
          at={gone[i].at(-1)!}
          size={size}
          colour={theme.line(method)}
          radius={5}
        />
      ))}
      <Labels labels={names} size={size} avoid={orbits.flat()} />
    </svg>
  );
}
