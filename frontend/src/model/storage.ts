/** A sandboxed frame has no storage, and throws at the mention of it. */
export function withStorage<T>(act: (storage: Storage) => T): T | undefined {
  try {
    return act(localStorage);
  } catch {
    return undefined;
  }
}
