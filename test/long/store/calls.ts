// The operator's single calls. None names anything to give up, so none may lose a write.
import { RING_PATH } from "../../support/store/admin.ts";
import { imageOf } from "../../support/store/shard.ts";
import { KEYS } from "./clients.ts";
import type { Ring, World } from "./world.ts";

export type Action = (world: World, ring: Ring) => Promise<unknown>;

const IDS = [..."abcdef"];
/** Each would send every key somewhere else. */
export const RESHAPES = [
  { seed: 12345 },
  { hash: "siphash", seed: "0123456789abcdef".repeat(2) },
  { key: ["x{segment:2}"] },
  { mode: "cache", handoff: "manual" },
];

export const maybeForced = ({ sim }: World, path: string) =>
  sim.dice.chance(0.6) ? `${path}?force=true` : path;

export const apply = (world: World, spec: object, changes: object, path = maybeForced(world, RING_PATH)) =>
  world.call("PUT", path, { ...spec, ...changes }, JSON.stringify(changes));

/** A shard that is not in the ring, though it may once have been. */
export async function outsider(world: World, { ids }: Ring) {
  const id = world.sim.dice.pick([...IDS, `n${world.sites.length}`].filter((id) => !ids.includes(id)));
  return (world.homeOf(id) ?? (await world.addSite(id))).spec;
}

/** Repeats the call through all of its steps. Undefined if it was refused. */
export async function verify(world: World, repair: boolean, abandon?: string) {
  const query = `repair=${repair}${abandon ? `&abandon=${abandon}` : ""}`;
  const total = { found: 0, findings: [], unreachable: [] };
  const name = repair ? "repair" : "verify";
  for (let cursor: unknown, steps = 0; cursor !== null; steps++) {
    const { status, body } = await world.ask("POST", `${RING_PATH}/verify?${query}`, { cursor });
    if (status !== 200 || steps > 1_000) {
      world.note(`${name} -> ${status} ${body.detail ?? "it does not end"}`);
      return undefined;
    }
    total.found += body.found;
    total.findings.push(...body.findings);
    total.unreachable.push(...body.unreachable);
    cursor = body.cursor;
  }
  world.note(`${name} -> found ${total.found}, unreachable [${total.unreachable.map(({ shard }) => shard)}]`);
  return total;
}

function setUrl(world: World, id: string, url: string) {
  return world.call("PATCH", maybeForced(world, `${RING_PATH}/shards/${id}`), { url });
}

/** These leave every key served, so on a calm run no client may see an error. */
export const GENTLE_CALLS: Record<string, Action> = {
  async add(world, ring) {
    const { id, url } = await outsider(world, ring);
    const weight = world.sim.dice.pick([0.1, 0.3, 0.4]);
    await world.call("PUT", maybeForced(world, `${RING_PATH}/shards/${id}`), { url, weight });
  },

  /** Mostly a light shard, since a heavy one takes many more batches and shows little else. */
  remove(world, { spec: { shards } }) {
    const light = shards.filter(({ weight }) => weight < 0.5);
    const { id } = world.sim.dice.pick([...shards, ...light, ...light, ...light, ...light]);
    return world.call("DELETE", maybeForced(world, `${RING_PATH}/shards/${id}`));
  },

  weight(world, { spec }) {
    const { id, weight } = world.sim.dice.pick(spec.shards);
    const next = world.sim.dice.pick([0, weight * 0.75, weight * 0.75, weight + 0.25, weight + 0.25]);
    return world.call("PATCH", maybeForced(world, `${RING_PATH}/shards/${id}`), { weight: next });
  },

  demote: (world, { ids }) =>
    world.call("POST", maybeForced(world, `${RING_PATH}/shards/${world.sim.dice.pick(ids)}/demote`)),

  /** Several shards out and one in, by one spec. */
  async replace(world, ring) {
    const kept = ring.spec.shards.filter(() => world.sim.dice.chance(0.7));
    await apply(world, ring.spec, { shards: [...kept, { ...(await outsider(world, ring)), weight: 0.4 }] });
  },

  async settings(world, { spec }) {
    const settings = world.sim.dice.pick(world.choices);
    world.expectSettings(settings);
    await apply(world, spec, settings);
  },

  async pin(world, { ids, placements }) {
    const { dice } = world.sim;
    const chosen = placements.filter(({ pinned }) => dice.chance(pinned ? 0.7 : 0.2));
    const pins = chosen.map(({ key, pinned }) => [key, pinned && dice.chance(0.6) ? null : dice.pick(ids)]);
    await world.call("PATCH", maybeForced(world, `${RING_PATH}/pins`), { pins: Object.fromEntries(pins) });
  },

  abort: (world, { status }) => world.call("POST", maybeForced(world, `${somePending(world, status)}/abort`)),

  async rollback(world) {
    const { versions } = (await world.ask("GET", `${RING_PATH}/versions`)).body;
    const { version } = world.sim.dice.pick<{ version: number }>(versions);
    await world.call("POST", maybeForced(world, `${RING_PATH}/rollback`), { version });
  },

  async rebalance(world) {
    const { dice } = world.sim;
    const slots = Array.from({ length: 60 }, () => [dice.between(0, 4_095), 5_000]);
    await world.ask("POST", `${RING_PATH}/load`, { keys: KEYS.map((key) => [key, 5_000]), slots });
    await world.call("POST", `${RING_PATH}/rebalance?even=${dice.chance(0.2)}&force=${dice.chance(0.5)}`);
  },

  async alias(world, { ids }) {
    const id = world.sim.dice.pick(ids);
    await setUrl(world, id, world.addAlias(world.homeOf(id)));
  },

  /** To an empty kit, or to a copy of the running shard's disk. A manual ring would take the operator's word. */
  async moveHost(world, { ids, isAuto }) {
    if (!isAuto) return;
    const id = world.sim.dice.pick(ids);
    const site = await world.addSite(id);
    if (world.sim.dice.chance(0.6)) {
      site.disk = imageOf(world.homeOf(id).disk);
      site.start();
      world.note(`copy the disk of ${world.homeOf(id).host.name} to ${site.host.name}`);
      await world.sim.clock.sleep(world.sim.dice.between(0, 1_000));
    }
    await setUrl(world, id, site.url);
  },

  verify: (world) => verify(world, false),
  repair: (world) => verify(world, true),
};

