import type { JSX } from "preact";

interface Props {
  readonly kind: "slots" | "load" | "hot";
  /** Both as fractions of the meter's length. */
  readonly value: number;
  readonly due?: number;
}

/** A bar with a tick at what is due. It repeats the figure beside it, so screen readers skip it. */
export function Meter({ kind, value, due }: Props): JSX.Element {
  const along = (fraction: number): string => `${Math.min(1, fraction || 0) * 100}%`;
  return (
    <span class="meter" aria-hidden="true">
      <span class={kind} style={{ width: along(value) }} />
      {due !== undefined && <i style={{ left: along(due) }} />}
    </span>
  );
}
