/** A sandboxed frame has no storage, and throws at the mention of it. */
export function withStorage<T>(
  act: (storage: Storage) => T,
  which = () => localStorage,
): T | undefined {
  try {
    return act(which());
  } catch {
    return undefined;
  }
}
