/** A broken promise. A soak counts these by `kind`. */
export class Failure extends Error {
  constructor(
    readonly kind: string,
    detail: string,
  ) {
    super(`${kind}: ${detail}`);
  }
}
