const LOCALE = "en-US";
const whole = new Intl.NumberFormat(LOCALE, { maximumFractionDigits: 0 });
const rounded = new Intl.NumberFormat(LOCALE, { maximumSignificantDigits: 3 });
const percentage = new Intl.NumberFormat(LOCALE, { style: "percent", maximumSignificantDigits: 3 });

/** Orders `s2` before `s10`. */
export const byName: (a: string, b: string) => number = new Intl.Collator(LOCALE, { numeric: true }).compare;

export const count: (value: number) => string = whole.format;
export const figure: (value: number) => string = rounded.format;
export const percent: (fraction: number) => string = percentage.format;

export function times(ratio: number): string {
  return `${ratio.toFixed(2)}×`;
}

export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function bytes(size: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.max(
    0,
    units.findLastIndex((_, i) => size >= 1024 ** i),
  );
  return `${figure(size / 1024 ** power)} ${units[power]}`;
}

export function duration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 90) return `${seconds} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${count(seconds / 86_400)} days`;
}

/** The first few, and how many more there are. */
export function some(names: readonly string[], shown = 4): string {
  const first = names.slice(0, shown).join(", ");
  return names.length > shown ? `${first} and ${count(names.length - shown)} more` : first;
}
