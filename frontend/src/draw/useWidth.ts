import { useLayoutEffect, useRef, useState } from "preact/hooks";

/** Pictures are drawn at their true width, so that text and lines keep their size. */
export function useWidth<E extends HTMLElement = HTMLDivElement>() {
  const ref = useRef<E>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const measure = () => setWidth(ref.current?.clientWidth ?? 0);
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    observer.observe(ref.current!);
    measure();
    return () => observer.disconnect();
  }, []);
  return [ref, width] as const;
}

/** A pointer's place within the element that listens to it. */
export function pointerAt(event: MouseEvent, element = event.currentTarget): [number, number] {
  const { left, top } = (element as Element).getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}
