// What the core does for an automatic ring, whatever its handoff feature does with the shards.
import { describe, expect, test } from "vitest";
import { abort, advance, complete, pause, takeOver } from "../../control-plane/core/change/pending.ts";
import { setPins } from "../../control-plane/core/change/pins.ts";
import { changed } from "../../control-plane/core/change/proposal.ts";
import { deleteRing, rollBack } from "../../control-plane/core/change/ring.ts";
import { patchShard, putShard, removeShard } from "../../control-plane/core/change/shards.ts";
import { pendingAddresses, pendingLayout } from "../../control-plane/core/state/ring-state.ts";
import { withAddresses } from "../../ring/build/addresses.ts";
import { keyMoves } from "../../ring/build/plan.ts";
import { openRing, openSnapshot } from "../../ring/snapshot/read.ts";
import { shard, storeSpec } from "../support/specs.ts";
import { bareCore } from "./bare-core.ts";

const spec = (ids = "abc", fields = {}) => storeSpec("r", ids, { handoff: "auto", ...fields });
const QUORUMS = { replicas: 3, writes: "majority" };
const A2 = "https://a2.example.net";
const code = (code, message = /./) => ({ code, message: expect.stringMatching(message) });

/** Going on without any shard in `dead` loses data. */
async function autoRing(fields = {}, meanwhile = () => {}) {
  const dead: string[] = [];
  const inspected = [];
  const core = bareCore({
    async inspect(proposed) {
      inspected.push(proposed);
      await meanwhile();
      return {
        losses: dead.map((shard) => ({ shard, detail: "its slots" })),
        records: 7,
        bytes: 70,
        notes: ["asked"],
      };
    },
  });
  await core.apply(spec("abc", fields));
  const edit = (propose, terms?) => core.request((intent) => propose(core.ring(), intent), terms);
  return {
    ...core,
    dead,
    inspected,
    edit,
    patch: (id, patch, terms?) =>
      edit((ring, intent) => patchShard(core.plane, ring, id, patch, intent), terms),
    remove: (id, terms?) => edit((ring, intent) => removeShard(ring, id, intent), terms),
    rollBack: (version, terms?) => core.request((intent) => rollBack(core.plane, version, intent), terms),
    urls: () => core.ring().layout.spec.shards.map(({ url }) => url),
    batch() {
      const [move] = keyMoves(core.ring().layout, pendingLayout(core.ring()).layout);
      return core.changes.make(advance(core.ring(), { ranges: [move] }), "handoff");
    },
    finish() {
      while (core.ring().pending[0])
        core.changes.make(complete(core.ring(), core.ring().pending[0]), "handoff");
    },
  };
}

