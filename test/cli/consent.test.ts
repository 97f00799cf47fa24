import { expect, test } from "vitest";
import { Refusal } from "../../cli/connect.ts";
import { planLines } from "../../cli/output/plan.ts";
import { statusLines } from "../../cli/output/status.ts";
import { ApiError } from "../../client/index.ts";
import { scratch } from "./run.ts";
import { STORE, specOf, startSession } from "./session.ts";

const { cli, json, create, versionOf } = await startSession();
const { file } = scratch();
const text = (lines) => lines.map((line) => (typeof line === "string" ? line : line[0])).join("\n");

test("data is given up only for the shards that --abandon names, by apply and by restore", async () => {
  await create("users", STORE);
  const backup = file("backup.json", (await cli("backup")).stdout);
  const spec = file("reseeded.json", JSON.stringify(specOf("users", { ...STORE, seed: 2 })));
  for (const [command, version] of [
    [`apply users -f ${spec}`, 1],
    [`restore ${backup}`, 2],
  ]) {
    const refused = await cli(`${command} -y --force --abandon b`);
    expect(refused).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/Gives up shard a.*: all of its records/),
      stderr: expect.stringContaining("add --abandon b,a,c only if"),
    });
    expect(await versionOf("users")).toBe(version);
    expect((await cli(`${command} -y --force --abandon a,b --abandon c`)).code).toBe(0);
  }
  expect((await cli("shard down users a -y --abandon z")).stderr).toContain(
    '--abandon: there is no shard "z"',
  );
  expect((await cli("verify users --rehome a")).stderr).toContain("--rehome needs --repair");
});

test("a refusal names flags where the API names parameters", () => {
  const error = new ApiError(409, {
    code: "data_loss",
    detail: "repeat the call with ?abandon=a,b&force=true",
  });
  expect(new Refusal(error, "r").message).toBe("repeat the call with --abandon a,b --force");
});

test("a plan gives the size of a handoff, and status its warnings, address moves and no time while held up", async () => {
  await create("cells", STORE);
  const outcome = await json("shard add cells d https://d.example.net -y");
  const plan = { ...outcome.plan, records: 1200, bytes: 2048, isSampled: true };
  expect(text(planLines({ ...outcome, plan }))).toContain("copies about 1,200 records, 2.0 KiB");

  const status = await json("status cells");
  const shown = text(
    statusLines({
      ...status,
      warnings: ["Nobody copies writes."],
      addressMoves: [{ shard: "a", from: "https://a.example.net", to: "https://a2.example.net", by: "root" }],
      handoff: { ...status.handoff, kind: "auto", timeLeftMs: 60_000, error: "shard d: no answer" },
    }),
  );
  expect(shown).toMatch(
    /Nobody copies writes.*0 B; held up by: shard d.*a +https:\/\/a\.example\.net +https:\/\/a2/s,
  );
});
