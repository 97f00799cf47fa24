export interface FieldError {
  /** A JSON pointer into the spec or request body. */
  readonly pointer: string;
  readonly detail: string;
}

/** A spec that cannot be built, with every field at fault. */
export class SpecError extends Error {
  override readonly name = "SpecError";
  readonly errors: readonly FieldError[];

  constructor(errors: readonly FieldError[]) {
    super(errors.map(({ pointer, detail }) => (pointer ? `${pointer}: ${detail}` : detail)).join("; "));
    this.errors = errors;
  }
}
