import type { ComponentChildren, JSX } from "preact";

interface CardProps {
  readonly title: string;
  /** Controls or a remark, beside the title. */
  readonly aside?: ComponentChildren;
  readonly children: ComponentChildren;
}

export function Card({ title, aside, children }: CardProps): JSX.Element {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

interface FactProps {
  readonly label: string;
  readonly note?: ComponentChildren;
  readonly children: ComponentChildren;
}

/** One entry of a `dl`. */
export function Fact({ label, note, children }: FactProps): JSX.Element {
  return (
    <div>
      <dt>{label}</dt>
      <dd>{children}</dd>
      {note && <dd class="note">{note}</dd>}
    </div>
  );
}
