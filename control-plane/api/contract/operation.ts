import * as z from "zod";
import { fields, name } from "../../../ring/build/spec/fields.ts";

export const scope = z.enum(["read", "write", "admin", "register"]);
export type Scope = z.infer<typeof scope>;

/** One REST call. The same schemas check requests, describe the API and type the client. */
export interface Operation {
  readonly summary: string;
  /** The least scope that may make it. `write` and above, other than `GET`, also take the headers of a write. */
  readonly scope: Scope;
  /** It is about the whole control plane, so a token limited to some rings may not make it. */
  readonly global?: boolean;
  /** It is allowed while KV holds a snapshot that this control plane did not write. */
  readonly recovers?: boolean;
  readonly query?: z.ZodObject;
  readonly body?: z.ZodType;
  /** The handler reads the body itself, from the request. */
  readonly rawBody?: z.ZodType;
  /** A schema for JSON, or another media type. */
  readonly response: z.ZodType | string;
  /** Of success. Default 200 alone. */
  readonly statuses?: readonly number[];
}

/** Keyed `METHOD /path/{parameter}`. */
export type Operations = Record<string, Operation>;

export function isWrite(call: string, operation: Operation): boolean {
  return operation.scope !== "read" && !call.startsWith("GET ");
}

/** A bare `?dryRun` must not make the real change. */
export const flag = z.stringbool({ truthy: ["true", "1", ""], falsy: ["false", "0"] }).default(false);

/** Shard ids, with commas between them. */
export const shardIds = z
  .preprocess((text: string) => text.split(",").filter(Boolean), z.array(name).readonly())
  .default([]);

export const writeFields = {
  dryRun: flag.describe("Answer with the plan and change nothing."),
  force: flag.describe(
    "Allow a large change, a deletion, or one that sends a store's requests elsewhere. It gives up no data.",
  ),
  abandon: shardIds.describe("Go on without these shards, giving up what only they have."),
  reason: z.string().max(500).optional().describe("Why, for the history."),
};

export const writeQuery = fields(writeFields);

/** Stands for a schema whose type is declared elsewhere, as the pure parts' types are. */
export function describing<Type>(schema: z.ZodType): z.ZodType<Type> {
  return schema as z.ZodType<Type>;
}

type ParameterNames<Call> = Call extends `${string}{${infer Name}}${infer Rest}`
  ? Name | ParameterNames<Rest>
  : never;

export type ParametersOf<Call> = Record<ParameterNames<Call>, string>;

export type Frozen<Value> = Value extends object
  ? { readonly [Key in keyof Value]: Frozen<Value[Key]> }
  : Value;
