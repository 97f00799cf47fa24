import type { ComponentChildren, JSX } from "preact";

export type Tone = "good" | "info" | "warn" | "bad" | "plain";

interface Props {
  readonly tone: Tone;
  readonly title?: string;
  readonly children?: ComponentChildren;
}

export function Notice({ tone, title, children }: Props): JSX.Element {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {title && <strong>{title} </strong>}
      {children}
    </div>
  );
}

/** A state in words. The colour only repeats them. */
export function State({ tone, children }: Omit<Props, "title">): JSX.Element {
  return <span class={`state ${tone}`}>{children}</span>;
}
