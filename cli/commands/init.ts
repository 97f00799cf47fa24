import { writeFile } from "node:fs/promises";
import { dirname, join, relative, sep } from "node:path";
import { Failure } from "../failure.ts";
import { shellWord } from "../output/format.ts";
import type { Terminal } from "../output/terminal.ts";
import { packageRoot } from "../package-root.ts";

type Mode = "cache" | "store";
type Field = readonly [name: string, value: string | readonly unknown[], ...comment: string[]];

function starter(mode: Mode): Field[] {
  return [
    [
      "mode",
      mode,
      "cache: any shard can answer for any key, so requests fail over and changes apply at once.",
      "store: shards own data, so a change is staged until its data has moved.",
    ],
    ["routes", ["*/*"], 'The requests that this ring takes, as in "api.example.com/*".'],
    [
      "key",
      [mode === "cache" ? "{path}" : "{header:x-tenant}"],
      "Requests with one key go to one shard. The first template whose parts are all there is used.",
      "Parts include {host}, {path}, {segment:1}, {query:NAME}, {header:NAME} and {cookie:NAME}.",
    ],
    [
      "shards",
      ["a", "b", "c"].map((id) => ({ id, url: `https://${id}.example.net`, weight: 1 })),
      "Keys belong to the id, so a url can change without moving any. Twice the weight gets twice the keys.",
    ],
  ];
}

/** JSON's values are also YAML's. */
const flow = (value: unknown): string =>
  JSON.stringify(value, null, 1)
    .replace(/\n */g, " ")
    .replace(/^\[ (.*) \]$/, "[$1]");

function asJson(fields: readonly Field[], schema: string): string {
  const entries = fields.map(([name, value, ...comment]) => {
    const text =
      name === "shards"
        ? `[\n${[...value].map((shard) => `    ${flow(shard)}`).join(",\n")}\n  ]`
        : flow(value);
    return `${comment.map((line) => `  // ${line}\n`).join("")}  "${name}": ${text}`;
  });
  return `{\n${[`  "$schema": ${flow(schema)}`, ...entries].join(",\n\n")}\n}\n`;
}

function asYaml(fields: readonly Field[], schema: string): string {
  const entries = fields.map(([name, value, ...comment]) => {
    const text =
      name === "shards"
        ? [...value].map((shard) => `\n  - ${flow(shard).replace(/"(\w+)":/g, "$1:")}`).join("")
        : ` ${flow(value)}`;
    return `${comment.map((line) => `# ${line}\n`).join("")}${name}:${text}`;
  });
  return `${[`# yaml-language-server: $schema=${schema}`, ...entries].join("\n\n")}\n`;
}

export async function init(
  { file = "ring.jsonc", mode }: { readonly file?: string; readonly mode: Mode },
  terminal: Terminal,
): Promise<void> {
  const schema = relative(dirname(file), join(packageRoot, "dist", "spec.schema.json")).replaceAll(sep, "/");
  const text = (/\.ya?ml$/i.test(file) ? asYaml : asJson)(starter(mode), `./${schema}`);
  await writeFile(file, text, { flag: "wx" }).catch((error: NodeJS.ErrnoException) => {
    throw error.code === "EEXIST"
      ? new Failure(`${file} exists already.`, "Give another name: ringway init FILE")
      : error;
  });
  terminal.result({ file }, () => [
    `Wrote ${file}. Put your shards in it, then run:`,
    `  ringway apply web -f ${shellWord(file)}`,
  ]);
}
