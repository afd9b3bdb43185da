import { useEffect, useRef, useState } from "preact/hooks";

const PATIENCE_MS = 60;

/**
 * A value one painted frame late, so that what draws from it never delays the main picture.
 * While `expecting` a successor it waits a little longer, to be drawn once instead of twice.
 */
export function useLagging<T>(value: T, expecting: boolean): T {
  const [lagging, setLagging] = useState(value);
  const latest = useRef(value);
  const timer = useRef<ReturnType<typeof setTimeout>>();
  latest.current = value;

  function catchUp() {
    clearTimeout(timer.current);
    timer.current = undefined;
    setLagging(latest.current);
  }

  // Preact runs effects after the frame is painted.
  useEffect(() => {
    if (expecting) timer.current ??= setTimeout(catchUp, PATIENCE_MS);
    else catchUp();
  }, [value]);
  useEffect(() => () => clearTimeout(timer.current), []);
  return lagging;
}
