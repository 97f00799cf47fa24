import { benchCopy } from "./handoff/copy.ts";
import { benchReconcile } from "./handoff/reconcile.ts";

export default async function benchHandoff(): Promise<void> {
  await benchCopy();
  await benchReconcile();
}
