/** The progress of a run in one form for every task type, and its details: size, per-node progress and failures. */
import { asString, filterRecords, isRecord, type JsonObject } from '../util/json.ts';

export interface TaskProgress {
  /** From 0 to 1. Undefined while the size of the job is not known. */
  readonly share: number | undefined;
  readonly text: string;
  readonly snapshotTag?: string;
}

export const UNKNOWN_PROGRESS: TaskProgress = { share: undefined, text: '' };

/** Parses a count in Manager's response. An absent or invalid value is 0. */
export const asCount = (value: unknown): number => (typeof value === 'number' && value > 0 ? value : 0);

export const computeFraction = (done: number, total: number): number | undefined =>
  total > 0 ? Math.min(done / total, 1) : undefined;

export interface NodeProgress extends TaskProgress {
  readonly node: string;
}

/** Manager names the node, the table or both, depending on the type of task. */
export interface RunFailure {
  readonly node?: string;
  /** As `keyspace.table`. */
  readonly table?: string;
  readonly error: string;
}

export interface RunDetail {
  /** Bytes. */
  readonly size?: number;
  /** The fraction that was skipped, because its files were already in the bucket. */
  readonly skippedShare?: number;
  readonly nodes: readonly NodeProgress[];
  readonly failures: readonly RunFailure[];
}

export const NO_DETAIL: RunDetail = { nodes: [], failures: [] };

/** The objects that Manager's reply lists under `key`. */
export const getRecordsAt = (wire: unknown, key: string): JsonObject[] =>
  filterRecords(isRecord(wire) ? wire[key] : undefined);

export const formatTableName = ({ keyspace, table }: JsonObject): string =>
  `${asString(keyspace)}.${asString(table)}`;

/** The tables of a reply that groups them by keyspace, each with its keyspace's name. */
export const flattenTables = (wire: unknown): JsonObject[] =>
  getRecordsAt(wire, 'keyspaces').flatMap((group) =>
    getRecordsAt(group, 'tables').map((table) => ({ ...table, keyspace: group.keyspace })),
  );

export const findFailedTables = (tables: readonly JsonObject[], node?: string): RunFailure[] =>
  tables
    .filter(({ error }) => asString(error))
    .map((table) => ({ node, table: formatTableName(table), error: asString(table.error) }));
