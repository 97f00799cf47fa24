import { Changes } from "./change/changes.ts";
import type { Hooks } from "./hooks.ts";
import { Plane } from "./plane.ts";
import type { Env, ObjectStorage, World } from "./platform.ts";
import { Publisher } from "./publish/publisher.ts";

/** What the API and the features are built on. */
export interface Core {
  readonly plane: Plane;
  readonly publisher: Publisher;
  readonly changes: Changes;
  readonly hooks: readonly Hooks[];
}

/** `hooks` is first read when a request or an alarm arrives, so features built on the core can still join it. */
export function createCore(storage: ObjectStorage, env: Env, world: World, hooks: readonly Hooks[]): Core {
  const plane = new Plane(storage, env, world);
  return { plane, publisher: new Publisher(plane, hooks), changes: new Changes(plane, hooks), hooks };
}
