import { once } from "node:events";
import { createInterface } from "node:readline";
import picocolors from "picocolors";

type Stream<Kind> = Kind & { readonly isTTY?: boolean };

/** What a command has of its process. */
export interface Io {
  readonly stdin: Stream<NodeJS.ReadableStream>;
  readonly stdout: Stream<NodeJS.WritableStream>;
  readonly stderr: Stream<NodeJS.WritableStream>;
  readonly env: NodeJS.ProcessEnv;
}

export type Colour = "red" | "green" | "yellow" | "bold";
export type Line = string | readonly [text: string, colour: Colour | undefined];

const CONTROLS = /[^\P{Cc}\n\t]|\p{Bidi_Control}/gu;

/** Keys, names and reasons come from other people, and must not steer the terminal. Also valid inside JSON. */
export function escapeControls(text: string): string {
  return text.replace(CONTROLS, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** All output passes through here. Results go to standard output; notes, prompts and progress to standard error. */
export class Terminal {
  readonly io: Io;
  readonly json: boolean;
  exitCode = 0;

  constructor(io: Io, json: boolean) {
    this.io = io;
    this.json = json;
  }

  /** Prints `data` under `--json`, and otherwise the same as text. */
  result(data: unknown, asText: () => readonly Line[]): void {
    if (this.json) this.printJson(data);
    else this.#write(this.io.stdout, asText());
  }

  /** Text for a person, on the way to a result. */
  say(lines: readonly Line[]): void {
    if (!this.json) this.#write(this.io.stdout, lines);
    else if (this.canAsk) this.#write(this.io.stderr, lines);
  }

  note(text: string, colour?: Colour): void {
    this.#write(this.io.stderr, [[text, colour]]);
  }

  printJson(data: unknown): void {
    this.#write(this.io.stdout, [JSON.stringify(data, null, 2)]);
  }

  /** One piece of a long result. Waits for a slow reader. */
  async stream(text: string): Promise<void> {
    const { stdout } = this.io;
    if (!stdout.write(escapeControls(text))) await once(stdout, "drain");
  }

  get canAsk(): boolean {
    return Boolean(this.io.stdin.isTTY && this.io.stderr.isTTY);
  }

  /** The end of input means no. */
  async confirm(question: string): Promise<boolean> {
    this.io.stderr.write(`${question} (y/N) `);
    const answers = createInterface({ input: this.io.stdin });
    const { value = "" } = await answers[Symbol.asyncIterator]().next();
    answers.close();
    return /^y(es)?$/i.test(value.trim());
  }

  #write(stream: Io["stdout"], lines: readonly Line[]): void {
    const { NO_COLOR, TERM } = this.io.env;
    const colours = picocolors.createColors(Boolean(stream.isTTY) && !NO_COLOR && TERM !== "dumb");
    const painted = lines.map((line) => {
      const [text, colour] = typeof line === "string" ? [line] : line;
      return `${colour ? colours[colour](escapeControls(text)) : escapeControls(text)}\n`;
    });
    stream.write(painted.join(""));
  }
}
