// Which disk a shard has, and how far it has got.
import * as z from "zod/mini";

/** A fork is missed if the disk has had more runs than this since it was last heard of. */
const RUNS_KEPT = 8;

/** Each is the first mark that a run of the shard wrote, and the run's name. */
const runs = z.readonly(z.array(z.readonly(z.tuple([z.number(), z.string()]))));
export type Runs = z.infer<typeof runs>;

/** Each enrolment gives the disk a higher number. Writes raise its mark. */
export const progress = z.object({ disk: z.number(), mark: z.number(), runs: z.optional(runs) });
export type Progress = z.infer<typeof progress>;

/** Whether `own` lacks anything that `known` has. */
export function isBehind(own: Progress, known: Progress | undefined): boolean {
  return known !== undefined && ((own.disk - known.disk || own.mark - known.mark) < 0 || isFork(own, known));
}

/** Two copies of one disk that have both been written to. Their marks alone may well be equal. */
export function isFork(one: Progress, other: Progress | undefined): boolean {
  if (one.disk !== other?.disk) return false;
  const mark = Math.min(one.mark, other.mark);
  const [first, second] = [one, other].map(({ runs }) => runs?.findLast(([from]) => from <= mark)?.[1]);
  return first !== undefined && second !== undefined && first !== second;
}

/** Of a fork, the one that was known first. */
export function furthest(known: Progress | undefined, heard: Progress | undefined): Progress | undefined {
  return !known || (isBehind(known, heard) && !isFork(known, heard)) ? heard : known;
}

export function withRun(runs: Runs, mark: number, name: string): Runs {
  return runs.at(-1)?.[1] === name ? runs : [...runs, [mark, name] as const].slice(-RUNS_KEPT);
}
