import * as z from 'zod/mini';
import { parseInterval } from '../../api/annotations.ts';
import {
  buildCelRules,
  clusterRefFields,
  commonStatusFields,
  createIntOrStringSchema,
  createObjectNameSchema,
  createStringSchema,
  DATE_TIME,
  optional,
  required,
} from '../../api/fields.ts';
import { API_VERSION } from '../../api/names.ts';
import { earlierRunRequestsField } from '../../api/run-requests.ts';
import { parseDurationInput } from '../../api/values.ts';
import type { KubeObject, Resource } from '../../clientset/types.ts';
import { parseHashedCron } from '../../schedule/hashed-cron.ts';
import { checkTimezone } from '../../schedule/zone.ts';
import { restoreFields } from '../../tasktypes/restore.ts';
import { OBJECT_NAME } from '../../util/kube-syntax.ts';
import { fail } from '../../util/result.ts';
import { quote } from '../../util/text.ts';
import { coverageSchema } from '../managerrestore/schema.ts';

export const SCRATCH_CHOICE_MESSAGE = 'give exactly one of copyOfSource and clusterRef';
export const RESET_CRON_JOB_MESSAGE = 'resetCronJob is required with clusterRef, and has no use without it';
export const SCRATCH_IS_SOURCE_MESSAGE =
  'the scratch cluster must not be the source, since a drill empties it';

/** Keeps the status far below the size that etcd accepts. */
const MAX_HISTORY = 400;
export const DEFAULT_HISTORY_LIMIT = 40;

const timeLimitSchema = createStringSchema(parseInterval);

const schedule = z.object({
  cron: required(
    createStringSchema(parseHashedCron),
    'When a drill begins, written as for a ManagerTask, "H" included. One drill makes up for all missed times.',
  ),
  timezone: optional(
    createStringSchema(checkTimezone),
    'The IANA zone of cron, such as "Europe/Warsaw". UTC if unset.',
  ),
});

const createOpenObjectSchema = (): z.ZodMiniRecord<z.ZodMiniString<string>, z.ZodMiniUnknown> =>
  z.record(z.string(), z.unknown());

const placement = z.object({
  nodeAffinity: optional(createOpenObjectSchema(), "As in a Pod's affinity."),
  podAffinity: optional(createOpenObjectSchema(), "As in a Pod's affinity."),
  podAntiAffinity: optional(createOpenObjectSchema(), "As in a Pod's affinity."),
  tolerations: optional(z.array(createOpenObjectSchema()), 'As in a Pod.'),
});

const QUANTITY = /^\+?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$/;

const quantities = z.record(
  z.string(),
  createIntOrStringSchema((value) =>
    QUANTITY.test(String(value))
      ? undefined
      : fail(`${quote(String(value))} is not a quantity, such as "500m" or "8Gi"`),
  ),
);

const resources = z.object({
  limits: required(quantities, 'The maximum of each resource, such as cpu and memory.'),
  requests: optional(quantities, 'The reserved amount of each resource. The limits if unset.'),
});

const copyOfSource = z.object({
  membersPerRack: optional(z.int().check(z.minimum(1)), "The nodes in each rack. The source's if unset."),
  annotations: optional(
    z.record(z.string(), z.string()),
    "The annotations of the copy and of its service account, such as a cloud identity. It gets none of the source's.",
  ),
  placement: optional(
    placement,
    "The placement of every rack, never on the source's Kubernetes nodes. Required if the source has tolerations or a required nodeAffinity.",
  ),
  resources: optional(resources, "The resources of each ScyllaDB container. The source's if unset."),
  storageClassName: optional(
    z
      .string()
      .check(z.regex(OBJECT_NAME, 'must name a StorageClass: lower-case letters, digits, "-" and "."')),
    "The storage class of the copy's volumes. The source's if unset.",
  ),
});

const scratch = z.object({
  copyOfSource: optional(
    copyOfSource,
    'Creates a ScyllaCluster like the source, named <drill>-scratch, and deletes it afterwards.',
  ),
  clusterRef: optional(
    z.object(clusterRefFields),
    "An existing cluster in this namespace that is marked as scratch, by its ManagerClusterConfig or a ManagerCluster's annotation.",
  ),
  resetCronJob: optional(
    createObjectNameSchema(),
    'The CronJob whose Job empties the cluster of clusterRef.',
  ),
});

