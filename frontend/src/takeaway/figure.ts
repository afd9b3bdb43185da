/** The stage as a file that stands alone: its layers in one SVG, with their styles written out. */

const SVG = "http://www.w3.org/2000/svg";
const CAPTION_LINE = 18;
const PROPERTIES = `fill fill-opacity opacity paint-order stroke stroke-dasharray stroke-linecap
  stroke-linejoin stroke-opacity stroke-width vector-effect`.split(/\s+/);
const TEXT_PROPERTIES = ["font-family", "font-size", "font-style", "font-weight", "text-anchor"];

function create(tag: string, attributes: Record<string, string | number>): SVGElement {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  return element;
}

function standalone(layer: Element): Element {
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
  });
  return copy;
}

export function figureSvg(picture: HTMLElement, caption: string[]): Blob {
  const { clientWidth: width, clientHeight: top } = picture;
  const height = top + CAPTION_LINE * caption.length + 14;
  const { backgroundColor, color } = getComputedStyle(picture);
  const figure = create("svg", { width, height, viewBox: `0 0 ${width} ${height}` });
  figure.append(create("rect", { width, height, fill: backgroundColor }));
  figure.append(...[...picture.querySelectorAll(".layer")].map(standalone));
  caption.forEach((line, i) => {
    const font = { "font-family": "sans-serif", "font-size": 12, fill: color };
    figure.appendChild(create("text", { x: 9, y: top + CAPTION_LINE * (i + 1) + 2, ...font }))
      .textContent = line;
  });
  return new Blob([new XMLSerializer().serializeToString(figure)], { type: "image/svg+xml" });
}

/** Three pixels to one, which is sharp on a slide. */
export async function rasterised(svg: Blob): Promise<Blob> {
  const image = new Image();
  image.src = URL.createObjectURL(svg);
  await image.decode();
  const canvas = new OffscreenCanvas(3 * image.width, 3 * image.height);
  canvas.getContext("2d")!.drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return canvas.convertToBlob();
}
