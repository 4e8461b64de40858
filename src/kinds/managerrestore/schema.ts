import * as z from 'zod/mini';
import {
  buildCelRules,
  clusterRefFields,
  commonStatusFields,
  createStringSchema,
  DATE_TIME,
  optional,
  required,
  retryFields,
} from '../../api/fields.ts';
import { API_VERSION } from '../../api/names.ts';
import { earlierRunRequestsField } from '../../api/run-requests.ts';
import { parseStartDate } from '../../api/values.ts';
import type { KubeObject, Resource } from '../../clientset/types.ts';
import { GAP_REASONS } from '../../model/index.ts';
import { restoreFields } from '../../tasktypes/restore.ts';
import { fail } from '../../util/result.ts';
import { quote } from '../../util/text.ts';

export const SOURCE_CHOICE_MESSAGE = 'give exactly one of clusterRef and clusterId';
export const SELECTOR_CHOICE_MESSAGE = 'give exactly one of latest: true and before';
export const SNAPSHOT_CHOICE_MESSAGE = 'give exactly one of snapshot and snapshotTag';

/** A time such as `now` would mean another instant whenever the manifest is applied. */
const instant = createStringSchema((value) => {
  const date = parseStartDate(value);
  if (date.ok && date.value.kind === 'at') return date;
  return fail(`${quote(value)} is not a time with a zone; write one such as "2026-03-05T14:00:00Z"`);
});

const source = z.object({
  clusterRef: optional(
    z.object(clusterRefFields),
    'A cluster in this namespace, under any ID that it has had.',
  ),
  clusterId: optional(
    z
      .string()
      .check(
        z.regex(
          /^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$/,
          'must be a cluster ID, as `snapshots --all-sources` shows it',
        ),
      ),
    'The ID in Manager that the snapshot was taken under. That cluster need not exist any more. One of another namespace must list this one in allowRestoreTo.',
  ),
});

const snapshotSelectorSchema = z.object({
  latest: optional(
    z.boolean(),
    'If true, the newest complete snapshot of the source that covers the request.',
  ),
  before: optional(instant, 'The newest such snapshot that began by this time.', DATE_TIME),
});

export const managerRestoreSpec = z.object({
  clusterRef: required(z.object(clusterRefFields), 'The cluster to restore into.'),
  content: required(
    z.enum(['Schema', 'Tables', 'SchemaAndTables']),
    'Schema needs a cluster without those keyspaces, Tables needs the tables to exist, and SchemaAndTables does both in turn.',
  ),
  source: optional(
    source,
    'Whose snapshot it must be. If unset, the cluster to restore into.',
    buildCelRules(['has(self.clusterRef) != has(self.clusterId)', SOURCE_CHOICE_MESSAGE]),
  ),
  snapshot: optional(
    snapshotSelectorSchema,
    'Chooses the snapshot by time. Give either this or snapshotTag.',
    buildCelRules([
      'has(self.latest) ? self.latest && !has(self.before) : has(self.before)',
      SELECTOR_CHOICE_MESSAGE,
    ]),
  ),
  notAfter: optional(
    instant,
    'If no step has begun by this time, the restore fails. One that has begun continues. If unset, content Tables waits for a confirmation.',
    DATE_TIME,
  ),
  ...restoreFields,
  ...retryFields,
});

const step = z.object({
  content: required(z.enum(['Schema', 'Tables']), 'What this step restores.'),
  requestedAt: required(z.string(), 'When the step was decided on, before its task was created.', DATE_TIME),
  taskId: optional(z.string(), "The ID of the step's task in Manager."),
  completedAt: optional(z.string(), 'When the step succeeded.', DATE_TIME),
  retryOf: optional(z.string(), 'The ID of the run that had ended when the task was last started again.'),
  suspendedRun: optional(z.string(), 'The ID of the failed run whose retry a suspension cancelled.'),
  resumedByHand: optional(z.boolean(), 'The task was restarted manually in Manager after it had failed.'),
});

