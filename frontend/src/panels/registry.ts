import type { FunctionComponent } from "preact";
import { Arithmetic } from "./Arithmetic.tsx";
import { Basins } from "./Basins.tsx";
import { Loss, Outcomes, Position, Speed, Velocity } from "./curves.tsx";
import { Learnt } from "./Learnt.tsx";
import { Maps } from "./Maps.tsx";
import { Memory } from "./Memory.tsx";
import { Methods } from "./Methods.tsx";
import { Report } from "./Report.tsx";
import { Seeds } from "./Seeds.tsx";
import { StepTable } from "./StepTable.tsx";
import { Weights } from "./Weights.tsx";

/** The panels by the names that lessons.toml uses. */
export const PANELS: Record<string, FunctionComponent> = {
  arithmetic: Arithmetic,
  basins: Basins,
  learnt: Learnt,
  loss: Loss,
  maps: Maps,
  memory: Memory,
  methods: Methods,
  outcomes: Outcomes,
  position: Position,
  report: Report,
  seeds: Seeds,
  speed: Speed,
  steps: StepTable,
  velocity: Velocity,
  weights: Weights,
};
