import { useLayoutEffect, useRef, useState } from "preact/hooks";

/** Pictures are drawn at their true size, so that text and lines keep theirs. */
export function useSize() {
  const ref = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  const [height, setHeight] = useState(0);
  useLayoutEffect(() => {
    function measure() {
      setWidth(ref.current?.clientWidth ?? 0);
      setHeight(ref.current?.clientHeight ?? 0);
    }
    // Resizing inside an observer's own callback is reported as an error.
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    observer.observe(ref.current!);
    measure();
    return () => observer.disconnect();
  }, []);
  return [ref, { width, height }] as const;
}
