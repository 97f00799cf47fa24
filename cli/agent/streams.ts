// The requests and sockets that are open at the application, so that they can be ended when their key moves.
import type { Place } from "../../origin/scope.ts";

/** A read that is running when its key moves may go on for this long. */
const GRACE_MS = 30_000;

export interface Stream {
  /** Absent if its request had no key. */
  readonly place: Place | undefined;
  /** It never ends by itself, and its client will reconnect. */
  isEndless: boolean;
  /** It has been closed, or soon will be. */
  isDue?: boolean;
  close(): void;
}

type Chooser = (place: Place) => boolean;

export class Streams extends Set<Stream> {
  /** Without `isChosen`, all of them. */
  closeEndless(isChosen?: Chooser): void {
    for (const stream of this) {
      const { place, isEndless, isDue } = stream;
      if (!isEndless || isDue || (isChosen && !(place && isChosen(place)))) continue;
      stream.isDue = true;
      stream.close();
    }
  }

  closeMoved(hasMoved: Chooser): void {
    this.closeEndless(hasMoved);
    for (const stream of this.finite(hasMoved).filter(({ isDue }) => !isDue)) {
      stream.isDue = true;
      setTimeout(() => this.has(stream) && stream.close(), GRACE_MS).unref();
    }
  }

  finite(isChosen: Chooser): Stream[] {
    return [...this].filter(({ place, isEndless }) => place && !isEndless && isChosen(place));
  }
}
