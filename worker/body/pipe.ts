type Pipe = TransformStream<Uint8Array, Uint8Array>;

/** workerd's own streams, which move bytes without running JavaScript and can declare a length. */
interface NativeStreams {
  readonly IdentityTransformStream?: new () => Pipe;
  readonly FixedLengthStream?: new (bytes: number) => Pipe;
}

export function bytePipe(bytes?: number): Pipe {
  const { IdentityTransformStream = TransformStream, FixedLengthStream } = globalThis as NativeStreams;
  return bytes !== undefined && FixedLengthStream
    ? new FixedLengthStream(bytes)
    : new IdentityTransformStream();
}

/** For a promise whose failure shows up elsewhere. */
export function ignore(): void {}
