export type { Move } from "./build/moves.ts";
export { type Plan, planChange } from "./build/plan.ts";
export { buildRing, type Ring } from "./build/ring.ts";
export type { SpecInput } from "./build/spec/schema.ts";
export { type FieldError, SpecError } from "./build/spec-error.ts";
export type { Shard, Spec } from "./spec.ts";
