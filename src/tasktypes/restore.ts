/**
 * The restore task type and its progress. A restore has no section in a ManagerTask: each step of a ManagerRestore is
 * one task of this type.
 */
import * as z from 'zod/mini';
import { createMinIntSchema, optional } from '../api/fields.ts';
import type { PendingRestoreCleanup, RestoreProgress } from '../model/index.ts';
import { formatBytes } from '../util/format.ts';
import { asString, filterRecords, isRecord, type JsonObject } from '../util/json.ts';
import { escapeControlCharacters } from '../util/text.ts';
import {
  continueField,
  createLocationsSchema,
  globs,
  KEYSPACES_DESCRIPTION,
  limits,
  limitTraits,
  LOCATIONS_DESCRIPTION,
  locationTraits,
  METHODS,
} from './common-properties.ts';
import {
  asCount,
  computeFraction,
  findFailedTables,
  flattenTables,
  getRecordsAt,
  type RunDetail,
  type TaskProgress,
} from './run-progress.ts';
import { defineProperties, requireVersion, type TaskType } from './task-type.ts';

/** In order. A restore of the schema has only INIT, DATA and DONE. */
const STAGES = [
  'INIT',
  'DROP_VIEWS',
  'DISABLE_TGC',
  'DATA',
  'REPAIR',
  'ENABLE_TGC',
  'RECREATE_VIEWS',
  'DONE',
];

const formatQualifiedName = (keyspace: unknown, name: unknown): string =>
  escapeControlCharacters(`${asString(keyspace)}.${asString(name)}`);

/**
 * Progress gives the views and tombstone settings as they were before the restore. A stage in progress counts as having
 * made its changes.
 */
function parsePendingCleanup({ views, keyspaces }: JsonObject, stage: string): PendingRestoreCleanup {
  const gcIsOff = stage !== 'DROP_VIEWS' && stage !== 'RECREATE_VIEWS';
  return {
    // A view gets a status when it is created again. Before Manager 3.5, one that is still dropped is UNKNOWN.
    droppedViews: filterRecords(views)
      .filter(({ status }) => stage !== 'RECREATE_VIEWS' || !status || status === 'UNKNOWN')
      .map(({ keyspace, view }) => formatQualifiedName(keyspace, view))
      .sort(),
    tombstoneGcOff: filterRecords(gcIsOff ? keyspaces : [])
      .flatMap(({ keyspace, tables }) =>
        filterRecords(tables)
          .filter(({ tombstone_gc: mode }) => mode !== 'disabled')
          .map(({ table }) => formatQualifiedName(keyspace, table)),
      )
      .sort(),
  };
}

/** Reads the `progress` of a restore's run. Undefined for a run that has recorded none. */
export function readRestoreProgress(wire: unknown, isTableRestore: boolean): RestoreProgress | undefined {
  if (!isRecord(wire) || !wire.stage) return undefined;
  const stage = STAGES.find((known) => known === wire.stage) ?? 'UNKNOWN';
  const isPartial = isTableRestore && stage !== 'INIT' && stage !== 'DONE';
  return {
    stage,
    size: Math.floor(asCount(wire.size)),
    restored: Math.floor(asCount(wire.restored)),
    leftUndone: isPartial ? parsePendingCleanup(wire, stage) : undefined,
  };
}

/** Such as `1.5 GiB of 4.0 GiB`. */
export const formatRestoredBytes = ({ restored = 0, size = 0 }: Partial<RestoreProgress> = {}): string =>
  `${formatBytes(restored)} of ${formatBytes(size)}`;

/** Every ordering of every non-empty subset of `items`, joined by commas. */
const listOrderings = (items: readonly string[]): string[] =>
  items.flatMap((first) => [
    first,
    ...listOrderings(items.filter((item) => item !== first)).map((rest) => `${first},${rest}`),
  ]);

/** Manager takes a list in one string, and ignores its order. */
export const RESTORE_METHODS: readonly string[] = ['auto', ...listOrderings(['rclone', 'native', 'tablet'])];

