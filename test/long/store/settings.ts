// Every way to replicate a store, and what each promises.
import { GUARANTEES, type Guarantee } from "../../support/store/consistency.ts";

export interface Settings {
  readonly replicas: number;
  readonly writes: string;
  readonly reads: string;
  readonly shardsReplicate: boolean;
}

const REPLICATED = [2, 3].flatMap((replicas) =>
  ["primary", "majority", "all"].flatMap((writes) =>
    ["primary", "any", "majority"].map((reads) => ({ replicas, writes, reads })),
  ),
);

/** By REPLICAS/WRITES/READS. */
export const SETTINGS: Record<string, Settings> = Object.fromEntries(
  [{ replicas: 1, writes: "primary", reads: "primary" }, ...REPLICATED].map(({ replicas, writes, reads }) => [
    `${replicas}/${writes}/${reads}`,
    { replicas, writes, reads, shardsReplicate: replicas > 1 && writes === "primary" },
  ]),
);

export function guaranteeOf({ writes, reads }: Settings, isManual = false): Guarantee {
  if (writes === "primary") return reads === "primary" ? "linearizable" : "eventual";
  // Only the kit of an automatic ring writes back what a majority read found.
  if (reads === "majority") return isManual ? "fresh" : "linearizable";
  return writes === "all" ? "fresh" : "eventual";
}

export const weakest = (guarantees: readonly Guarantee[]) =>
  GUARANTEES.findLast((each) => guarantees.includes(each))!;

/** Every acknowledged write is on at least two disks. */
export const survivesLostDisk = ({ writes }: Settings) => writes !== "primary";
