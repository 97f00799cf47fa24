import type { Refusal } from "../refusal.ts";

/** The kit's own entries, as JSON text by name. `null` removes one. */
export type Entries = ReadonlyMap<string, string | null>;

/** A process's hold on the place where a shard's entries are stored. */
export interface Claim {
  readonly instance: string;
  /** The instance that has taken the storage from this one. Empty if the storage was emptied or rewound. */
  readonly rival: string | undefined;
  /** The highest mark that this process has read or stored. */
  mark: number;
  /** This process had lost the storage to another, which the control plane has yet to hear. */
  wasTakenBack: boolean;
  /** What this process knows may be acted on without another look. */
  readonly isFresh: boolean;
  /** Told of entries once they are durable. */
  onEntries: (entries: Entries) => void;
  /** Makes it fresh, or throws. */
  check(): Promise<void>;
  /** Takes in what the shard's other processes have stored by now. Absent where a shard has only one. */
  catchUp?(): Promise<void>;
  /** Resolves once the process that had the storage before can acknowledge nothing more. */
  outlastRival(): Promise<void>;
  /** `collect` sees every earlier change, and may be called more than once. */
  save(collect: () => Entries): Promise<void>;
  refusal(): Refusal;
}
