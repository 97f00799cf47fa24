import type { Layout } from "../../../ring/build/layout.ts";
import { pointTable } from "../../../ring/build/points.ts";
import { bytesOf } from "../../../ring/build/snapshot.ts";
import type { Table } from "../../../ring/table.ts";
import type { Blobs } from "./blobs.ts";
import type { LayoutParts, Part } from "./record.ts";

type SpecPart = Omit<Layout, "table" | "pins">;

const NO_PINS: Layout["pins"] = new Map();

export function partKey(id: string): string {
  return `part/${id}`;
}

/** Stores and loads one ring's layouts. A table or pins that a version keeps are not stored again. */
export class LayoutStore {
  readonly #blobs: Blobs;
  readonly #stored = new WeakMap<object, Part>();

  constructor(blobs: Blobs) {
    this.#blobs = blobs;
  }

  /** `existing` holds the ids of the parts that are in storage now, and gains those written here. */
  save(layout: Layout, existing: Set<string>): LayoutParts {
    const { table, pins, spec, spread, tuning, partial } = layout;
    const once = (value: object, write: (key: string) => number): Part => {
      let part = this.#stored.get(value);
      if (!part || !existing.has(part.id)) {
        const id = crypto.randomUUID();
        part = { id, bytes: write(partKey(id)) };
        this.#stored.set(value, part);
        existing.add(id);
      }
      return part;
    };
    const binary = (view: ArrayBufferView): Part =>
      once(view, (key) => {
        this.#blobs.put(key, bytesOf(view));
        return view.byteLength;
      });
    return {
      spec: once(layout, (key) =>
        this.#blobs.putJson(key, { spec, spread, tuning, partial } satisfies SpecPart),
      ),
      pins: pins.size > 0 ? once(pins, (key) => this.#blobs.putJson(key, [...pins])) : undefined,
      cells: binary(table.cells),
      points: table.points && binary(table.points),
      slotBits: table.slotBits,
      replicas: table.replicas,
      cellBytes: table.cells.BYTES_PER_ELEMENT as 1 | 2,
    };
  }

  load(parts: LayoutParts): Layout {
    const pins = parts.pins
      ? this.#remember(parts.pins, new Map(this.#blobs.getJson<[string, string][]>(partKey(parts.pins.id))))
      : NO_PINS;
    const rest = this.#blobs.getJson<SpecPart>(partKey(parts.spec.id))!;
    return this.#remember(parts.spec, { ...rest, pins, table: this.#loadTable(parts) });
  }

  isStore(parts: LayoutParts): boolean {
    return this.#blobs.getJson<SpecPart>(partKey(parts.spec.id))?.spec.mode === "store";
  }

  #loadTable({ cells: cellsPart, points, slotBits, replicas, cellBytes }: LayoutParts): Table {
    const { buffer } = this.#blobs.get(partKey(cellsPart.id))!;
    const cells = this.#remember(
      cellsPart,
      cellBytes === 1 ? new Uint8Array(buffer) : new Uint16Array(buffer),
    );
    if (!points) return { slotBits, replicas, cells };
    return pointTable(
      this.#remember(points, new Uint32Array(this.#blobs.get(partKey(points.id))!.buffer)),
      cells,
    );
  }

  #remember<Value extends object>(part: Part, value: Value): Value {
    this.#stored.set(value, part);
    return value;
  }
}
