import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { duration } from "../format.ts";

const JUST_NOW_MS = 4_000;

interface Props {
  readonly at: number | string;
  /** It is a deadline, so the time left is shown. */
  readonly isDue?: boolean;
}

/** A time against now, which goes on counting whether or not the data is refreshed. */
export function Time({ at, isDue }: Props): JSX.Element {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick(Date.now()), 1_000);
    return () => clearInterval(timer);
  }, []);
  const date = new Date(at);
  const agoMs = Date.now() - date.getTime();
  return (
    <time dateTime={date.toISOString()} title={date.toString()}>
      {isDue && agoMs < 0
        ? `in ${duration(-agoMs)}`
        : agoMs < JUST_NOW_MS
          ? "just now"
          : `${duration(agoMs)} ago`}
    </time>
  );
}
