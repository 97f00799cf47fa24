import { afterAll, beforeAll, expect } from "vitest";
import { someKeys } from "../support/specs.ts";
import { type Stack, startStack } from "../support/stack.ts";

/** One control plane for a test file. */
export function useStack(options?: Parameters<typeof startStack>[0]) {
  const stack = {} as Stack;
  beforeAll(async () => void Object.assign(stack, await startStack(options)));
  afterAll(() => stack.stop());
  return stack;
}

/** Creates a ring, and gives calls whose paths start from it. */
export async function createRing(stack: Stack, name: string, spec: object) {
  const call = (method: string, path = "", body?: unknown, headers?: Record<string, string>) =>
    stack.admin(method, `/v1/rings/${name}${path}`, body, headers);
  const read = async (path = "") => (await call("GET", path)).body;
  const owners = async (keys = someKeys(300)) =>
    (await call("POST", "/locate", { keys })).body.placements.map((placement) => placement.shards[0]);
  expect(await call("PUT", "", spec)).toMatchObject({ status: 201 });
  return { call, read, owners };
}

export const refusal = (status: number, code: string, detail = /./) => ({
  status,
  body: { status, code, detail: expect.stringMatching(detail) },
});
