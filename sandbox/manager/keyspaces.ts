/** The schema of a ScyllaDB cluster. There are no rows: a table has only a size. */

export type TombstoneGc = 'timeout' | 'repair' | 'disabled' | 'immediate';

export interface Keyspace {
  readonly name: string;
  /** The datacenters in its replication settings. */
  readonly datacenters: readonly string[];
  /** If undefined, it uses tablets and its statement does not say so. */
  readonly tablets?: boolean;
}

export interface Table {
  readonly keyspace: string;
  readonly name: string;
  /** Bytes on each node. */
  readonly size: number;
  readonly tombstoneGc: TombstoneGc;
  readonly gcGraceSeconds: number;
}

export interface View {
  readonly keyspace: string;
  readonly name: string;
  readonly baseTable: string;
  readonly type: 'MaterializedView' | 'SecondaryIndex';
  /** A view does not inherit this setting from its base table. */
  readonly gcGraceSeconds?: number;
}

export interface SchemaRow {
  readonly keyspace?: string;
  readonly type: string;
  readonly name: string;
  readonly cql_stmt: string;
}

/** Excludes ScyllaDB's system keyspaces. It is immutable, so a snapshot can reference it. */
export interface Schema {
  readonly keyspaces: readonly Keyspace[];
  readonly tables: readonly Table[];
  readonly views: readonly View[];
  /** The rows that describe it, if they are not to be derived from the above. */
  readonly rows?: readonly SchemaRow[];
}

export type TableSettings = Partial<Pick<Table, 'size' | 'tombstoneGc' | 'gcGraceSeconds'>>;

const MIB = 2 ** 20;
export const DEFAULT_GRACE_SECONDS = 864_000;

export const getQualifiedName = ({ keyspace, name }: Table | View): string => `${keyspace}.${name}`;

function buildTable(keyspace: string, name: string, settings: TableSettings): Table {
  return {
    keyspace,
    name,
    size: MIB,
    tombstoneGc: 'timeout',
    gcGraceSeconds: DEFAULT_GRACE_SECONDS,
    ...settings,
  };
}

/** Every backup includes these, so even an empty database's snapshot is listed. */
export const SYSTEM_TABLES = ['columns', 'keyspaces', 'tables'].map((name) =>
  buildTable('system_schema', name, { size: 2 ** 14 }),
);

export const EMPTY_SCHEMA: Schema = { keyspaces: [], tables: [], views: [] };

/** The default schema of every cluster: 1 GiB on each node. */
export const SAMPLE_SCHEMA: Schema = {
  keyspaces: [{ name: 'app', datacenters: ['dc1', 'dc2'] }],
  tables: [
    buildTable('app', 'events', { size: 512 * MIB }),
    buildTable('app', 'orders', { size: 384 * MIB }),
    buildTable('app', 'users', { size: 128 * MIB }),
  ],
  views: [
    { keyspace: 'app', name: 'orders_by_day', baseTable: 'orders', type: 'SecondaryIndex' },
    { keyspace: 'app', name: 'users_by_mail', baseTable: 'users', type: 'MaterializedView' },
  ],
};

/**
 * A CQL session on one cluster. Tables and views are named `keyspace.name`. A statement that CQL would reject throws.
 */
export class CqlSession {
  schema = SAMPLE_SCHEMA;

  getTable(name: string): Table | undefined {
    return this.schema.tables.find((table) => getQualifiedName(table) === name);
  }

  createKeyspace(name: string, datacenters: readonly string[] = ['dc1', 'dc2']): void {
    if (this.#hasKeyspace(name)) throw new Error(`Cannot add existing keyspace "${name}"`);
    this.schema = { ...this.schema, keyspaces: [...this.schema.keyspaces, { name, datacenters }] };
  }

  dropKeyspace(name: string): void {
    if (!this.#hasKeyspace(name)) throw new Error(`Cannot drop non existing keyspace '${name}'`);
    const { keyspaces, tables, views } = this.schema;
    this.schema = {
      keyspaces: keyspaces.filter((keyspace) => keyspace.name !== name),
      tables: tables.filter(({ keyspace }) => keyspace !== name),
      views: views.filter(({ keyspace }) => keyspace !== name),
    };
  }

  /** Resets the cluster to an empty schema. */
  dropEverything(): void {
    this.schema = EMPTY_SCHEMA;
  }

  createTable(name: string, settings: TableSettings = {}): void {
    const [keyspace = '', table = ''] = name.split('.');
    if (!this.#hasKeyspace(keyspace)) throw new Error(`Keyspace '${keyspace}' does not exist`);
    if (this.getTable(name)) throw new Error(`Cannot add already existing table "${name}"`);
    this.schema = { ...this.schema, tables: [...this.schema.tables, buildTable(keyspace, table, settings)] };
  }

  alterTable(name: string, settings: TableSettings): void {
    const old = this.#requireTable(name);
    const tables = this.schema.tables.map((table) => (table === old ? { ...old, ...settings } : table));
    this.schema = { ...this.schema, tables };
  }

  /** Also drops the table's indexes. Its materialized views must be dropped first. */
  dropTable(name: string): void {
    const old = this.#requireTable(name);
    const { tables, views } = this.schema;
    const dependentViews = views.filter(
      ({ keyspace, baseTable }) => keyspace === old.keyspace && baseTable === old.name,
    );
    if (dependentViews.some(({ type }) => type === 'MaterializedView'))
      throw new Error(`Cannot drop table ${name} when materialized views still depend on it`);
    this.schema = {
      ...this.schema,
      tables: tables.filter((table) => table !== old),
      views: views.filter((view) => !dependentViews.includes(view)),
    };
  }

  /** As with `IF NOT EXISTS`. */
  createView(view: View): void {
    this.#requireTable(`${view.keyspace}.${view.baseTable}`);
    if (this.schema.views.some((other) => getQualifiedName(other) === getQualifiedName(view))) return;
    this.schema = { ...this.schema, views: [...this.schema.views, view] };
  }

  /** As with `IF EXISTS`. */
  dropView(name: string): void {
    this.schema = {
      ...this.schema,
      views: this.schema.views.filter((view) => getQualifiedName(view) !== name),
    };
  }

  #hasKeyspace(name: string): boolean {
    return this.schema.keyspaces.some((keyspace) => keyspace.name === name);
  }

  #requireTable(name: string): Table {
    const table = this.getTable(name);
    if (!table) throw new Error(`unconfigured table ${name}`);
    return table;
  }
}
