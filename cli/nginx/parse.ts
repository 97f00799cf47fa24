import { existsSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { globSync } from "tinyglobby";
import { type Directive, ImportError, remark } from "./directive.ts";
import { type Token, tokens } from "./tokens.ts";

/** Files that come with nginx and say nothing of placement, so a config copied without them still imports. */
const STOCK_FILE = /^(mime\.types|\w+_params|fastcgi\.conf|koi-utf|koi-win|win-utf)$/;
const NESTING_MAX = 100;

/** A config's directives, with every `include` replaced by what it names. */
export function parseConfig(file: string): Directive[] {
  return parseFile([file], undefined);
}

/** `files` is the chain of includes, from the main config to the file to read. */
function parseFile(files: readonly string[], parent: Directive | undefined): Directive[] {
  const file = files.at(-1)!;
  const top: Directive[] = [];
  const open: Directive[] = [];
  let words: Token[] = [];
  for (const token of tokens(file, readConfig(file))) {
    if (token.kind === "word") {
      words.push(token);
      continue;
    }
    const [first, ...rest] = words;
    words = [];
    if (token.kind === "}") {
      if (first) throw unterminated(first);
      if (!open.pop()) throw new ImportError(remark(token, 'this "}" closes nothing'));
      continue;
    }
    if (!first) throw new ImportError(remark(token, `unexpected "${token.text}"`));
    const directive: Directive = {
      file,
      line: first.line,
      name: first.text,
      args: rest.map((word) => word.text),
      parent: open.at(-1) ?? parent,
      block: token.kind === "{" ? [] : undefined,
    };
    const siblings = open.at(-1)?.block ?? top;
    for (const each of directive.name === "include" ? included(directive, files) : [directive])
      siblings.push(each);
    if (directive.block && open.push(directive) > NESTING_MAX) {
      throw new ImportError(remark(directive, `blocks are nested more than ${NESTING_MAX} deep`));
    }
  }
  if (words[0]) throw unterminated(words[0]);
  const unclosed = open.at(-1);
  if (unclosed) throw new ImportError(remark(unclosed, `"${unclosed.name}" has no closing "}"`));
  return top;
}

/** Unlike other files a config may hold any bytes, as nginx allows in its comments. */
function readConfig(file: string): string {
  if (statSync(file).isDirectory()) throw new ImportError(`${file} is a folder, not a file`);
  const text = new TextDecoder().decode(readFileSync(file));
  if (text.includes("\0")) throw new ImportError(`${file} is not UTF-8 text; save it as that`);
  return text.replace(/\r\n?/g, "\n");
}

function unterminated(word: Token): ImportError {
  return new ImportError(remark(word, `"${word.text}" does not end in ";"`));
}

/** As in nginx, a relative path starts from the main config, and a pattern may match nothing. */
function included(include: Directive, files: readonly string[]): Directive[] {
  const [path = ""] = include.args;
  const root = dirname(files[0]!);
  const matches = /[*?[]/.test(path)
    ? globSync(path, { cwd: root, absolute: isAbsolute(path), expandDirectories: false }).sort()
    : [path];
  return matches.flatMap((match) => {
    const file = isAbsolute(match) ? match : join(root, match);
    if (files.some((outer) => resolve(outer) === resolve(file))) {
      throw new ImportError(remark(include, `${file} includes itself`));
    }
    if (existsSync(file)) return parseFile([...files, file], include.parent);
    if (STOCK_FILE.test(basename(file))) return [];
    throw new ImportError(remark(include, `the included file ${file} does not exist`));
  });
}
