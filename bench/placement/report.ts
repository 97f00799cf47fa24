export function printTable(
  title: string,
  columns: readonly string[],
  rows: readonly (readonly unknown[])[],
): void {
  const lines = [columns, columns.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`);
  console.log(`${title}\n\n${lines.join("\n")}\n`);
}

export function percent(fraction: number): string {
  return `${(fraction * 100).toFixed(1)}%`;
}

/** The median time of `runs` calls. The first calls pay for compiling, as they do in a new isolate. */
export function medianMs(runs: number, work: () => unknown): number {
  const timesMs = Array.from({ length: runs }, () => {
    const startedAt = performance.now();
    work();
    return performance.now() - startedAt;
  });
  return timesMs.sort((a, b) => a - b)[runs >> 1]!;
}
