export type { Position } from "../protocol/handoff.ts";
export { OriginKit } from "./kit.ts";
export { MemoryStorage } from "./memory-storage.ts";
export type { Place } from "./scope.ts";
export type { Access, Handler } from "./serve.ts";
export type { KitOptions } from "./shard.ts";
export type { Storage, StoredRecord } from "./storage.ts";
