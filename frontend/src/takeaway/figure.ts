/** The stage or a panel as a file that stands alone, with a caption. */

import { create, drawn, standalone } from "./drawing.ts";

const CAPTION_LINE = 18;
const MARGIN = 16;
const SWATCH = 22;
const FONT = { "font-family": "sans-serif", "font-size": 12 };
/** What a reader of a saved panel has no use for. */
const CONTROLS = `.saving, .hint, p button, details:not([open]), [aria-pressed="false"],
  .panel-head :is(label, button:not([aria-pressed]))`;

/** Sentences, of which those about a run have its colour. */
export type Caption = { text: string; colour?: string }[];

/** A sentence as lines that fit `width`, broken at spaces where it has any. */
function wrapped(sentence: string, width: number): string[] {
  const ruler = new OffscreenCanvas(0, 0).getContext("2d")!;
  ruler.font = `${FONT["font-size"]}px ${FONT["font-family"]}`;
  const fits = (text: string) => ruler.measureText(text).width <= width;
  const lines = [""];
  for (const piece of sentence.split(/(?= )/).flatMap((word) => fits(word) ? [word] : [...word])) {
    if (fits(lines.at(-1) + piece)) lines.push(lines.pop() + piece);
    else lines.push(piece.trimStart());
  }
  return lines;
}

function shapesOf(part: HTMLElement, scale: number): Element[] {
  if (part.matches(".picture:has(.layer)")) {
    return [...part.querySelectorAll(".layer")].map((layer) => standalone(layer, scale));
  }
  const { x, y } = part.getBoundingClientRect();
  const group = create("g", { transform: `translate(${-x} ${-y})` });
  group.append(...[...part.children].flatMap((child) => drawn(child, CONTROLS, scale)));
  return [group];
}

export function figureSvg(part: HTMLElement, caption: Caption, scale = 1): Blob {
  const { clientWidth: width, clientHeight: top } = part;
  const lines = caption.flatMap(({ text, colour }) => {
    const x = MARGIN + (colour ? SWATCH : 0);
    // With room to spare, for a reader whose sans-serif is wider.
    const pieces = wrapped(text, 0.94 * (width - x - MARGIN));
    return pieces.map((text, i) => ({ text, x, colour: i ? undefined : colour }));
  });
  const height = top + CAPTION_LINE * lines.length + 14;
  const { backgroundColor, color } = getComputedStyle(part);
  const size = { width: scale * width, height: scale * height };
  const figure = create("svg", { ...size, viewBox: `0 0 ${width} ${height}` });
  figure.append(create("rect", { width, height, fill: backgroundColor }), ...shapesOf(part, scale));
  lines.forEach(({ text, x, colour }, i) => {
    const y = top + CAPTION_LINE * (i + 1) + 2;
    const swatch = { x: MARGIN, y: y - 6, width: SWATCH - 6, height: 3 };
    if (colour) figure.append(create("rect", { ...swatch, fill: colour }));
    figure.appendChild(create("text", { x, y, ...FONT, fill: color })).textContent = text;
  });
  return new Blob([new XMLSerializer().serializeToString(figure)], { type: "image/svg+xml" });
}

/** Three pixels to one, which is sharp on a slide. */
export async function figurePng(part: HTMLElement, caption: Caption): Promise<Blob> {
  const image = new Image();
  image.src = URL.createObjectURL(figureSvg(part, caption, 3));
  await image.decode();
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d")!.drawImage(image, 0, 0);
  URL.revokeObjectURL(image.src);
  return canvas.convertToBlob();
}
