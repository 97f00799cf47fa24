import { Dice } from "../../support/sim/random.ts";
import { type Figure, none, underLoad, withFleet } from "./load.ts";

const CHANGES = 100;

/** Each change reaches the router before the next is made. */
export function changeMembership(): Promise<Figure[]> {
  return withFleet(16, async (stack, shards) => {
    const dice = new Dice(1);
    const members = new Set(shards.slice(0, 10));
    await stack.admin("PUT", "/v1/rings/r", { mode: "cache", shards: [...members].map(({ spec }) => spec) });
    await stack.routed("r", "/");

    const versions = new Set<string | undefined>();
    let failed = 0;
    const requests = await underLoad(
      stack.routerUrl,
      (count) => ({ path: `/key-${count}`, method: count % 4 === 0 ? "POST" : "GET" }),
      (_, shard, version) => (shard === undefined ? failed++ : versions.add(version)),
      async () => {
        for (let i = 0; i < CHANGES; i++) {
          const shard = dice.pick(shards.filter((each) => members.size > 4 || !members.has(each)));
          const params = { ring: "r", id: shard.id };
          if (members.delete(shard))
            await stack.client.call("DELETE /v1/rings/{ring}/shards/{id}", { params });
          else {
            members.add(shard);
            await stack.client.call("PUT /v1/rings/{ring}/shards/{id}", { params, body: shard.spec });
          }
          await stack.routed("r", "/");
        }
      },
    );
    return [
      none(
        `${versions.size - 1} membership changes during GETs and POSTs: failed requests`,
        failed,
        requests,
      ),
    ];
  });
}
