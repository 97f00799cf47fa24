import { median, printTable } from "../support/figures.ts";

export function printSection(title: string, ...table: Parameters<typeof printTable>): void {
  console.log(`${title}\n`);
  printTable(...table);
}

/** The median CPU time of `runs` calls, which other work on the machine disturbs less than the clock. */
export function medianMs(runs: number, work: () => unknown): number {
  return median(
    Array.from({ length: runs }, () => {
      const start = process.cpuUsage();
      work();
      const { user, system } = process.cpuUsage(start);
      return (user + system) / 1000;
    }),
  );
}
