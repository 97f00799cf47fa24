/** A request from which no key can safely be taken. */
export interface KeyProblem {
  readonly code: "ambiguous_key" | "malformed_key" | "unreadable_key" | "key_too_long";
}

/** `undefined` when the key is missing. */
export type Key = string | undefined | KeyProblem;

export const AMBIGUOUS: KeyProblem = { code: "ambiguous_key" };
export const MALFORMED: KeyProblem = { code: "malformed_key" };
export const UNREADABLE: KeyProblem = { code: "unreadable_key" };
