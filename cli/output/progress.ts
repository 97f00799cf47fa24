import { SingleBar } from "cli-progress";
import { inline } from "./format.ts";
import type { Terminal } from "./terminal.ts";

export type Report = (fraction: number, detail: string) => void;

/** Draws a bar on standard error while `work` runs, if that is a terminal. */
export async function withProgress<Result>(
  terminal: Terminal,
  work: (report: Report) => Promise<Result>,
): Promise<Result> {
  const bar = new SingleBar({
    stream: terminal.io.stderr,
    format: "[{bar}] {percentage}%  {detail}",
    barsize: 24,
    clearOnComplete: true,
    // Leaves the terminal's wrapping as it is, so that Ctrl-C has nothing to restore.
    linewrap: true,
  });
  bar.start(1, 0, { detail: "" });
  try {
    return await work((fraction, detail) => bar.update(fraction, { detail: inline(detail) }));
  } finally {
    bar.stop();
  }
}
