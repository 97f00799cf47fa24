import { Failure } from "../failure.ts";
import { importNginx } from "../nginx/import.ts";
import type { Terminal } from "../output/terminal.ts";

interface ImportInput {
  readonly file: string;
  readonly upstream?: string;
  readonly url?: readonly string[];
}

export async function importConfig(
  { file, upstream, url = [] }: ImportInput,
  terminal: Terminal,
): Promise<void> {
  const { spec, notes } = importNginx(file, { upstream, urls: new Map(url.map(addressAndUrl)) });
  for (const note of notes) terminal.note(note, "yellow");
  terminal.printJson(spec);
}

function addressAndUrl(text: string): [address: string, url: string] {
  const [, address, url] = /^(.+?)=(https?:.*)$/i.exec(text) ?? [];
  if (address && url) return [address, url];
  throw new Failure(
    `--url ${text} is not ADDRESS=URL.`,
    "Write it like --url 10.0.0.1:8080=https://a.example.net",
  );
}
