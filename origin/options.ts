import type { Place } from "./scope.ts";
import type { Storage } from "./storage.ts";

export interface ShardOptions {
  /** This shard's id in the ring. */
  readonly shard: string;
  /** Its `Ringway-Token`. */
  readonly token: string;
  /** Keys have left this shard: close the WebSockets, and end the streams, for which `hasMoved` is true. */
  onMoved?(hasMoved: (place: Place) => boolean): void;
  /** How to reach a peer, if not by `fetch` at its URL. */
  fetch?(request: Request, peer: string): Promise<Response>;
  /** `fetch` breaks a request off if its body fails, as Node's does. One of unknown length is then not buffered. */
  readonly streamsUploads?: boolean;
}

export interface KitOptions extends ShardOptions {
  readonly storage: Storage;
}
