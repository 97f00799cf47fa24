import { type Quality, SIZES } from "./peers.ts";

const WIDTH = 860;
const ROW_HEIGHT = 26;
const TOP = 62;
const BAR_WIDTH = 260;
const PANELS = [
  { field: "peak", title: "Busiest shard ÷ the mean", left: 200 },
  { field: "moved", title: "Moved by an added shard ÷ its share", left: 530 },
] as const;

/** Both figures at the largest size, as bars. */
export function chart(qualities: readonly Quality[]): string {
  const bottom = TOP + qualities.length * ROW_HEIGHT;
  const text = (x: number, y: number, content: string, style = ""): string =>
    `<text x="${x.toFixed(1)}" y="${y}" ${style}>${content}</text>`;
  const names = qualities.map(({ name, recorded }, row) =>
    text(190, TOP + row * ROW_HEIGHT + 14, recorded ? `${name} *` : name, 'text-anchor="end"'),
  );
  const panels = PANELS.flatMap(({ field, title, left }) => {
    const values = qualities.map((quality) => quality[field].at(-1)!);
    const unit = BAR_WIDTH / Math.max(...values);
    const bars = values.flatMap((value, row) => {
      const y = TOP + row * ROW_HEIGHT;
      const fill = qualities[row]!.name.startsWith("Ringway") ? "#1f6feb" : "#afb8c1";
      return [
        `<rect x="${left}" y="${y}" width="${(value * unit).toFixed(1)}" height="18" fill="${fill}"/>`,
        text(left + Math.max(1, value) * unit + 6, y + 14, value.toFixed(2)),
      ];
    });
    const ideal = `<path d="M${(left + unit).toFixed(1)} ${TOP - 4}V${bottom}" stroke="#24292f" stroke-dasharray="3 3"/>`;
    return [text(left, TOP - 14, title, 'font-weight="bold"'), ...bars, ideal];
  });
  const heading = `Balance and movement at ${SIZES.at(-1)!.toLocaleString("en")} shards; the dashed line, 1.00, is ideal`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 34}" role="img" font-family="sans-serif" font-size="13" fill="#24292f">`,
    `<title>${heading}</title>`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(16, 22, heading, 'font-size="15"'),
    ...names,
    ...panels,
    text(
      16,
      bottom + 22,
      "* Recorded earlier, not measured by this run. HAProxy and Maglev are models.",
      'font-size="12"',
    ),
    "</svg>\n",
  ].join("\n");
}
