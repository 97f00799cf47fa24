import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";

export { type RunOptions, ringway } from "../support/command.ts";

/** A folder that is removed after the file's tests. */
export function scratch() {
  const dir = mkdtempSync(join(tmpdir(), "ringway-cli-"));
  afterAll(() => rmSync(dir, { recursive: true, force: true }));
  const file = (name: string, content: string | Uint8Array) => {
    writeFileSync(join(dir, name), content);
    return join(dir, name);
  };
  return { dir, file };
}
