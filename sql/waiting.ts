export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Each caller gets a run that begins after its call, and those that wait together share it. */
export function oneAtATime(work: () => Promise<void>): () => Promise<void> {
  let running: Promise<void> | undefined;
  let next: Promise<void> | undefined;
  const start = (): Promise<void> => {
    next = undefined;
    running = work().finally(() => {
      running = undefined;
    });
    return running;
  };
  return () => {
    if (running) next ??= running.then(start, start);
    return next ?? start();
  };
}

/** Waits for `work`, but no longer than this. */
export async function atMost(ms: number, work: Promise<unknown>): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const over = new Promise((resolve) => {
    timer = setTimeout(resolve, ms);
  });
  await Promise.race([work, over]).finally(() => clearTimeout(timer));
}

/** Waits for the transactions that `open` gives, of those in `among` if given. Gives the ones that are still open. */
export async function outlast(
  open: () => Promise<string[]>,
  waitMs: number,
  among?: readonly string[],
): Promise<string[]> {
  const deadline = performance.now() + waitMs;
  for (let gapMs = 1; ; gapMs = Math.min(100, 1.5 * gapMs)) {
    const awaited = among;
    const left = (await open()).filter((id) => awaited?.includes(id) ?? true);
    if (left.length === 0 || performance.now() >= deadline) return left;
    among = left;
    await sleep(gapMs);
  }
}
