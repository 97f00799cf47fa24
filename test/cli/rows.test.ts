import { Readable, Writable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { openRows, type ReadOptions } from "../../cli/files/rows.ts";
import { Terminal } from "../../cli/output/terminal.ts";

async function read(content: string | Buffer, options: ReadOptions = { column: "id" }, chunkBytes = 65_536) {
  const bytes = Buffer.from(content);
  const chunks = Array.from({ length: Math.ceil(bytes.length / chunkBytes) }, (_, i) =>
    bytes.subarray(i * chunkBytes, (i + 1) * chunkBytes),
  );
  const sink = new Writable({ write: (_, __, done) => done() });
  const file = await openRows(
    "-",
    options,
    new Terminal({ stdin: Readable.from(chunks), stdout: sink, stderr: sink, env: {} }, false),
  );
  const rows = [];
  for await (const batch of file.batches) rows.push(...batch);
  return rows;
}

const KEYS = ["007", "é€", "1e3"];
const CLEAN = "name,id\nAnn,007\nBo,é€\nCy,1e3\n";
const utf16 = Buffer.from(`\uFEFF${CLEAN.replaceAll(",", "\t")}`, "utf16le");

test.each<[string, string | Buffer, ReadOptions?]>([
  ["clean", CLEAN],
  ["a byte order mark and CRLF", `\uFEFF${CLEAN.replaceAll("\n", "\r\n")}`],
  ["CR", CLEAN.replaceAll("\n", "\r")],
  ["mixed line endings, and none at the end", "name,id\r\nAnn,007\nBo,é€\r\nCy,1e3"],
  ["semicolons", "name;id\nAnn, jr;007\nBo, sr;é€\nCy, x;1e3\n"],
  ["quotes", '"name","id"\r\n"A ""n""\r\nn","007"\r\n"B,o","é€"\r\n"","1e3"\r\n'],
  ["blank rows", "\n\nname,id\n,\nAnn,007\n  \nBo,é€\n\r\nCy,1e3\n\n"],
  ["a title, and a header in capitals", "sep=,\nAll our users,\n\nName, ID\nAnn,007\nBo,é€\nCy,1e3\n"],
  ["a header repeated by cat", "name,id\nAnn,007\nname,id\nBo,é€\nCy,1e3\n"],
  ["one column", 'id\n007\n"é€"\n1e3\n'],
  ["UTF-16", utf16],
  ["UTF-16, big-endian", Buffer.from(utf16).swap16()],
  [
    "a named encoding",
    Buffer.from(CLEAN.replace("€", "\x80"), "latin1"),
    { column: "id", encoding: "windows-1252" },
  ],
  ["spaces, trimmed on request", CLEAN.replaceAll(",", ", "), { column: "id", spaces: "trim" }],
  ["a key a line", "\uFEFF007\r\n\r\né€\r\n1e3", {}],
  ["JSON Lines", '{"id":"007"}\r\n\r\n{"n":1,"id":"\\u00e9€"}\n{"id":"1e3"}'],
])("the same keys come from %s", async (_, content, options) => {
  expect((await read(content, options)).map((row) => row.key)).toEqual(KEYS);
});

test("a number in JSON Lines keeps all of its digits", async () => {
  expect((await read('{"id":7}\n{"id":12345678901234567890}')).map((row) => row.key)).toEqual([
    "7",
    "12345678901234567890",
  ]);
});

test.each<[string | Buffer, string]>([
  ["", ":1: the file is empty"],
  ["name,key\nid,x\n", ':1: there is no column "id"'],
  ["id,name,id\n", ':1: there is more than one column "id"'],
  ['name,id\n"A\nn",1\nBo,x,2\n', ":4: the header has 2 fields and this row has 3"],
  ["id,name\n1,Ann\n(1 row)\n", ":3: the header has 2 fields and this row has 1"],
  ['id,name\n1,"Ann\n2,Bo\n', ":2: a quoted field is not closed"],
  ["name,id\nAnn,\n", ":2: the key is empty"],
  ["name,id\nAnn, 1\n", ':2: the key " 1" has spaces around it'],
  [`id\n${"é".repeat(8193)}\n`, ":2: the key is too long"],
  [Buffer.from("id\né\n", "latin1"), "is not UTF-8 text"],
  [Buffer.from("id\na\n", "utf16le"), "is not UTF-8 text"],
  ['{"id":1}\n{"id":', ":2: the line is not a JSON object"],
  ['{"id":1}\n{"id":null}', ':2: "id" is neither text nor a number'],
  ['{"ID":1}', ':1: there is no field "id"'],
])("a faulty file is refused by its line: %#", async (content, message) => {
  await expect(read(content)).rejects.toThrow(message);
});

test("rows keep their keys, text and lines wherever the chunks end", async () => {
  const field = fc.string({ unit: fc.constantFrom("a", "é", "😀", '"', ",", "\n", "\r\n", " ") });
  const written = (value: string) => (/[",\n]/.test(value) ? `"${value.replaceAll('"', '""')}"` : value);
  // Long enough to be past the part that is read in one piece to find the header.
  const padding = `${"x".repeat(66_000)},first\n`;
  await fc.assert(
    fc.asyncProperty(
      fc.array(fc.tuple(field, field, fc.constantFrom("\n", "\r\n"))),
      fc.integer({ min: 1, max: 40 }),
      async (records, step) => {
        let line = 3;
        const expected = records.map(([name, id, ending]) => {
          const row = { key: `k${id}`, text: `${written(name)},${written(`k${id}`)}${ending}`, line };
          line += row.text.split("\n").length - 1;
          return row;
        });
        const content = `name,id\n${padding}${expected.map((row) => row.text).join("")}`;
        expect((await read(content, { column: "id", spaces: "keep" }, 66_010 + step)).slice(1)).toMatchObject(
          expected,
        );
      },
    ),
    { seed: 1, numRuns: 150 },
  );
});
