// miniflare brings an older workerd, which passes a cut answer on as whole. This makes it run the package's own.
import { createRequire } from "node:module";

const workerd: { default: string } = createRequire(import.meta.url)("workerd");

/** Call it before making a `Miniflare`. A binary that the user has named stays. */
export function useOwnWorkerd(): void {
  process.env.MINIFLARE_WORKERD_PATH ??= workerd.default;
}
