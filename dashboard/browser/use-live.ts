import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Client } from "../../client/index.ts";
import { ClientContext, explain, isRefusal } from "./api.ts";
import { SessionContext } from "./session.ts";

const REFRESH_MS = { least: 2_000, most: 15_000 };
/** One Durable Object serves everybody, so a page spends about a tenth of its time reading. */
const REST_FACTOR = 10;

interface Reading<Data> {
  /** The last good data, kept through a failure. */
  readonly data?: Data;
  readonly readAt?: number;
  readonly failure?: string;
}

export interface Live<Data> extends Reading<Data> {
  refresh(): void;
}

/** Reads at once, and then again and again while the tab is in view and the refresh is not paused. */
export function useLive<Data>(read: (client: Client, last: Data | undefined) => Promise<Data>): Live<Data> {
  const client = useContext(ClientContext);
  const { isPaused, signOut } = useContext(SessionContext);
  const [reading, setReading] = useState<Reading<Data>>({});
  const [asked, setAsked] = useState(0);
  const answered = useRef(-1);

  useLayoutEffect(() => {
    let timer: number | undefined;
    let isCurrent = true;
    let isReading = false;
    let last = reading.data;

    const readNow = async (): Promise<void> => {
      clearTimeout(timer);
      isReading = true;
      const startedAt = Date.now();
      try {
        const data = await read(client, last);
        if (!isCurrent) return;
        last = data;
        setReading({ data, readAt: startedAt });
      } catch (error) {
        if (!isCurrent) return;
        if (isRefusal(error, "unauthorized"))
          return signOut("That token is not valid. It may have expired or been revoked.");
        setReading((old) => ({ ...old, failure: explain(error) }));
      }
      isReading = false;
      answered.current = asked;
      const restMs = Math.max(REFRESH_MS.least, (Date.now() - startedAt) * REST_FACTOR);
      timer = window.setTimeout(readIfWanted, Math.min(restMs, REFRESH_MS.most));
    };
    const readIfWanted = (): void => {
      if (!isPaused && !document.hidden && !isReading) void readNow();
    };

    if (answered.current === asked) readIfWanted();
    else void readNow();
    document.addEventListener("visibilitychange", readIfWanted);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", readIfWanted);
    };
  }, [isPaused, asked]);

  return { ...reading, refresh: () => setAsked((times) => times + 1) };
}
