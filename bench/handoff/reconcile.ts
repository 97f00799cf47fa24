import type { StoredRecord } from "../../origin/index.ts";
import { HASH_MAX } from "../../protocol/handoff.ts";
import { createPair } from "../../test/support/store/pair.ts";
import { printTable } from "../support/figures.ts";

const RECORDS = 1_000_000;
const DIFFERENCES = 50;
const STAMP = "1800000000000-0000-0123abcd";

/** Two kits in this process, over their real calls. The records share one value, so that they fit in memory. */
export async function benchReconcile(): Promise<void> {
  const [value, other] = [new Uint8Array(1024).fill(1), new Uint8Array(1024).fill(2)];
  const step = Math.floor(HASH_MAX / RECORDS);
  const a = Array.from(
    { length: RECORDS },
    (_, i): StoredRecord => ({ hash: i * step, key: `customer-${i}`, id: "", stamp: STAMP, value }),
  );
  // Far apart, which is the costly case: each is in a chunk of its own. Half are missing and half have other bytes.
  const gap = RECORDS / DIFFERENCES;
  const b = a.flatMap((record, i) =>
    i % gap !== 7 ? [record] : i % (2 * gap) === 7 ? [] : [{ ...record, value: other }],
  );

  const pair = await createPair({ a, b }, "primary");
  const startedAt = performance.now();
  const found = await pair.audit("spread", true);
  const seconds = (performance.now() - startedAt) / 1000;
  const { records } = pair.storages.b;
  if (records.length !== RECORDS || records.some((record) => record.value![0] !== 1))
    throw new Error("the copies still differ");
  printTable(
    ["Reconciling a million records of 1 KB", "Mended", "MB both ways, with headers", "Calls", "Seconds"],
    [
      [
        `${DIFFERENCES} differ`,
        found,
        (pair.traffic.bytes / 1e6).toFixed(2),
        pair.traffic.calls,
        seconds.toFixed(1),
      ],
    ],
  );
}
