import { clamp, extent, logarithmic } from "../draw/scale.ts";
import { ramp, type Rgb, rgb } from "../draw/theme.ts";
import type { Palette, StabilityMap } from "../model/answers.ts";
import { relief } from "../stage/relief.ts";

/** The share of cells that may settle by luck alone. */
const FEW = 0.02;
const SHADES = 128;
/** One cell in so many sets the scale of losses, unless there are few. */
const SAMPLING = 7;

export function shading(stops: string[]): (share: number) => Rgb {
  const colours = stops.map(rgb);
  const shades = Array.from({ length: SHADES }, (_, i) => ramp(colours, i / (SHADES - 1)));
  return (share) => shades[Math.round(clamp(share || 0, 0, 1) * (SHADES - 1))];
}

/** One pixel a cell, as a data URL. */
export function imageOf(width: number, height: number, colourOf: (cell: number) => Rgb): string {
  const image = new ImageData(width, height);
  for (let cell = 0; cell < width * height; cell++) {
    const colour = colourOf(cell);
    const at = 4 * ((height - 1 - Math.floor(cell / width)) * width + cell % width);
    for (let channel = 0; channel < 4; channel++) image.data[at + channel] = colour[channel] ?? 255;
  }
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d", { willReadFrequently: true })!.putImageData(image, 0, 0);
  return canvas.toDataURL();
}

/**
 * Colours the maps on shared scales, so that a colour means the same in each. The vivid colours go
 * to the steps it takes to settle or, if few cells settle, as under noise, to the final loss.
 */
export function colourMaps(maps: StabilityMap[], firstLoss: number, palette: Palette) {
  const { speeds: vivid, unsettled: muted, failed } = palette;
  const settles = maps.some(({ steps_to_settle: steps }) =>
    steps.filter(Number.isFinite).length > FEW * steps.length
  );
  const steps = extent(maps.map((map) => map.steps_to_settle), (steps) => steps > 0);
  const sample = maps.flatMap(({ losses }) => [
    ...losses.filter((loss, cell) =>
      (losses.length < 200 || cell % SAMPLING === 0) && loss <= firstLoss
    ),
  ]);
  const [slowness, height] = [logarithmic(steps, [0, 1]), relief(Float64Array.from(sample))];
  const [bySteps, byLoss, lost] = [shading(vivid), shading(settles ? muted : vivid), rgb(failed)];
  const toCome = [0, 0, 0, 0];
  const images = maps.map((map) =>
    imageOf(map.lr.length, map.momentum.length, (cell) => {
      const [steps, loss] = [map.steps_to_settle[cell], map.losses[cell]];
      if (Number.isNaN(loss)) return lost;
      if (loss === Infinity) return toCome;
      return settles && Number.isFinite(steps) ? bySteps(slowness(steps)) : byLoss(height(loss));
    })
  );
  return { images, settles, steps, losses: extent([sample]), vivid, muted, failed };
}
