import { useState } from "preact/hooks";
import type { Host, Loading as State } from "./hosts/host.ts";

/** How far Python has loaded. It floats over the page, so nothing moves when it goes. */
export function Loading({ host, opened }: { host: Host; opened: boolean }) {
  const [state, setState] = useState<State>();
  host.onLoading = setState;
  if (!state) return null;
  if ("failure" in state) {
    return (
      <div class="loading failed" role="alert">
        <p>{state.failure}</p>
        <button type="button" class="primary" onClick={state.retry}>Try again</button>
      </div>
    );
  }
  const promise = opened ? "Changes take effect when it is ready." : "This link needs it.";
  const arriving = state.percent < 100;
  return (
    <div class="loading">
      <p role="status">
        {arriving ? "Downloading" : "Starting"} Python. {promise}
      </p>
      <progress
        aria-label="Python"
        max={100}
        {...arriving && { value: state.percent }}
        key={arriving}
      />
    </div>
  );
}