export const restoreFields = {
  location: optional(
    createLocationsSchema(),
    `Where the snapshot is; if unset, where the source backs up to. ${LOCATIONS_DESCRIPTION}`,
  ),
  snapshotTag: optional(
    z.string().check(z.regex(/^sm_[0-9]{14}UTC$/, 'must be a snapshot tag such as "sm_20260101000000UTC"')),
    'The snapshot to restore, such as sm_20260101000000UTC. Give either this or snapshot.',
  ),
  keyspace: optional(
    globs,
    `The tables to restore, ${KEYSPACES_DESCRIPTION}. All if unset. The schema is restored whole.`,
  ),
  dcMapping: optional(
    z.record(z.string(), z.string()),
    'Maps each datacenter of the snapshot to one of this cluster. Needs Manager 3.5.',
  ),
  batchSize: optional(
    createMinIntSchema(0),
    'How many SSTables per shard a job loads; 0 is automatic (Manager 3.4). 2 if unset.',
  ),
  parallel: optional(createMinIntSchema(0), 'How many jobs run at once; 0 (the default) is the maximum.'),
  transfers: optional(
    createMinIntSchema(-1),
    "How many files a node downloads at once; 0 (the default) is twice its shards, -1 the agent's setting. " +
      'Needs Manager 3.4.',
  ),
  rateLimit: optional(limits, 'Download speed per node in MiB/s, each [dc:]number. Needs Manager 3.4.'),
  method: optional(
    z.enum(RESTORE_METHODS),
    'What loads tables: rclone if unset, and with auto whatever fits. Needs Manager 3.7, or 3.14 for tablet and for a list, ' +
      'of which each table gets the first that fits of tablet, native and rclone.',
  ),
  allowCompaction: optional(z.boolean(), 'Leaves compaction on during the restore. Needs Manager 3.4.'),
  unpinAgentCpu: optional(
    z.boolean(),
    'Lets the agents use every CPU during the restore. Needs Manager 3.4.',
  ),
  continue: continueField,
};

function readProgress(wire: unknown): TaskProgress {
  const { size, restored } = isRecord(wire) ? wire : {};
  return { share: computeFraction(asCount(restored), asCount(size)), text: '' };
}

/** Nodes take work as they become free, so none has a total of its own. */
function readDetail(wire: unknown): RunDetail {
  return {
    size: asCount(isRecord(wire) && wire.size) || undefined,
    nodes: getRecordsAt(wire, 'hosts').map((host) => ({
      node: asString(host.host),
      share: undefined,
      // A native restore fills only `restored_bytes`, which Manager 3.4 lacks.
      text: `${formatBytes(asCount(host.restored_bytes ?? host.streamed_bytes))} restored`,
    })),
    failures: findFailedTables(flattenTables(wire)),
  };
}

export const restore = {
  name: 'restore',
  properties: [
    ...defineProperties(restoreFields, {
      location: locationTraits,
      batchSize: { getMinimumVersion: (size) => (size === 0 ? '3.4.0' : undefined) },
      transfers: requireVersion('3.4.0'),
      rateLimit: { ...limitTraits, ...requireVersion('3.4.0') },
      allowCompaction: requireVersion('3.4.0'),
      unpinAgentCpu: requireVersion('3.4.0'),
      dcMapping: requireVersion('3.5.0'),
      method: {
        getMinimumVersion: (method) => (METHODS.some((item) => item === method) ? '3.7.0' : '3.14.0'),
      },
    }),
    // A spec gives these two as `content`.
    { field: 'restoreSchema', key: 'restore_schema' },
    { field: 'restoreTables', key: 'restore_tables' },
  ],
  defaultDeletionPolicy: 'Delete',
  locks: 'cluster',
  stopsWithOwner: true,
  // Applying a manifest of a past restore would load its snapshot again, so nobody expects one.
  ignoredByImport: true,
  readProgress,
  readDetail,
} as const satisfies TaskType;

export const isRestore = ({ type }: { readonly type: string }): boolean => type === restore.name;