export const ROUGH_CALLS: Record<string, Action> = {
  down(world, { spec }) {
    const { id, down } = spec.shards.find(({ down }) => down) ?? world.sim.dice.pick(spec.shards);
    return world.call("PATCH", maybeForced(world, `${RING_PATH}/shards/${id}`), { down: !down });
  },

  pause: (world, { status }) =>
    world.call("POST", `${somePending(world, status)}/${world.sim.dice.pick(["pause", "pause", "resume"])}`),

  /** On a manual ring `fenced` is the operator's word, so only the whole procedure gives it there. */
  commit: (world, { status, isAuto }) =>
    world.call(
      "POST",
      `${somePending(world, status)}/commit?fenced=${isAuto}&force=${world.sim.dice.chance(0.5)}`,
    ),

  reshape: (world, { spec }) => apply(world, spec, world.sim.dice.pick(RESHAPES)),

  async takeUrl(world, { spec, isAuto }) {
    const [one, other] = [world.sim.dice.pick(spec.shards), world.sim.dice.pick(spec.shards)];
    if (one === other) return;
    const isForced = isAuto && world.sim.dice.chance(0.5);
    const { status } = await world.call("PATCH", `${RING_PATH}/shards/${one.id}?force=${isForced}`, {
      url: other.url,
    });
    world.hasMistyped ||= status === 202;
  },

  /** Forcing either of the first two would be consent to send the store's requests elsewhere. */
  async route(world, { spec }) {
    const { dice, network } = world.sim;
    const { url } = network.serve(
      "other",
      ({ method }) => new Response(null, { status: method === "GET" ? 404 : 204 }),
    );
    const other = (routes: string[], path = "/v1/rings/other") =>
      apply(world, { mode: "cache", shards: [{ id: "other", url }] }, { routes }, path);
    await other(["*/*"], maybeForced(world, "/v1/rings/other"));
    await dice.pick([
      () => other(["*/*", dice.pick(["router.test/kv/*", "*/kv/k1*"])]),
      () => apply(world, spec, dice.pick([{ routes: ["*/vk/*"] }, { keyless: ["*/kv/k1*"] }]), RING_PATH),
      async () => {},
    ])();
  },
};

/** The path of the ring, or of a pin that is moving. */
function somePending({ sim }: World, { pinMoves }: Ring["status"]) {
  return sim.dice.pick([RING_PATH, ...pinMoves.map(({ key }) => `${RING_PATH}/pins/${key}`)]);
}
