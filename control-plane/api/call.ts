import type * as z from "zod";
import type { Core } from "../core/index.ts";
import type { Token } from "./contract/admin.ts";
import type { CallName, Contract } from "./contract/index.ts";
import type { Frozen, ParametersOf } from "./contract/operation.ts";

export interface Reply<Body = unknown> {
  readonly status?: number;
  readonly body: Body;
  /** What a repeat of the call is told instead, where `body` holds a secret. */
  readonly replay?: Body;
}

type AnswerTo<Name extends CallName> =
  Contract[Name]["response"] extends z.ZodType<infer Answer> ? Frozen<Answer> : never;

/** A request that has been authenticated, authorised and checked against the contract. */
export interface Call<Name extends CallName = CallName> extends Core {
  readonly caller: Token;
  readonly request: Request;
  readonly params: ParametersOf<Name>;
  readonly query: Contract[Name] extends { query: infer Schema } ? z.output<Schema> : never;
  readonly body: Contract[Name] extends { body: infer Schema } ? z.output<Schema> : never;
  /** Runs a write: `If-Match`, the write itself and the record for `Idempotency-Key` are one transaction. */
  commit(write: () => Reply<AnswerTo<Name>>): Response;
}

export type Handlers<Names extends CallName> = {
  readonly [Name in Names]: (
    call: Call<Name>,
  ) => AnswerTo<Name> | Response | Promise<AnswerTo<Name> | Response>;
};
