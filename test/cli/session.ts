// Both Workers on workerd, and the command pointed at them.
import { afterAll, expect } from "vitest";
import { startStack, TOKEN } from "../support/stack.ts";
import { type RunOptions, ringway } from "./run.ts";

export const STORE = { mode: "store", key: ["{header:x-tenant}"] };

export const shards = (ids: Iterable<string>) =>
  [...ids].map((id) => ({ id, url: `https://${id}.example.net` }));

export const specOf = (ring: string, more: object = {}) => ({
  mode: "cache",
  routes: [`${ring}.test/*`],
  seed: 1,
  shards: shards("abc"),
  ...more,
});

export async function startSession(options?: Parameters<typeof startStack>[0]) {
  const stack = await startStack(options);
  afterAll(stack.stop);
  const env = { RINGWAY_URL: stack.adminUrl, RINGWAY_TOKEN: TOKEN };
  const cli = (args: string | string[], options: RunOptions = {}) => ringway(args, { env, ...options });
  return {
    stack,
    env,
    cli,
    /** Runs a command that must succeed, with --json. */
    async json(args: string | string[]) {
      const { code, stdout, stderr } = await cli(
        typeof args === "string" ? `${args} --json` : [...args, "--json"],
      );
      expect(code, stderr).toBe(0);
      return JSON.parse(stdout);
    },
    create: (ring: string, more?: object) =>
      stack.client.call("PUT /v1/rings/{ring}", { params: { ring }, body: specOf(ring, more) }),
    versionOf: async (ring: string) => (await stack.admin("GET", `/v1/rings/${ring}`)).body.version,
  };
}
