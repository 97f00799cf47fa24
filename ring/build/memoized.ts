/** Remembers each result for as long as its input lives. */
export function memoized<Input extends object, Output>(
  compute: (input: Input) => Output,
): (input: Input) => Output {
  const outputs = new WeakMap<Input, Output>();
  return (input) => {
    if (!outputs.has(input)) outputs.set(input, compute(input));
    return outputs.get(input)!;
  };
}