describe("consent", () => {
  test("force gives nothing up, and abandon does", async () => {
    const r = await autoRing();
    r.dead.push("a");
    expect(await r.remove("a", { dryRun: true })).toMatchObject({
      needsAbandon: ["a"],
      plan: { lost: [{ shard: "a", detail: "its slots" }], records: 7, bytes: 70, notes: ["asked"] },
    });
    await expect(r.remove("a", { force: true })).rejects.toMatchObject(
      code("data_loss", /its slots.*\?abandon=a$/),
    );
    expect(r.ring()).toMatchObject({ version: 1, pending: [] });

    const { plan } = await r.remove("a", { abandon: ["a", "b"] });
    expect(plan.notes).toContainEqual(expect.stringMatching(/Nothing is given up on b/));
    expect(pendingLayout(r.ring()).abandoned).toEqual(["a"]);
    expect(r.plane.rings.record("r").history.at(-1).summary).toBe("remove a; gave up a (its slots)");
  });

  test.each([
    ["a removal", (r, terms) => r.remove("a", terms)],
    ["a spec", (r, terms) => r.apply(spec("bcd"), { force: true, ...terms })],
    ["a pin", (r, terms) => r.edit((ring, intent) => setPins(ring, [{ key: "k", pin: "b" }], intent), terms)],
    ["a new address", (r, terms) => r.patch("a", { url: A2 }, terms)],
  ])("repeating %s with abandon adds that consent, once", async (_, change) => {
    const r = await autoRing();
    await change(r, {});
    r.dead.push("a");
    await expect(change(r, {})).rejects.toMatchObject(code("data_loss"));
    expect(await change(r, { abandon: ["a"] })).toMatchObject({ result: "staged", version: 3 });
    expect(r.ring().pending).toMatchObject([{ version: 2, abandoned: ["a"] }]);
    expect(await change(r, {})).toMatchObject({ version: 3, needsAbandon: [] });
  });

  test("a repeat adds consent also when batches have made the shard live", async () => {
    const r = await autoRing();
    const add = (terms?) => r.edit((ring, intent) => putShard(r.plane, ring, "d", shard("d"), intent), terms);
    await add();
    r.batch();
    r.dead.push("a");
    expect((await r.patch("a", { down: true })).result).toBe("changed");
    await add({ abandon: ["a"] });
    expect(pendingLayout(r.ring()).abandoned).toEqual(["a"]);
  });

  test("going back to manual asks the shards", async () => {
    const r = await autoRing();
    r.dead.push("b");
    await expect(r.apply(spec("abc", { handoff: "manual" }))).rejects.toMatchObject(code("data_loss"));
    await r.apply(spec("abc", { handoff: "manual" }), { abandon: ["b"] });
    expect(r.made.at(-1)).toMatchObject({ transition: "changed", abandoned: ["b"] });
  });

  test("batches that make versions during an inspection neither starve it nor are undone", async () => {
    let batches = 0;
    const r = await autoRing({}, () => {
      if (!pendingLayout(r.ring())) return;
      batches++;
      r.batch();
    });
    await r.remove("a");
    r.dead.push("a");
    expect(await r.remove("a", { abandon: ["a"] })).toMatchObject({ fromVersion: 3, version: 4 });
    expect([batches, r.ring().layout.partial]).toEqual([1, true]);
  });

  test("a change that became another during its inspection is inspected again", async () => {
    const r = await autoRing({}, () => void (r.inspected.length === 2 && r.batch()));
    await r.apply(spec("abcd"));
    await r.patch("d", { url: "https://d2.example.net" });
    expect(r.inspected.map(({ asked }) => asked[0].kind)).toEqual(["layout", "layout", "address"]);
  });

  test("a new key starts the ring afresh, only if every holder is named", async () => {
    const r = await autoRing();
    const rekey = (abandon) => r.apply(spec("abc", { key: ["{path}"] }), { force: true, abandon });
    await expect(rekey(["a", "b"])).rejects.toMatchObject(code("data_loss", /abandon=a,b,c$/));
    await rekey(["a", "b", "c"]);
    expect(r.made.at(-1)).toMatchObject({ transition: "created", after: { pending: [] } });
  });

  test("new rules are staged, except that reads of a quorum's writes may widen at once", async () => {
    const r = await autoRing({ ...QUORUMS, reads: "any" });
    expect((await r.apply(spec("abc", QUORUMS))).result).toBe("changed");
    for (const fields of [{ reads: "primary" }, { writes: "all", reads: "majority" }, { replicas: 2 }])
      expect((await r.apply(spec("abc", { ...QUORUMS, ...fields }), { dryRun: true })).result).toBe("staged");
  });

  test("the gate lets no keys move and no address change without a handoff", async () => {
    const r = await autoRing();
    await r.apply(spec("abcd"));
    const ring = r.ring();
    for (const layout of [pendingLayout(ring).layout, withAddresses(ring.layout, [{ id: "a", url: A2 }])])
      expect(() => r.changes.make(changed(ring, { ...ring, layout }), "a feature")).toThrow(/no handoff/);
    expect(r.ring()).toBe(ring);
  });
});

describe("a new address", () => {
  test("waits beside a staged change, and outlasts its commit", async () => {
    const r = await autoRing();
    const { plan } = await r.apply(
      spec("", { shards: [shard("a", { url: A2 }), ...[..."bcd"].map((id) => shard(id))] }),
    );
    expect(plan.changes).toContainEqual(expect.objectContaining({ shard: "a", field: "url", after: A2 }));
    await r.patch("a", { down: true });
    expect(r.urls()).not.toContain(A2);
    r.changes.make(complete(r.ring(), pendingAddresses(r.ring())[0]), "handoff");
    r.finish();
    expect(r.ring().layout.spec.shards[0]).toMatchObject({ url: A2, down: true });
  });

  test.each([
    ["an abort", (r) => r.edit((ring) => abort(ring))],
    ["the old URL", (r) => r.patch("a", { url: shard("a").url })],
    ["the old spec", (r) => r.apply(spec())],
    [
      "the shard's removal",
      (r) => r.remove("a").then(() => r.changes.make(complete(r.ring(), pendingLayout(r.ring())), "handoff")),
    ],
  ])("is dropped by %s", async (_, drop) => {
    const r = await autoRing();
    expect((await r.patch("a", { url: A2, binding: "CELL_A" })).result).toBe("staged");
    await drop(r);
    expect(r.ring().pending).toEqual([]);
  });

  test("keeps the ring automatic until it is done", async () => {
    const r = await autoRing();
    const manual = spec("", { handoff: "manual", shards: [shard("a", { url: A2 }), shard("b"), shard("c")] });
    await expect(r.apply(manual)).rejects.toMatchObject(code("unsupported"));
    await r.patch("a", { url: A2 });
    await expect(r.apply(manual)).rejects.toMatchObject(code("handoff_pending"));
    await expect(r.edit((ring) => pause(ring, undefined, true))).rejects.toMatchObject(code("no_handoff"));
  });

  test("is undone by a rollback only with force, and is then staged", async () => {
    const r = await autoRing();
    await r.patch("a", { url: A2 });
    r.finish();
    await expect(r.rollBack(1)).rejects.toMatchObject(code("large_move", /earlier address/));
    expect((await r.rollBack(1, { force: true })).result).toBe("staged");
    expect(r.urls()).toContain(A2);
  });
});

