import { count } from "../../client/units.ts";

export { bytes, count, duration } from "../../client/units.ts";

const LOCALE = "en-US";
const rounded = new Intl.NumberFormat(LOCALE, { maximumSignificantDigits: 3 });
const percentage = new Intl.NumberFormat(LOCALE, { style: "percent", maximumSignificantDigits: 3 });

/** Orders `s2` before `s10`. */
export const byName: (a: string, b: string) => number = new Intl.Collator(LOCALE, { numeric: true }).compare;

export const figure: (value: number) => string = rounded.format;
export const percent: (fraction: number) => string = percentage.format;

export function times(ratio: number): string {
  return `${ratio.toFixed(2)}×`;
}

/** The first few, and how many more there are. */
export function some(names: readonly string[], shown = 4): string {
  const first = names.slice(0, shown).join(", ");
  return names.length > shown ? `${first} and ${count(names.length - shown)} more` : first;
}
