// Quantities as the command and the dashboard both write them.

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

export function count(value: number, noun?: string): string {
  const digits = Math.round(value).toLocaleString("en");
  return noun ? `${digits} ${noun}${value === 1 ? "" : "s"}` : digits;
}

export function bytes(size: number): string {
  const power = Math.min(BYTE_UNITS.length - 1, Math.floor(Math.log2(Math.max(1, size)) / 10));
  return `${(size / 1024 ** power).toFixed(power && 1)} ${BYTE_UNITS[power]}`;
}

export function duration(ms: number): string {
  const seconds = Math.max(0, Math.ceil(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : count(seconds / 86_400, "day");
}
