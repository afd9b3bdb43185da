/** The stage as a file that stands alone: its layers in one SVG, with their styles written out. */

const SVG = "http://www.w3.org/2000/svg";
const CAPTION_LINE = 18;
const MARGIN = 9;
const FONT = { "font-family": "sans-serif", "font-size": 12 };
const PROPERTIES = `fill fill-opacity opacity paint-order stroke stroke-dasharray stroke-linecap
  stroke-linejoin stroke-opacity stroke-width vector-effect`.split(/\s+/);
const TEXT_PROPERTIES = ["font-family", "font-size", "font-style", "font-weight", "text-anchor"];

function create(tag: string, attributes: Record<string, string | number>): SVGElement {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  return element;
}

function standalone(layer: Element, scale: number): Element {
  const { clientWidth: width, clientHeight: height } = layer;
  if (layer instanceof HTMLCanvasElement) {
    return create("image", { href: layer.toDataURL(), width, height });
  }
  const copy = layer.cloneNode(true) as Element;
  const copies = copy.querySelectorAll("*");
  layer.querySelectorAll("*").forEach((original, i) => {
    const style = getComputedStyle(original);
    for (const name of [...PROPERTIES, ...original.tagName === "text" ? TEXT_PROPERTIES : []]) {
      copies[i].setAttribute(name, style.getPropertyValue(name));
    }
    // Such a line, as the contours are, would stay one pixel wide in an enlarged picture.
    if (style.vectorEffect === "non-scaling-stroke") {
      copies[i].setAttribute("stroke-width", `${scale * parseFloat(style.strokeWidth)}`);
    }
  });
  return copy;
}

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

export function figureSvg(picture: HTMLElement, caption: string[], scale = 1): Blob {
  const { clientWidth: width, clientHeight: top } = picture;
  // With room to spare, for a reader whose sans-serif is wider.
  const lines = caption.flatMap((sentence) => wrapped(sentence, 0.94 * (width - 2 * MARGIN)));
  const height = top + CAPTION_LINE * lines.length + 14;
  const { backgroundColor, color } = getComputedStyle(picture);
  const size = { width: scale * width, height: scale * height };
  const figure = create("svg", { ...size, viewBox: `0 0 ${width} ${height}` });
  figure.append(create("rect", { width, height, fill: backgroundColor }));
  figure.append(...[...picture.querySelectorAll(".layer")].map((one) => standalone(one, scale)));
  lines.forEach((line, i) => {
    const place = { x: MARGIN, y: top + CAPTION_LINE * (i + 1) + 2 };
    figure.appendChild(create("text", { ...place, ...FONT, fill: color })).textContent = line;
  });
  return new Blob([new XMLSerializer().serializeToString(figure)], { type: "image/svg+xml" });
}

/** Three pixels to one, which is sharp on a slide. */
export async function figurePng(picture: HTMLElement, caption: string[]): Promise<Blob> {
  const image = new Image();
  image.src = URL.createObjectURL(figureSvg(picture, caption, 3));
  await image.decode();
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d")!.drawImage(image, 0, 0);
  URL.revokeObjectURL(image.src);
  return canvas.convertToBlob();
}
