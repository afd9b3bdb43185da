import { point } from "../draw/format.ts";
import { dots, inside, type Point, polyline, type Size } from "../draw/geometry.ts";
import { type Label, Labels } from "../draw/Labels.tsx";
import { Arrow, Ball, ballRadius, Ghost, lineWidth, markAt, Minimum } from "../draw/marks.tsx";
import { type DetailedRun, isDetailed } from "../model/answers.ts";
import { updateOf, useLab } from "../model/lab.ts";
import { row } from "./plot.ts";

export type Project = (a: number, b: number, loss?: number) => Point;

/** Each method's path over two coordinates, with a dot for every update so that speed shows. */
export function Paths({ size, project, flat }: { size: Size; project: Project; flat?: boolean }) {
  const { runs, scenario, landscape, theme, catalog } = useLab();
  const paths = runs.map((run) => {
    const { positions: [a, b], losses } = run;
    const length = updateOf(run, scenario) + 1;
    return Array.from({ length }, (_, i) => project(a[i], b[i], losses[i]));
  });

  const labels = runs.flatMap((run, i): Label[] => {
    const head = paths[i].at(-1)!;
    if (head.some(Number.isNaN)) return [];
    const where = point(row(run.positions, paths[i].length - 1), 3);
    const text = catalog.methods[run.method].label + (inside(head, size) ? "" : ` at ${where}`);
    return [{ at: markAt(head, size), text, colour: theme.text(run.method), strong: true }];
  });
  const start = paths[0][0];
  if (scenario.updates > 0 && inside(start, size)) {
    labels.push({ at: start, text: "start", clearance: 16, towards: -135 });
  }

  return (
    <g>
      {runs.map((run, i) => (
        <g key={run.method} data-path={run.method} stroke={theme.line(run.method)}>
          <path class="trail" d={polyline(paths[i])} stroke-width={lineWidth(i, runs.length)} />
          <path class="dots" d={dots(paths[i], size)} />
        </g>
      ))}
      {flat && landscape.minima.map(([a, b], i) => <Minimum key={i} at={project(a, b)} />)}
      {inside(start, size) && <circle class="start" cx={start[0]} cy={start[1]} r={5} />}
      {runs.map((run, i) => (
        <Ball
          key={run.method}
          at={paths[i].at(-1)!}
          size={size}
          colour={theme.line(run.method)}
          radius={ballRadius(i, runs.length) - 1}
        />
      ))}
      {flat && scenario.parts &&
        runs.filter(isDetailed).map((run) => (
          <StepParts key={run.method} {...{ run, size, project }} />
        ))}
      <Labels labels={labels} size={size} avoid={paths.flat()} />
    </g>
  );
}

/** The latest step as two arrows, tip to tail. */
function StepParts({ run, size, project }: { run: DetailedRun; size: Size; project: Project }) {
  const { scenario, catalog, theme } = useLab();
  const update = updateOf(run, scenario);
  if (update === 0) return null;
  const [a, b] = row(run.positions, update - 1);
  const [da, db] = row(run.momentum_parts, update - 1);
  const carried = project(a + da, b + db);
  return (
    <g>
      {catalog.methods[run.method].looks_ahead && (
        <Ghost at={carried} size={size} colour={theme.line(run.method)} />
      )}
      <Arrow part="momentum" from={project(a, b)} to={carried} />
      <Arrow
        part="gradient"
        from={carried}
        to={project(run.positions[0][update], run.positions[1][update])}
      />
    </g>
  );
}
