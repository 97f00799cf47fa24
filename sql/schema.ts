// Sorts an application's tables into moved and shared, and says what makes them unsafe to move.
import type { KeyType } from "./key-types.ts";

export interface Rules {
  readonly keyColumn: string;
  /** By table, where it is another. */
  readonly keyColumns: Readonly<Record<string, string>>;
  readonly shared: readonly string[];
}

export interface Column {
  readonly name: string;
  readonly type: string;
  readonly isGenerated: boolean;
  /** Absent if two spellings of a value can be equal, so that its text cannot be a key. */
  readonly keyType?: KeyType;
}

export interface ForeignKey {
  readonly name: string;
  readonly columns: readonly string[];
  readonly parent: string;
  readonly parentColumns: readonly string[];
}

export interface Index {
  readonly name: string;
  readonly columns: readonly (string | null)[];
  readonly isUnique: boolean;
}

export interface Table {
  /** With its schema, unless that is the default one. */
  readonly name: string;
  /** What else the rules may call it. */
  readonly aliases: readonly string[];
  /** By name, since their order may differ between shards. */
  readonly columns: readonly Column[];
  readonly primaryKey: readonly string[];
  readonly foreignKeys: readonly ForeignKey[];
  readonly indexes: readonly Index[];
  /** Why its rows could not be moved. Each follows its name. */
  readonly obstacles: readonly string[];
  /** Its checks and generated columns, as this version of the database writes them. */
  readonly expressions: readonly string[];
}

export type Moved<Kind extends Table = Table> = Kind & {
  readonly key: Kind["columns"][number] & { readonly keyType: KeyType };
};

/** Tables whose rows are written together. They are several, or one that refers to itself, only in a circle. */
export interface Group<Kind extends Table = Table> {
  readonly tables: readonly Moved<Kind>[];
  readonly isCircular: boolean;
}

export interface Schema<Kind extends Table = Table> {
  /** Parents first. */
  readonly groups: readonly Group<Kind>[];
  readonly moved: readonly Moved<Kind>[];
  readonly unmoved: readonly Kind[];
  /** While there are any, no tenant moves. */
  readonly refusals: readonly string[];
}

export function isNamed({ name, aliases }: Table, given: string): boolean {
  return name === given || aliases.includes(given);
}

export function sortTables<Kind extends Table>(tables: readonly Kind[], rules: Rules): Schema<Kind> {
  const moved: Moved<Kind>[] = [];
  const unmoved: Kind[] = [];
  const refusals: string[] = [];
  for (const table of tables.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
    const isShared = rules.shared.some((given) => isNamed(table, given));
    const wanted = Object.entries(rules.keyColumns).find(([given]) => isNamed(table, given))?.[1];
    const key = table.columns.find(({ name }) => name === (wanted ?? rules.keyColumn));
    if (!isShared && key?.keyType) moved.push({ ...table, key: { ...key, keyType: key.keyType } });
    else unmoved.push(table);
    if (isShared || key?.keyType) continue;
    refusals.push(
      key
        ? `table ${table.name} has its key in ${key.name}, of type ${key.type}, where one value has several spellings. Use an integer, uuid, enum or plain text`
        : `table ${table.name} has no column ${wanted ?? rules.keyColumn}, and is not shared. Add the column, name another with --table ${table.name}=COLUMN, or list the table in --shared`,
    );
  }
  for (const { name, primaryKey, obstacles } of moved) {
    if (primaryKey.length === 0) refusals.push(`table ${name} has no primary key. Add one`);
    refusals.push(...obstacles.map((obstacle) => `table ${name} ${obstacle}`));
  }
  const groups = groupsOf(moved);
  const schema = { groups, moved: groups.flatMap((group) => group.tables), unmoved, refusals };
  refusals.push(...unsafeReferences(schema));
  return schema;
}

/** The moved tables that refer to any of these. */
export function childrenOf<Kind extends Table>(
  { moved }: Schema<Kind>,
  parents: readonly Table[],
): Moved<Kind>[] {
  return moved.filter(({ foreignKeys }) =>
    foreignKeys.some(({ parent }) => parents.some(({ name }) => name === parent)),
  );
}