export const coverageSchema = z.object({
  tableCount: required(z.int(), 'How many of the requested tables the snapshot has.'),
  nodeCount: required(z.int(), 'How many nodes it has data of.'),
  datacenters: required(z.readonly(z.array(z.string())), 'The datacenters of those nodes.'),
  gap: optional(z.string(), 'The requested tables that no backup includes, if any.'),
});

const passedOverSnapshot = z.object({
  tag: required(z.string(), 'The tag of the snapshot.'),
  reason: required(z.enum(GAP_REASONS), 'Why it was passed over.'),
  message: required(z.string(), 'What it lacks.'),
});

const selection = z.object({
  coverage: required(coverageSchema, 'What the snapshot has of the request.'),
  passedOver: required(
    z.readonly(z.array(passedOverSnapshot)),
    'Up to 10 newer snapshots that were passed over.',
  ),
  passedOverCount: required(z.int(), 'How many were passed over in all.'),
  warnings: required(z.readonly(z.array(z.string())), 'What the snapshot lacks all the same.'),
});

const snapshot = z.object({
  tag: required(z.string(), 'The tag of the snapshot.'),
  takenAt: required(z.string(), 'When its backup began.', DATE_TIME),
  clusterId: required(z.string(), 'The ID of the cluster that it was taken of.'),
  clusterName: optional(z.string(), "That cluster's name in Manager, if it is known."),
  taskId: required(z.string(), 'The ID of the backup task that took it.'),
  location: required(z.array(z.string()), 'The locations that it is restored from.'),
  size: optional(z.int(), 'Its size in bytes, with all replicas.'),
  selection: optional(selection, 'How it was selected. Unset if the spec gives its tag.'),
  backupNumber: optional(z.int(), "Which of its task's successful runs took it. Only 0.2.0 set this."),
});

const leftUndone = z.object({
  droppedViews: required(z.array(z.string()), 'The views and indexes that are still dropped.'),
  tombstoneGcOff: required(z.array(z.string()), 'The tables whose tombstone_gc is still disabled.'),
});

export const managerRestoreStatusSchema = z.object({
  ...commonStatusFields,
  phase: optional(
    z.enum(['Pending', 'RestoringSchema', 'RestoringTables', 'Complete', 'Failed']),
    'The phase of the restore. Complete is final, and Failed lasts until a manual retry.',
  ),
  percentDone: optional(
    z.int(),
    'The share of bytes loaded, from 0 to 100. A schema step before tables counts as 0, and the repair as 99.',
  ),
  steps: optional(z.array(step), 'The steps begun so far. A step is restarted only on a manual request.'),
  snapshot: optional(
    snapshot,
    'The snapshot that was found. It is stored before the first step, and never changes.',
  ),
  stage: optional(
    z.string(),
    "The stage of the step's last run, as Manager names it, such as DATA or REPAIR.",
  ),
  bytesRestored: optional(
    z.int(),
    'How much of the last step begun is loaded. All is loaded before the repair begins.',
  ),
  bytesTotal: optional(z.int(), 'How much that step has to load.'),
  leftUndone: optional(
    leftUndone,
    'The schema changes that an unfinished restore of tables has not reverted.',
  ),
  awaitingConfirmation: optional(z.string(), 'What a new run-requested-at value would confirm.'),
  confirmed: optional(z.array(z.string()), 'What was confirmed manually.'),
  lastHandledRunRequest: optional(
    z.string(),
    'The last value of the manager-controller.io/run-requested-at annotation that was seen.',
  ),
  earlierRunRequests: earlierRunRequestsField,
});

export type ManagerRestoreSpec = z.infer<typeof managerRestoreSpec>;
export type ManagerRestoreStatus = z.infer<typeof managerRestoreStatusSchema>;
export type RestorePhase = NonNullable<ManagerRestoreStatus['phase']>;

export interface ManagerRestore extends KubeObject {
  readonly spec: ManagerRestoreSpec;
  readonly status?: ManagerRestoreStatus;
}

export const MANAGER_RESTORES: Resource<ManagerRestore> = {
  apiVersion: API_VERSION,
  kind: 'ManagerRestore',
  plural: 'managerrestores',
};
