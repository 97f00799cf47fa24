import { ImportError, type Position, remark } from "./directive.ts";

/** Gathers what an import has to say, so that one run reports every line at fault. */
export class Findings {
  readonly notes = new Set<string>();
  private readonly refusals = new Set<string>();

  note(position: Position, text: string): void {
    this.notes.add(remark(position, text));
  }

  refuse(position: Position, text: string): void {
    this.refusals.add(remark(position, text));
  }

  throwIfRefused(): void {
    if (this.refusals.size > 0) throw new ImportError([...this.refusals].join("\n"));
  }
}
