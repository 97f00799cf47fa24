// The example shard with the ownership check switched off: it takes part in handoffs, and serves any key.
import { KvShard as Checked } from "../../../examples/kv-shard/worker.ts";
import { parseRoute } from "../../../origin/serve/route.ts";
import { Stamps } from "../../../protocol/stamp.ts";

const stamps = new Stamps();

export class KvShard extends Checked {
  override fetch(request: Request) {
    const route = parseRoute(request.headers.get("ringway-route"), undefined);
    if (!route) return super.fetch(request);
    return this.serve(request, {
      ...route,
      holders: [],
      replicated: false,
      stamp: () => stamps.next(),
      wrote() {},
      read() {},
    });
  }
}

export { default } from "../../../examples/kv-shard/worker.ts";