export interface Reference<Kind extends Table = Table> extends ForeignKey {
  readonly child: Moved<Kind>;
  /** Absent if the parent is shared. */
  readonly movedParent: Moved<Kind> | undefined;
}

/** The foreign keys of moved tables that do not, by their columns alone, stay inside one tenant. */
export function looseReferences<Kind extends Table>({ moved }: Schema<Kind>): Reference<Kind>[] {
  const byName = new Map(moved.map((table) => [table.name, table]));
  return moved
    .flatMap((child) =>
      child.foreignKeys.map((key) => ({ ...key, child, movedParent: byName.get(key.parent) })),
    )
    .filter(
      ({ child, columns, movedParent, parentColumns }) =>
        !columns.some((column, i) => column === child.key.name && parentColumns[i] === movedParent?.key.name),
    );
}

function unsafeReferences(schema: Schema): string[] {
  const moved = new Set(schema.moved.map(({ name }) => name));
  const betweenTenants = looseReferences(schema)
    .filter(({ movedParent, parentColumns }) => movedParent && parentColumns.includes(movedParent.key.name))
    .map(
      ({ name, child, columns, parent }) =>
        `foreign key ${name} leads from ${child.name} (${columns.join(", ")}) to another tenant in ${parent}, which may be on another shard. Drop the constraint`,
    );
  const fromShared = schema.unmoved.flatMap((table) =>
    table.foreignKeys
      .filter(({ parent }) => moved.has(parent))
      .map(
        ({ name, parent }) =>
          `foreign key ${name} leads from ${table.name}, which stays, to ${parent}, whose rows move. Give ${table.name} the key column, or drop the constraint`,
      ),
  );
  return [...betweenTenants, ...fromShared];
}

/** What slows a move down, or may stop one later. */
export function weaknessesOf(schema: Schema): string[] {
  const isIndexed = ({ indexes }: Table, columns: readonly string[]): boolean =>
    indexes.some(({ columns: [first] }) => columns.some((column) => column === first));
  return [
    ...schema.moved
      .filter((table) => !isIndexed(table, [table.key.name]))
      .map(
        ({ name, key }) =>
          `table ${name} has no index that begins with ${key.name}, so each step of a move reads all of it`,
      ),
    ...looseReferences(schema)
      .filter(({ child, columns, movedParent }) => movedParent && !isIndexed(child, columns))
      .map(
        ({ child, columns, name }) =>
          `table ${child.name} has no index on ${columns.join(", ")}, so checking foreign key ${name} reads all of it`,
      ),
    ...schema.moved.flatMap(({ name, key, indexes, primaryKey }) =>
      indexes
        .filter(
          ({ isUnique, columns }) =>
            isUnique && !columns.includes(key.name) && `${columns}` !== `${primaryKey}`,
        )
        .map(
          (index) =>
            `index ${index.name} of ${name} is unique on each shard only. Two tenants with one value cannot move to one shard`,
        ),
    ),
  ];
}

/** Tarjan's algorithm, which finds each circle after all that it refers to. */
function groupsOf<Kind extends Table>(moved: readonly Moved<Kind>[]): Group<Kind>[] {
  const byName = new Map(moved.map((table) => [table.name, table]));
  const parentsOf = (table: Table): Moved<Kind>[] =>
    table.foreignKeys
      .map(({ parent }) => parent)
      .sort()
      .flatMap((parent) => byName.get(parent) ?? []);
  const groups: Group<Kind>[] = [];
  const path: Moved<Kind>[] = [];
  const depths = new Map<Table, number>();
  const visit = (table: Moved<Kind>): number => {
    const depth = path.push(table) - 1;
    depths.set(table, depth);
    const parents = parentsOf(table);
    const lowest = Math.min(depth, ...parents.map((parent) => depths.get(parent) ?? visit(parent)));
    if (lowest < depth) return lowest;
    const tables = path.splice(depth);
    for (const member of tables) depths.set(member, Infinity);
    groups.push({ tables, isCircular: tables.length > 1 || parents.includes(table) });
    return Infinity;
  };
  for (const table of moved) if (!depths.has(table)) visit(table);
  return groups;
}
