/** Part of the page as plain SVG shapes, which slide programs and editors open. They do not open
 * HTML inside SVG, so boxes and words are drawn where the browser has laid them out. */

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = `fill fill-opacity opacity paint-order stroke stroke-dasharray stroke-linecap
  stroke-linejoin stroke-opacity stroke-width vector-effect image-rendering`.split(/\s+/);
const TEXT_PROPERTIES = ["font-family", "font-size", "font-style", "font-weight", "text-anchor"];

type Attributes = Record<string, string | number>;

export function create(tag: string, attributes: Attributes): SVGElement {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  return element;
}

export function standalone(layer: Element, scale: number): Element {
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
    // In a reader's wider font, a label would run off the edge or into its neighbour.
    if (original instanceof SVGTextElement && !original.children.length) {
      copies[i].setAttribute("textLength", `${original.getComputedTextLength()}`);
      copies[i].setAttribute("lengthAdjust", "spacingAndGlyphs");
    }
    // Such a line, as the contours are, would stay one pixel wide in an enlarged picture.
    if (style.vectorEffect === "non-scaling-stroke") {
      copies[i].setAttribute("stroke-width", `${scale * parseFloat(style.strokeWidth)}`);
    }
  });
  return copy;
}

/** All that shows of `element`, in the window's coordinates, but for what matches `leftOut`. */
export function drawn(element: Element, leftOut: string, scale: number): Element[] {
  const style = getComputedStyle(element);
  const { x, y, width, height } = element.getBoundingClientRect();
  if (element.matches(leftOut)) return [];
  if (style.display !== "contents" && !element.checkVisibility({ visibilityProperty: true })) {
    return [];
  }
  const group = create("g", { opacity: style.opacity });
  if (element instanceof SVGSVGElement || element instanceof HTMLCanvasElement) {
    const copy = standalone(element, scale);
    for (const [name, value] of Object.entries({ x, y, width, height })) {
      copy.setAttribute(name, `${value}`);
    }
    copy.removeAttribute("style");
    group.append(copy);
    return [group];
  }
  const clips = style.overflow !== "visible";
  const viewBox = `${x} ${y} ${width} ${height}`;
  group.append(...box(element, style));
  const inside = clips ? group.appendChild(create("svg", { x, y, width, height, viewBox })) : group;
  for (const child of element.childNodes) {
    if (child instanceof Element) inside.append(...drawn(child, leftOut, scale));
    else if (child instanceof Text) inside.append(...lines(child, style));
  }
  const value = valueOf(element);
  if (value) {
    const middle = { x: x + width / 2, y: y + height / 2, "text-anchor": "middle" };
    inside.append(words(value, middle, style));
  }
  return [group];
}

function valueOf(element: Element): string | undefined {
  if (element instanceof HTMLSelectElement) return element.selectedOptions[0]?.label;
  if (!(element instanceof HTMLInputElement) || element.type === "range") return;
  if (!["checkbox", "radio"].includes(element.type)) return element.value;
  return element.checked ? "☑" : "☐";
}

/** Its background and borders. */
function box(element: Element, style: CSSStyleDeclaration): Element[] {
  const { x, y, width, height } = element.getBoundingClientRect();
  const radius = parseFloat(style.borderRadius) *
    (style.borderRadius.endsWith("%") ? width / 100 : 1);
  const outline = { x, y, width, height, rx: Math.min(radius, height / 2, width / 2) };
  const shapes: Element[] = [];
  if (style.backgroundColor !== "rgba(0, 0, 0, 0)") {
    shapes.push(create("rect", { ...outline, fill: style.backgroundColor }));
  }
  const stops = style.backgroundImage.match(/(?:rgba?|color|okl\w+)\([^()]*\)/g);
  if (stops && style.backgroundImage.startsWith("linear-gradient")) {
    const ramp = create("linearGradient", { id: `ramp${Math.round(x)}_${Math.round(y)}` });
    ramp.append(
      ...stops.map((colour, i) =>
        create("stop", { offset: i / (stops.length - 1), "stop-color": colour })
      ),
    );
    shapes.push(ramp, create("rect", { ...outline, fill: `url(#${ramp.id})` }));
  }
  const sides = Object.entries({
    top: `M${x} ${y}h${width}`,
    bottom: `M${x} ${y + height}h${width}`,
    left: `M${x} ${y}v${height}`,
    right: `M${x + width} ${y}v${height}`,
  }).map(([side, d]) => {
    const of = (part: string) => style.getPropertyValue(`border-${side}-${part}`);
    const dashes = of("style") === "solid" ? "none" : "5 3";
    const pen = { stroke: of("color"), "stroke-width": parseFloat(of("width")), fill: "none" };
    return { d, pen: { ...pen, "stroke-dasharray": dashes } };
  }).filter(({ pen }) => pen["stroke-width"] > 0);
  if (sides.length === 4) return [...shapes, create("rect", { ...outline, ...sides[0].pen })];
  return [...shapes, ...sides.map(({ d, pen }) => create("path", { d, ...pen }))];
}

/** Each line is held to its width on the page, since the reader may lack the font. */
function lines(text: Text, style: CSSStyleDeclaration): Element[] {
  const [line, next] = [new Range(), new Range()];
  const spans: { from: number; to: number; top: number }[] = [];
  for (const { 0: character, index } of text.data.matchAll(/\S/gu)) {
    const to = index + character.length;
    next.setStart(text, index);
    next.setEnd(text, to);
    const [{ top, height }, last] = [next.getBoundingClientRect(), spans.at(-1)];
    if (last && Math.abs(top - last.top) < height / 2) last.to = to;
    else if (height) spans.push({ from: index, to, top });
  }
  return spans.map(({ from, to }) => {
    line.setStart(text, from);
    line.setEnd(text, to);
    const { x, y, width, height } = line.getBoundingClientRect();
    const place = { x, y: y + height / 2, textLength: width, lengthAdjust: "spacingAndGlyphs" };
    return words(`${line}`, place, style);
  });
}

function words(text: string, place: Attributes, style: CSSStyleDeclaration): Element {
  const font = TEXT_PROPERTIES.map((name) => [name, style.getPropertyValue(name)]);
  const look = { ...Object.fromEntries(font), fill: style.color, dy: "0.36em" };
  const element = create("text", { ...look, ...place });
  element.textContent = style.textTransform === "uppercase" ? text.toUpperCase() : text;
  return element;
}
