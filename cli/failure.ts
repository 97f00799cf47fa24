import { getSystemErrorMap } from "node:util";
import type { Terminal } from "./output/terminal.ts";

/** An expected failure: what went wrong, and what to do next. */
export class Failure extends Error {
  readonly next: string | undefined;
  /** The API's code, where the control plane refused. */
  readonly code: string | undefined;

  constructor(message: string, next?: string, code?: string) {
    super(message);
    this.next = next;
    this.code = code;
  }
}

export function reportFailure(error: unknown, terminal: Terminal): void {
  const { message, next, code } = asFailure(error);
  terminal.note(`Error: ${message}`, "red");
  if (next) terminal.note(next);
  if (terminal.json) terminal.printJson({ error: { code, message, next } });
}

function asFailure(error: unknown): Failure {
  if (error instanceof Failure) return error;
  const { message = String(error), errno, path } = error as NodeJS.ErrnoException;
  const [, cause] = getSystemErrorMap().get(errno ?? 0) ?? [];
  return new Failure(path && cause ? `${path}: ${cause}` : message);
}
