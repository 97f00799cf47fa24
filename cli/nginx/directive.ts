export interface Position {
  readonly file: string;
  readonly line: number;
}

export interface Directive extends Position {
  readonly name: string;
  readonly args: readonly string[];
  /** The block that it stands in. */
  readonly parent?: Directive;
  readonly block?: Directive[];
}

/** Something that the operator must know of a line. */
export function remark({ file, line }: Position, text: string): string {
  return `${file}:${line}: ${text}`;
}

/** A config that cannot be read, or cannot be carried over exactly. */
export class ImportError extends Error {
  override readonly name = "ImportError";
}

export function descendants(directives: readonly Directive[]): Directive[] {
  return directives.flatMap((directive) => [directive, ...descendants(directive.block ?? [])]);
}

/** The nearest block of that name around a directive. */
export function enclosing({ parent }: Directive, name: string): Directive | undefined {
  return parent === undefined || parent.name === name ? parent : enclosing(parent, name);
}
