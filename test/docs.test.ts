import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";
import { PROBLEMS } from "../control-plane/core/problem.ts";
import { specSchema } from "../ring/build/spec/schema.ts";
import { buildRing } from "../ring/index.ts";
import { createRing, useStack } from "./control-plane/support.ts";
import { cacheSpec } from "./support/specs.ts";
import { TOKEN } from "./support/stack.ts";

const stack = useStack();
const PAGES = globSync(["README.md", "docs/**/*.md"]);
const read = (page) => readFileSync(page, "utf8");
const blocks = (page, language) =>
  Array.from(read(page).matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms")), ([, code]) => code);

/** As a user of the package would: `ringway` resolves to the build. */
async function runExample(code) {
  const env = { ...process.env, RINGWAY_URL: stack.adminUrl, RINGWAY_TOKEN: TOKEN };
  return (
    await promisify(execFile)(process.execPath, ["--input-type=module", "-e", code], { env })
  ).stdout.trim();
}

test.each(PAGES)("every link in %s leads somewhere", (page) => {
  const anchorsOf = (file) =>
    Array.from(read(file).matchAll(/^#+ (.*)/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = Array.from(read(page).matchAll(/\]\((?!https?:)([^)]+)\)/g), ([, link]) => link).filter(
    (link) => {
      const [path, anchor] = link.split("#");
      const file = path ? join(dirname(page), path) : page;
      return !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor));
    },
  );
  expect(broken).toEqual([]);
});

test("the README leads to every page", () => {
  expect(PAGES.filter((page) => page !== "README.md" && !read("README.md").includes(`(${page})`))).toEqual(
    [],
  );
});

test("the reference names every field of the spec and every refusal", () => {
  const fields = Object.keys(specSchema.shape).filter((field) => !["$schema", "shards"].includes(field));
  expect(fields.filter((field) => !read("docs/spec.md").includes(`\`${field}`))).toEqual([]);
  expect(Object.keys(PROBLEMS).filter((code) => !read("docs/api.md").includes(`\`${code}\``))).toEqual([]);
});

test("every whole spec in the docs builds", () => {
  const specs = PAGES.flatMap((page) => blocks(page, "json")).filter(
    (code) => /"mode".*"shards"/s.test(code) && !code.includes("…"),
  );
  expect(specs.length).toBeGreaterThan(1);
  for (const code of specs) expect(() => buildRing(JSON.parse(code)), code).not.toThrow();
});

test("the library's example prints what it says", async () => {
  const [code] = blocks("docs/spec.md", "js");
  expect(await runExample(code)).toBe(code.split("// ").at(-1).trim());
});

test("the client's example adds its shard", async () => {
  const ring = await createRing(stack, "demo", cacheSpec("demo"));
  await runExample(blocks("docs/api.md", "js")[0]);
  expect((await ring.read("/table")).shards).toEqual([..."abce"]);
});
