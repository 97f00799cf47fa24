type Streams = TransformStream<Uint8Array, Uint8Array>;

/** workerd's own streams, which move bytes without running JavaScript and can declare a length. */
interface NativeStreams {
  readonly IdentityTransformStream?: new () => Streams;
  readonly FixedLengthStream?: new (bytes: number) => Streams;
}

/** What one call to a shard sends, and the means to cut that call off. */
export interface Payload {
  readonly body?: Uint8Array<ArrayBuffer> | ReadableStream<Uint8Array>;
  readonly aborter?: AbortController;
  /** Asks something else about the same key: this method, these further headers, and no body. */
  readonly instead?: { readonly method: string; readonly headers: Readonly<Record<string, string>> };
}

/**
 * Break a pipe off with its `aborter`, never by aborting `writable`: workerd would then end a chunked body
 * cleanly, and the shard would take a part for the whole.
 */
export interface Pipe extends Payload {
  readonly body: ReadableStream<Uint8Array>;
  readonly aborter: AbortController;
  readonly writable: WritableStream<Uint8Array>;
}

export const hasNativeStreams: boolean = "IdentityTransformStream" in globalThis;

export function openPipe(bytes?: number): Pipe {
  const { IdentityTransformStream = TransformStream, FixedLengthStream } = globalThis as NativeStreams;
  const { readable, writable } =
    bytes !== undefined && FixedLengthStream ? new FixedLengthStream(bytes) : new IdentityTransformStream();
  return { body: readable, writable, aborter: new AbortController() };
}

/** For a promise whose failure shows up elsewhere. */
export function ignore(): void {}
