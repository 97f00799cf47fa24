import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { USAGES } from "../../cli/usage/index.ts";
import { ringway } from "./run.ts";

const usages = Object.values(USAGES)
  .flat()
  .map((usage) => ({ ...usage, name: usage.syntax.replace(/ [<[].*/, "") }));
const manual = readFileSync(new URL("../../docs/cli.md", import.meta.url), "utf8");

test.each(usages)("$name has help with an example, and is in the manual", async ({ name, load }) => {
  const { code, stdout } = await ringway(`${name} --help`);
  expect(code).toBe(0);
  expect(stdout).toContain(`Example:\n  ringway ${name}`);
  if (!load) return;
  expect(stdout).toContain("--json");
  expect(await load()).toBeTypeOf("function");
  expect(manual).toContain(`\`${name}`);
});

test.each([
  ["aply web", "Did you mean apply?"],
  ["apply web", "required option '-f, --file <file>'"],
  ["shard add web d https://d.example.net --weight 1,5", "Use a number such as"],
  ["shard remove web d --steps 3 --every 30", "with its unit"],
  ["shard remove web d --every 30s", "--every needs --steps"],
  ["rollback web latest", "is not a version"],
])("ringway %s is refused before any call", async (args, message) => {
  expect(await ringway(args)).toEqual({ code: 1, stdout: "", stderr: expect.stringContaining(message) });
});
