import * as z from 'zod/mini';
import { createIntOrStringSchema, optional } from '../api/fields.ts';
import { checkNegativeValues } from '../api/rules.ts';
import { formatSize, parseSize } from '../api/values.ts';
import type { TableKind } from '../model/index.ts';
import { asString, isRecord, type JsonObject } from '../util/json.ts';
import { continueField, globs, KEYSPACES_DESCRIPTION, UNSET } from './common-properties.ts';
import { checkGlobs, checkRepairHost } from './property-rules.ts';
import {
  asCount,
  computeFraction,
  formatTableName,
  getRecordsAt,
  type RunDetail,
  type TaskProgress,
} from './run-progress.ts';
import { defineProperties, type PropertyTraits, requireVersion, type TaskType } from './task-type.ts';

const fields = {
  keyspace: optional(
    globs,
    `The keyspaces and tables to repair, ${KEYSPACES_DESCRIPTION}. All but system_traces if unset.`,
  ),
  dc: optional(globs, 'The datacenters to repair, as globs; "!" excludes. All if unset.'),
  intensity: optional(
    z.number(),
    'How many token ranges a job repairs at once; 0 is the maximum. 1 if unset.',
  ),
  parallel: optional(z.int(), 'How many jobs run at once; 0 (the default) is the maximum.'),
  smallTableThreshold: optional(
    createIntOrStringSchema((value) => (typeof value === 'string' ? parseSize(value) : undefined)),
    'A table below this size is repaired in one step. Bytes, or a size such as "1GiB" (the default). ' +
      'Up to Manager 3.12.0 the default is 0, since that step can omit nodes.',
  ),
  host: optional(
    z.string(),
    'Repairs only what the node with this IP address stores. Not for tablet keyspaces.',
  ),
  keyspaceReplication: optional(
    z.enum(['all', 'vnodes', 'tablets']),
    'Which keyspaces to repair, by how they are replicated. all if unset. Needs Manager 3.8.',
  ),
  incrementalMode: optional(
    z.enum(['incremental', 'full', 'disabled', UNSET]),
    "How tablet repair treats data that is already repaired. ScyllaDB's choice if unset. Needs Manager 3.7.",
  ),
  failFast: optional(z.boolean(), 'Ends the run at the first error.'),
  ignoreDownHosts: optional(z.boolean(), 'Skips nodes that are down instead of failing.'),
  allowEmpty: optional(z.boolean(), 'Succeeds when there is nothing to repair. Needs Manager 3.8.'),
  continue: continueField,
};

const sizeTraits: PropertyTraits = {
  toWire(value) {
    if (typeof value !== 'string') return value;
    const bytes = parseSize(value);
    if (!bytes.ok) throw new Error(`a size was not validated: ${bytes.error}`);
    return bytes.value;
  },
  fromWire: (value) => (Number.isInteger(value) && Number(value) > 0 ? formatSize(Number(value)) : value),
};

function readProgress(wire: unknown): TaskProgress {
  const { success, error, token_ranges: ranges } = isRecord(wire) ? wire : {};
  const [done, total] = [asCount(success) + asCount(error), asCount(ranges)];
  return { share: computeFraction(done, total), text: total > 0 ? `${done} of ${total} token ranges` : '' };
}

/** A table's `error` is a count here. The text of the first failure is the run's cause. */
function readDetail(wire: unknown): RunDetail {
  const hosts = getRecordsAt(wire, 'hosts');
  return {
    nodes: hosts.map((host) => ({ node: asString(host.host), ...readProgress(host) })),
    failures: hosts.flatMap((host) =>
      getRecordsAt(host, 'tables')
        .filter(({ error }) => asCount(error) > 0)
        .map((table) => ({
          node: asString(host.host),
          table: formatTableName(table),
          error: `${asCount(table.error)} of ${asCount(table.token_ranges)} token ranges failed`,
        })),
    ),
  };
}

function getRepairedKinds(properties: JsonObject): TableKind[] {
  const { host, ignore_down_hosts: skipsNodes, keyspace_replication: replication } = properties;
  if (host || skipsNodes === true) return [];
  return replication === 'vnodes' || replication === 'tablets' ? [replication] : ['vnodes', 'tablets'];
}

export const repair = {
  name: 'repair',
  section: {
    field: 'repair',
    schema: optional(z.object(fields), 'Makes this a repair task. {} repairs everything.'),
    validateValues(values, path, validation) {
      for (const rule of [checkNegativeValues, checkGlobs, checkRepairHost]) rule(values, path, validation);
    },
  },
  properties: defineProperties(fields, {
    smallTableThreshold: sizeTraits,
    incrementalMode: requireVersion('3.7.0'),
    keyspaceReplication: requireVersion('3.8.0'),
    allowEmpty: requireVersion('3.8.0'),
  }),
  defaultDeletionPolicy: 'Delete',
  locks: 'type',
  // Unless a repair leaves tablets alone, it and a tablet repair would abort each other's work on them.
  excludes: (properties, otherType) =>
    otherType === 'tablet_repair' && properties.keyspace_replication !== 'vnodes',
  scopeKeys: ['keyspace', 'dc', 'host', 'ignore_down_hosts', 'keyspace_replication', 'small_table_threshold'],
  getRepairedKinds,
  isResumable: (properties) => properties.continue !== false,
  readProgress,
  readDetail,
  prunable: true,
} as const satisfies TaskType;
