export type { Position } from "../protocol/handoff.ts";
export { MemoryStorage } from "./memory-storage.ts";
export type { KitOptions } from "./options.ts";
export { OriginKit } from "./record-kit.ts";
export type { Place } from "./scope.ts";
export type { Access, Handler } from "./serve/access.ts";
export type { Storage, StoredRecord } from "./storage.ts";
