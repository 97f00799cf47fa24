// nginx's own rules for words (ngx_conf_read_token): quotes and `#` count only at the start of one.
import { ImportError, type Position, remark } from "./directive.ts";

export interface Token extends Position {
  readonly kind: "word" | ";" | "{" | "}";
  readonly text: string;
}

const SPACE = /(?:\s+|#[^\n]*)/y;
const PUNCTUATION = /[;{}]/y;
const QUOTED = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/sy;
const BARE = /(?:\\.?|\$\{|[^\s;{])+/sy;
const ESCAPES: Record<string, string> = { t: "\t", r: "\r", n: "\n" };
/** A Lua comment, long string or string, else any one character. */
const LUA = /(?:--)?\[(=*)\[.*?\]\1\]|--[^\n]*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|./sy;

export function* tokens(file: string, source: string): Generator<Token> {
  let [offset, line] = [0, 1];
  const take = (pattern: RegExp): string | undefined => {
    pattern.lastIndex = offset;
    const text = pattern.exec(source)?.[0];
    if (text === undefined) return undefined;
    offset += text.length;
    line += text.split("\n").length - 1;
    return text;
  };

  let directive: string | undefined;
  while (offset < source.length) {
    if (take(SPACE)) continue;
    const position = { file, line };
    const mark = take(PUNCTUATION) as Token["kind"] | undefined;
    if (mark === "{" && directive?.endsWith("_by_lua_block")) {
      // OpenResty's blocks hold Lua, in which nginx's rules do not apply.
      for (let depth = 1; depth > 0; ) {
        const text = take(LUA);
        if (text === undefined) throw new ImportError(remark(position, `${directive} is never closed`));
        depth += Number(text === "{") - Number(text === "}");
      }
      yield { ...position, kind: ";", text: ";" };
    } else if (mark) {
      yield { ...position, kind: mark, text: mark };
    } else {
      const text = /["']/.test(source[offset]!) ? take(QUOTED)?.slice(1, -1) : take(BARE);
      if (text === undefined) throw new ImportError(remark(position, "this quote is never closed"));
      yield { ...position, kind: "word", text: text.replace(/\\(["'\\trn])/g, (_, c) => ESCAPES[c] ?? c) };
      directive ??= text;
    }
    if (mark) directive = undefined;
  }
}