export const managerDrillSpec = z.object({
  source: required(
    z.object({ clusterRef: required(z.object(clusterRefFields), 'A cluster in this namespace.') }),
    'Whose latest snapshot is restored. Cannot be changed.',
    buildCelRules(['self == oldSelf', 'source cannot be changed; create another ManagerDrill']),
  ),
  schedule: required(schedule, 'When drills begin.'),
  scratch: required(
    scratch,
    'The cluster to restore into. Give either copyOfSource, or clusterRef and resetCronJob.',
    buildCelRules(
      ['has(self.copyOfSource) != has(self.clusterRef)', SCRATCH_CHOICE_MESSAGE],
      ['has(self.clusterRef) == has(self.resetCronJob)', RESET_CRON_JOB_MESSAGE],
    ),
  ),
  verifyCronJob: optional(
    createObjectNameSchema(),
    'The CronJob whose Job checks the restored data. Without one, a pass proves only that the snapshot loaded.',
  ),
  keyspace: restoreFields.keyspace,
  method: restoreFields.method,
  timeout: optional(
    timeLimitSchema,
    'A drill that has no result after this long, over all its attempts, fails. "12h" if unset.',
  ),
  maxRestoreTime: optional(
    timeLimitSchema,
    'A restore that takes longer than this still passes, but is reported as too slow.',
  ),
  keepFailedFor: optional(
    createStringSchema(parseDurationInput),
    "How long to keep a failed drill's cluster, ManagerRestore and Jobs, until the next drill at most. Not at all if unset.",
  ),
  historyLimit: optional(
    z.int().check(z.minimum(1), z.maximum(MAX_HISTORY)),
    `How many results status keeps, up to ${MAX_HISTORY}. ${DEFAULT_HISTORY_LIMIT} if unset.`,
  ),
  suspend: optional(
    z.boolean(),
    'No drill begins on the schedule. One that has begun continues, and a request still begins one.',
  ),
});

const result = z.object({
  startedAt: required(z.string(), 'When the drill began.', DATE_TIME),
  finishedAt: required(z.string(), 'When its result was known.', DATE_TIME),
  outcome: required(z.enum(['Passed', 'Failed']), 'Whether the snapshot was restored and passed the check.'),
  reason: required(z.string(), 'The cause, as one CamelCase word.'),
  message: required(z.string(), 'The cause, and what to do about it.'),
  snapshotTag: optional(z.string(), 'The snapshot, if one was found.'),
  snapshotAgeSeconds: optional(z.int(), 'How old the snapshot was when its restore began.'),
  coverage: optional(coverageSchema, 'What the snapshot has of the tables that the drill requests.'),
  passedOverCount: optional(
    z.int(),
    'How many newer snapshots were incomplete, or did not cover those tables.',
  ),
  bytes: optional(z.int(), 'How much was restored.'),
  restoreSeconds: optional(z.int(), 'From the start of the schema to the end of the tables.'),
  tooSlow: optional(z.boolean(), 'The restore took longer than maxRestoreTime.'),
  check: optional(z.enum(['Passed', 'Failed']), 'How the check ended, if one ran to its end.'),
});

const current = z.object({
  phase: required(
    z.enum(['Preparing', 'Restoring', 'Verifying', 'KeepingFailed', 'CleaningUp']),
    'The phase of the drill.',
  ),
  startedAt: required(z.string(), 'When the drill began.', DATE_TIME),
  attempt: required(z.int(), 'Counts from 1, and rises when the drill has to begin again.'),
  scratch: required(z.object(clusterRefFields), 'The scratch cluster.'),
  resetCronJob: optional(z.string(), 'What empties the scratch cluster. Unset for a copy of the source.'),
  needsReset: optional(
    z.boolean(),
    'The scratch cluster may contain restored data, and has not been emptied yet.',
  ),
  sourceId: optional(z.string(), "The source's ID in Manager, if snapshots under earlier IDs are left out."),
  waitingFor: optional(z.string(), 'What the drill is waiting for.'),
});

const { clusterId, ...sharedStatus } = commonStatusFields;

export const managerDrillStatusSchema = z.object({
  ...sharedStatus,
  current: optional(current, 'The drill that is in progress. Each step is stored before the next is taken.'),
  results: optional(z.array(result), 'The recent results, newest first.'),
  resultsSince: optional(z.string(), 'results has every drill that ended after this time.', DATE_TIME),
  lastStart: optional(z.string(), 'When the last drill began.', DATE_TIME),
  lastSuccess: optional(z.string(), 'When a drill last passed.', DATE_TIME),
  overdue: optional(
    z.boolean(),
    'The first drill that was due after the last pass has exceeded its timeout. Only a pass clears this.',
  ),
  nextDrill: optional(z.string(), 'When the next drill is due.', DATE_TIME),
  lastHandledRunRequest: optional(
    z.string(),
    'The last value of the manager-controller.io/run-requested-at annotation that began a drill.',
  ),
  earlierRunRequests: earlierRunRequestsField,
});

export type ManagerDrillSpec = z.infer<typeof managerDrillSpec>;
export type ManagerDrillStatus = z.infer<typeof managerDrillStatusSchema>;
export type CopyOfSource = z.infer<typeof copyOfSource>;
export type DrillResult = z.infer<typeof result>;
export type CurrentDrill = z.infer<typeof current>;

export interface ManagerDrill extends KubeObject {
  readonly spec: ManagerDrillSpec;
  readonly status?: ManagerDrillStatus;
}

export const MANAGER_DRILLS: Resource<ManagerDrill> = {
  apiVersion: API_VERSION,
  kind: 'ManagerDrill',
  plural: 'managerdrills',
};
