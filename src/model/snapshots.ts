/** What Manager reports about the contents of a bucket. Sizes are bytes. */

/** The snapshots that one task of one cluster ID has in one bucket. */
export interface SnapshotSeries {
  readonly clusterId: string;
  readonly taskId: string;
  /** The union of the tables of all `snapshots`. */
  readonly keyspaces: readonly { readonly keyspace: string; readonly tables: readonly string[] }[];
  readonly snapshots: readonly { readonly tag: string; readonly nodes: number; readonly size: number }[];
}

/** The files that one node stored for one table. */
export interface TableFiles {
  readonly keyspace: string;
  readonly table: string;
  readonly size: number;
  readonly datacenter: string;
  readonly node: string;
}

export interface SchemaStatement {
  readonly keyspace: string;
  /** Such as `keyspace`, `type`, `table`, `index` or `view`. */
  readonly type: string;
  readonly name: string;
  readonly cql: string;
}

/** What a snapshot's schema says. `period` is Infinity, and there is no `table`, if no table has a deadline. */
export interface SchemaGrace {
  readonly period: number;
  readonly table?: string;
  /** Undefined if the grace comes from an object's status. */
  readonly summary?: TableSummary;
}

/** How a table is replicated. Each kind can have a repair of its own. */
export type TableKind = 'vnodes' | 'tablets';

/** The tables, or the materialized views, that have the same kind and are selected by the same tasks. */
export interface TableGroup {
  /** The smallest grace in the group, and its table as `keyspace.table`. Infinity if none has a deadline. */
  readonly period: number;
  readonly table?: string;
  /** Undefined if the schema does not say. */
  readonly kind?: TableKind;
  readonly isView?: boolean;
  /** Indexes into `TableSummary.selections`. */
  readonly selectedBy: readonly number[];
}

/** The `keyspace` lists of a cluster's tasks, evaluated against its schema. */
export interface TableSummary {
  readonly selections: readonly {
    readonly globs: readonly string[];
    /** The inclusions that match no table. */
    readonly unmatchedGlobs: readonly string[];
    /** The digest of the tables that a repair with `globs` covers. */
    readonly repairDigest?: string;
  }[];
  readonly groups: readonly TableGroup[];
  /** The digest of the tables that a repair without globs covers. */
  readonly repairDigest?: string;
}

/** What Manager would do if a restore were created now. */
export interface RestoreDryRun {
  readonly size: number;
  readonly tables: readonly {
    readonly keyspace: string;
    readonly table: string;
    readonly size: number;
    /** The mode that the live table has. */
    readonly tombstoneGc: string;
  }[];
  /** The views and indexes that are dropped while the tables load. */
  readonly views: readonly {
    readonly keyspace: string;
    readonly name: string;
    /** Such as `MaterializedView` or `SecondaryIndex`. */
    readonly type: string;
  }[];
}