test("a store deleted in mid-handoff comes back as it last was, and keeps its routes while it is held back", async () => {
  let isHeld = false;
  const r = bareCore({ holdsBack: () => isHeld });
  await r.apply(spec());
  await r.apply(spec("abcd"));
  const ranges = [...keyMoves(r.ring().layout, pendingLayout(r.ring()).layout)].slice(0, 9);
  r.changes.make(advance(r.ring(), { ranges }), "handoff");
  const { cells } = r.ring().layout.table;
  await r.request((intent) => deleteRing(r.plane, intent), { force: true });
  await r.publish();

  isHeld = true;
  expect((await r.apply(spec())).result).toBe("staged");
  expect(r.ring().layout.table.cells).toEqual(cells);
  expect(r.made.map(({ transition }) => transition)).toEqual([
    "created",
    "changed",
    "changed",
    "deleted",
    "revived",
  ]);
  expect(await openRing((await openSnapshot(await r.publish())).rings[0])).toMatchObject({ closed: true });
  expect(r.publisher.publishedVersion("r")).toBeNull();
});

test("a restore keeps where the keys are and how they are written, and takes the other rules", async () => {
  const r = await autoRing({ replicas: 3, shardsReplicate: true, timeoutMs: 5 });
  const backup = r.plane.rings.records();
  await r.apply(
    spec("", { ...QUORUMS, shards: [shard("a", { url: A2 }), ...[..."bcd"].map((id) => shard(id))] }),
  );
  r.finish();
  const { spec: now, table } = r.ring().layout;
  expect(r.restore(backup).notes).toEqual([expect.stringMatching(/keeps its table/)]);
  expect(r.ring()).toMatchObject({ layout: { spec: { ...now, timeoutMs: 5 }, table }, pending: [] });
  expect(r.made.at(-1).transition).toBe("changed");
});

test("what the shards report goes live above their version", async () => {
  const r = await autoRing();
  await r.apply(spec("abcd"));
  const { layout } = pendingLayout(r.ring());
  expect(r.changes.make(takeOver(r.ring(), layout, 40), "handoff")).toBe(41);
  expect(r.ring()).toMatchObject({ layout, pending: [] });
});

test("a feature's change that was worked out from an older version is not made", async () => {
  const r = await autoRing();
  await r.apply(spec("abcd"));
  const late = complete(r.ring(), pendingLayout(r.ring()));
  await r.edit((ring) => abort(ring));
  expect(() => r.changes.make(late, "handoff")).toThrow(/has changed since/);
});

test("a backup that is ahead of the control plane tells the features that state was lost", async () => {
  const r = await autoRing();
  const bookmark = r.storage.bookmark();
  await r.apply(spec("abc", { timeoutMs: 5 }));
  const backup = r.plane.rings.records();
  const parts = [...r.storage.bookmark()].filter(([key]) => key.startsWith("part/"));
  for (const kept of [bookmark, []]) {
    const other = bareCore({ state: new Map([...kept, ...parts]) });
    other.restore(backup);
    expect(other.made).toMatchObject([{ transition: "recovered", version: 2 }]);
  }
});

test("a feature that fails in a version's transaction undoes the version", async () => {
  const r = bareCore({
    onVersion({ version }) {
      r.plane.blobs.putJson("seen", version);
      if (version === 2) throw new Error("full");
    },
  });
  await r.apply(spec());
  await expect(r.apply(spec("abcd"))).rejects.toThrow("full");
  expect([r.ring().version, r.plane.blobs.getJson("seen")]).toEqual([1, 1]);
});
