import { useLab } from "../model/lab.ts";

type Switched = "parts" | "torch" | "log_log" | "by_gradient_calls";

export function Switch({ field, label }: { field: Switched; label: string }) {
  const { scenario, change } = useLab();
  return (
    <label class="switch">
      <input
        type="checkbox"
        role="switch"
        checked={scenario[field]}
        onChange={({ currentTarget }) => change({ [field]: currentTarget.checked })}
      />
      {label}
    </label>
  );
}
