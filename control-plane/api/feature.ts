// How a feature plugs into the control plane. object.ts builds each one, and nothing else imports any.
import type * as z from "zod";
import type { Shard } from "../../ring/spec.ts";
import type { Hooks } from "../core/hooks.ts";
import type { Job } from "../core/scheduler.ts";
import type { RingState } from "../core/state/ring-state.ts";
import type { Handlers } from "./call.ts";
import type { autoProgress } from "./contract/handoff.ts";
import type { CallName } from "./contract/index.ts";
import type { Frozen } from "./contract/operation.ts";
import type { status } from "./contract/status.ts";

export type Status = Frozen<z.infer<typeof status>>;

/** What a feature adds to one ring's status. */
export interface StatusPart {
  readonly ring?: Partial<Pick<Status, "kitErrors" | "healthChecks" | "traffic" | "load">>;
  /** Read only while a layout is staged. With an `error`, no time left is shown. */
  readonly handoff?: z.infer<typeof autoProgress>;
  readonly warnings?: readonly string[];
  shard?(shard: Shard, index: number): Partial<Status["shards"][number]>;
  /** Why this shard's move to its new address is held up, if it is. */
  addressError?(shard: string): string | undefined;
}

/** `Calls` are those of the contract that it answers. */
export interface Feature<Calls extends CallName = never> extends Hooks {
  readonly handlers: Handlers<Calls>;
  readonly jobs: readonly Job[];
  status?(ring: RingState): StatusPart;
}
