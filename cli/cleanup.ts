const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** Runs `cleanUp` when `work` ends, however it ends: also on Ctrl-C, which then takes its usual course. */
export async function withCleanup<Result>(cleanUp: () => void, work: () => Promise<Result>): Promise<Result> {
  const end = (): void => {
    for (const signal of SIGNALS) process.off(signal, interrupt);
    cleanUp();
  };
  const interrupt = (signal: NodeJS.Signals): void => {
    end();
    process.kill(process.pid, signal);
  };
  for (const signal of SIGNALS) process.on(signal, interrupt);
  try {
    return await work();
  } finally {
    end();
  }
}
