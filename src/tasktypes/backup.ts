import * as z from 'zod/mini';
import { buildCelRules, createMinIntSchema, createParseCheck, optional, required } from '../api/fields.ts';
import type { FieldPath } from '../api/names.ts';
import type { ValidationResult } from '../api/rules.ts';
import { parseLocation } from '../api/values.ts';
import { formatBytes } from '../util/format.ts';
import { asArray, asString, isRecord, type JsonObject } from '../util/json.ts';
import { fail } from '../util/result.ts';
import {
  createLocationsSchema,
  globs,
  KEYSPACES_DESCRIPTION,
  limits,
  limitTraits,
  LOCATIONS_DESCRIPTION,
  locationTraits,
  METHODS,
  UNSET,
} from './common-properties.ts';
import { checkBackupLocations, checkGlobs } from './property-rules.ts';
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

const fields = {
  location: required(
    createLocationsSchema(),
    `Where snapshots go; must cover every chosen datacenter. ${LOCATIONS_DESCRIPTION}`,
  ),
  keyspace: optional(globs, `The keyspaces and tables to back up, ${KEYSPACES_DESCRIPTION}. All if unset.`),
  dc: optional(globs, 'The datacenters to back up, as globs; "!" excludes. All if unset.'),
  retention: optional(
    createMinIntSchema(0),
    'How many snapshots to keep; 0 sets no limit. 3 if neither this nor retentionDays is set.',
  ),
  retentionDays: optional(
    createMinIntSchema(0),
    'How many days to keep a snapshot; 0 sets no limit. With retention, either limit expires a snapshot.',
  ),
  rateLimit: optional(
    limits,
    'Upload speed per node in MiB/s, each [dc:]number; 0 is unlimited. 100 if unset.',
  ),
  snapshotParallel: optional(
    limits,
    'How many nodes take a snapshot at once, each [dc:]number. All if unset.',
  ),
  uploadParallel: optional(limits, 'How many nodes upload at once, each [dc:]number. All if unset.'),
  transfers: optional(
    createMinIntSchema(-1).check(
      createParseCheck((n) =>
        n === 0 ? fail("must be 1 or more, or -1 for the agent's setting") : undefined,
      ),
    ),
    "How many files a node uploads at once; -1 (the default) uses the agent's setting. Needs Manager 3.4.",
    buildCelRules(['self != 0', "must be 1 or more, or -1 for the agent's setting"]),
  ),
  method: optional(
    z.enum([...METHODS, UNSET]),
    'What uploads: rclone (the default), native or auto. Needs Manager 3.6.',
  ),
  retentionLockMode: optional(
    z.enum(['disabled', 'unlocked', 'locked', 'event-based-hold', UNSET]),
    'Protects snapshots in GCS from deletion. unlocked and locked need retentionDays and no retention. ' +
      'Needs Manager 3.11, or 3.12 for event-based-hold.',
  ),
  overrideRetentionLock: optional(
    z.boolean(),
    'Allows replacing an unlocked retention lock. Needs Manager 3.11.',
  ),
  purgeOnly: optional(z.boolean(), 'Only deletes expired snapshots, and takes no new one.'),
  skipSchema: optional(z.boolean(), 'Leaves the schema out of the backup. Needs Manager 3.3.2.'),
  continue: optional(
    z.boolean(),
    'Whether a run resumes the snapshot of an unfinished one. If unset, true unless the cluster has another backup.',
  ),
};

function checkRetentionLock(values: JsonObject, path: FieldPath, { errors }: ValidationResult): void {
  const reportError = (field: string, message: string): unknown =>
    errors.push({ path: [...path, field], message });
  const mode = asString(values.retentionLockMode);
  const timed = mode === 'locked' || mode === 'unlocked';
  if (timed && !values.retentionDays)
    reportError('retentionLockMode', `${mode} needs retentionDays of 1 or more`);
  if (timed && values.retention)
    reportError('retention', `cannot go with retentionLockMode ${mode}; remove it`);
  if (!timed && values.overrideRetentionLock === true) {
    reportError('overrideRetentionLock', 'needs retentionLockMode unlocked or locked');
  }
  if (!timed && mode !== 'event-based-hold') return;
  const parsed = asArray(values.location).map((location) => parseLocation(asString(location)));
  if (parsed.some((location) => location.ok && location.value.provider !== 'gcs')) {
    reportError('retentionLockMode', 'works only if every location is in gcs');
  }
}

function readProgress(wire: unknown): TaskProgress {
  const { uploaded, skipped, size, stage, snapshot_tag: tag } = isRecord(wire) ? wire : {};
  const [done, total] = [asCount(uploaded) + asCount(skipped), asCount(size)];
  const phrases = [
    total > 0 && `${formatBytes(done)} of ${formatBytes(total)}`,
    asString(stage).toLowerCase(),
  ];
  return {
    share: computeFraction(done, total),
    text: phrases.filter(Boolean).join(', '),
    snapshotTag: asString(tag),
  };
}

function readDetail(wire: unknown): RunDetail {
  const { size, skipped } = isRecord(wire) ? wire : {};
  const hosts = getRecordsAt(wire, 'hosts');
  return {
    size: asCount(size) || undefined,
    skippedShare: computeFraction(asCount(skipped), asCount(size)),
    nodes: hosts.map((host) => ({ node: asString(host.host), ...readProgress(host) })),
    failures: hosts.flatMap((host) => findFailedTables(flattenTables(host), asString(host.host))),
  };
}

export const backup = {
  name: 'backup',
  section: {
    field: 'backup',
    schema: optional(z.object(fields), 'Makes this a backup task.'),
    validateValues(values, path, validation) {
      for (const rule of [checkRetentionLock, checkGlobs, checkBackupLocations])
        rule(values, path, validation);
    },
  },
  properties: defineProperties(fields, {
    location: locationTraits,
    rateLimit: limitTraits,
    snapshotParallel: limitTraits,
    uploadParallel: limitTraits,
    skipSchema: requireVersion('3.3.2'),
    transfers: requireVersion('3.4.0'),
    method: { getMinimumVersion: (method) => (method === '' ? '3.11.0' : '3.6.0') },
    retentionLockMode: { getMinimumVersion: (mode) => (mode === 'event-based-hold' ? '3.12.0' : '3.11.0') },
    overrideRetentionLock: requireVersion('3.11.0'),
  }),
  // Manager purges a deleted backup's snapshots after 30 days. A disabled one keeps its own retention.
  defaultDeletionPolicy: 'Disable',
  locks: 'type',
  ownsSnapshots: true,
  scopeKeys: ['keyspace', 'dc', 'location'],
  // A run that only purges has a tag too, but no snapshot.
  takesSnapshot: (properties) => properties.purge_only !== true,
  readProgress,
  readDetail,
  prunable: true,
} as const satisfies TaskType;
