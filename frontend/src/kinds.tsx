/** Each kind of loss that has parts of its own. The rest of the page reads `landscape.abilities`. */

import type { FunctionComponent } from "preact";
import { TablePicker } from "./controls/TablePicker.tsx";
import { number } from "./draw/format.ts";
import type { SliderSpec } from "./model/answers.ts";
import type { Lab } from "./model/lab.ts";
import { Boundary } from "./network/Boundary.tsx";
import { NetworkPicker } from "./network/NetworkPicker.tsx";
import { Learnt, Race } from "./network/Race.tsx";
import { Stage } from "./stage/Stage.tsx";
import { LossStage } from "./training/curves.tsx";
import { PlaneStage } from "./training/Plane.tsx";

interface Parts {
  /** The main picture. */
  Stage: FunctionComponent;
  Picker?: FunctionComponent;
  /** Draws one of the pictures that its adapter in Python makes. */
  Picture?: FunctionComponent<{ shades: Int8Array; side: number }>;
  /** What each method has learnt, beside the maps. */
  Learnt?: FunctionComponent;
  /** For a page whose lesson chooses no sliders. */
  sliders?: SliderSpec[];
  /** For the caption of a saved figure. */
  remarks?: string[];
}

export function partsOf({ scenario: { network, table }, lesson, landscape }: Lab): Parts {
  if (table) return { Stage, Picker: lesson.free ? TablePicker : undefined };
  if (network) {
    return {
      Stage: Race,
      Picker: NetworkPicker,
      Picture: Boundary,
      Learnt,
      sliders: [
        { label: "Label noise", setting: ["network", "label_noise"], range: [0, 0.5], step: 0.01 },
      ],
      remarks: network.label_noise ? [`label noise ${number(network.label_noise)}`] : [],
    };
  }
  if (landscape.abilities.has_snapshots) return { Stage: PlaneStage };
  return { Stage: landscape.abilities.shows_coordinates ? Stage : LossStage };
}
