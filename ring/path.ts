// The ways in which a shard may read a path.

/** Characters that mean the same in a path whether they are escaped or not. */
const PLAIN = /[\w.~!$&'()+,=:@-]/;

/** One spelling for what every server reads alike: `/%66lush` is `/flush`, and `%c3` is `%C3`. */
export function plainPath(path: string): string {
  if (!path.includes("%")) return path;
  return path.replace(/%([\da-f]{2})/gi, (escaped, digits) => {
    const char = String.fromCharCode(Number.parseInt(digits, 16));
    return PLAIN.test(char) ? char : escaped.toUpperCase();
  });
}

/** Whether servers differ on where the path's segments are. */
export function isLoose(path: string): boolean {
  return /\/\/|;|%(?:2f|5c)/i.test(path);
}

/**
 * The path as the most lenient server reads it: `%2F` and `%5C` separate segments, slashes are merged, `;parameters`
 * are dropped, and then dot segments are resolved. `undefined` if that leads above the root.
 */
export function loosePath(path: string): string | undefined {
  const segments = plainPath(path)
    .split(/\/|%2F|%5C/)
    .map((segment) => segment.split(";", 1)[0]!);
  const { path: loose, climbsOut } = resolved(segments);
  return climbsOut ? undefined : loose;
}

/** Merges slashes and resolves dot segments. A `..` at the root stays there. */
export function resolved(segments: readonly string[]): { path: string; climbsOut: boolean } {
  const kept: string[] = [];
  let climbsOut = false;
  for (const segment of segments) {
    if (segment === ".." && kept.pop() === undefined) climbsOut = true;
    if (!/^\.{0,2}$/.test(segment)) kept.push(segment);
  }
  if (/^\.{0,2}$/.test(segments.at(-1)!)) kept.push("");
  return { path: `/${kept.join("/")}`, climbsOut };
}
