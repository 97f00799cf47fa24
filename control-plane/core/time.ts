/** The runtime drops an object's memory after 10 s without an event. This long is safe. */
export const AWAKE_MS = 8_000;

export function iso(time: number): string {
  return new Date(time).toISOString();
}
