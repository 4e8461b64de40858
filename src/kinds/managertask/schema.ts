/** The spec and status schemas of a ManagerTask. */
import * as z from 'zod/mini';
import {
  buildCelRules,
  clusterRefFields,
  commonStatusFields,
  createParseCheck,
  createStringOrEmptySchema,
  createStringSchema,
  DATE_TIME,
  durationSchema,
  optional,
  required,
  retryFields,
} from '../../api/fields.ts';
import { API_VERSION, DELETION_POLICIES, isUuidLike, UUID_NAME_MESSAGE } from '../../api/names.ts';
import { DUPLICATE_ZONE_MESSAGE } from '../../api/rules.ts';
import { earlierRunRequestsField } from '../../api/run-requests.ts';
import { parseStartDate } from '../../api/values.ts';
import type { KubeObject, Resource } from '../../clientset/types.ts';
import { type BackupCheck, SNAPSHOT_PROBLEMS } from '../../model/inventory.ts';
import { parseWindow } from '../../schedule/activation.ts';
import { parseHashedCron } from '../../schedule/hashed-cron.ts';
import { checkTimezone } from '../../schedule/zone.ts';
import { sanitizeStatusText } from '../../status/conditions.ts';
import { sectionSchemas } from '../../tasktypes/properties.ts';
import { fail } from '../../util/result.ts';
import { formatDuration, formatTimestamp, parseDuration, parseTimestamp, SECOND } from '../../util/time.ts';

/** A backup's `status.snapshots`: what the inventory found in its buckets. */
const snapshotStatusSchema = z.object({
  count: optional(z.int(), 'How many of its snapshots are in the buckets.'),
  oldest: optional(z.string(), 'When the oldest began.', DATE_TIME),
  newest: optional(z.string(), 'When the newest began.', DATE_TIME),
  sizeBytes: optional(z.int(), 'The size of the newest, with every replica.'),
  nodes: optional(z.int(), 'How many nodes the newest has data of.'),
  duration: optional(z.string(), 'How long the last successful backup took.'),
  problems: optional(
    z.array(
      z.object({
        reason: required(z.enum(SNAPSHOT_PROBLEMS), 'The problem, as one CamelCase word.'),
        message: required(z.string(), 'What was found.'),
        noticedAt: required(z.string(), 'When it was found.', DATE_TIME),
      }),
    ),
    'What is wrong with the snapshots. Unset if nothing is.',
  ),
  listingError: optional(
    z.string(),
    'Why the last listing failed. The other fields are then from an earlier one.',
  ),
});

type SnapshotStatus = z.infer<typeof snapshotStatusSchema>;

export function buildSnapshotStatus({ summary, failure }: BackupCheck = {}): SnapshotStatus | undefined {
  const listingError = failure && sanitizeStatusText(failure);
  if (!summary) return listingError ? { listingError } : undefined;
  const { count, oldest, newest, size, nodes, duration, problems } = summary;
  return {
    count,
    oldest: formatTimestamp(oldest),
    newest: formatTimestamp(newest),
    sizeBytes: size,
    nodes,
    duration: duration === undefined ? undefined : formatDuration(duration - (duration % SECOND)),
    problems:
      problems.length > 0
        ? problems.map((item) => ({ ...item, noticedAt: formatTimestamp(item.noticedAt) }))
        : undefined,
    listingError,
  };
}

export function parseSnapshotStatus(status: SnapshotStatus = {}): BackupCheck {
  const {
    count,
    oldest,
    newest,
    sizeBytes: size,
    nodes,
    duration = '',
    problems = [],
    listingError,
  } = status;
  if (count === undefined) return { failure: listingError };
  const summary = {
    count,
    oldest: parseTimestamp(oldest),
    newest: parseTimestamp(newest),
    size,
    nodes,
    duration: parseDuration(duration),
    problems: problems.map((item) => ({ ...item, noticedAt: parseTimestamp(item.noticedAt) ?? 0 })),
  };
  return { summary, failure: listingError };
}

const schedule = z.object({
  cron: optional(
    createStringOrEmptySchema(parseHashedCron),
    'When to run: five fields, six with seconds first, or a descriptor such as @daily or "@every 36h". ' +
      '"H" picks a value from the names of the cluster and the task.',
  ),
  timezone: optional(
    createStringSchema(checkTimezone),
    'The IANA zone of cron and window, such as "Europe/Warsaw". UTC if unset. Not together with "TZ=" in cron.',
  ),
  startDate: optional(
    createStringSchema(parseStartDate),
    'No run starts before this: an RFC 3339 date, or "now" with an optional offset such as "now+1d".',
  ),
  interval: optional(
    durationSchema,
    'The time between runs, counted from startDate, such as "7d". Ignored beside cron.',
  ),
  window: optional(
    z.array(z.string()).check(createParseCheck(parseWindow)),
    'When runs may work, as pairs of begin and end, such as "22:00", "6:00" or "Sat-8:00", "Mon-4:00". ' +
      'A run pauses while the window is closed.',
  ),
  ...retryFields,
});

export const managerTaskSpec = z.object({
  clusterRef: required(
    z.object(clusterRefFields),
    'The cluster that the task runs on. Cannot be changed.',
    buildCelRules(['self == oldSelf', 'clusterRef cannot be changed; create another ManagerTask']),
  ),
  name: optional(
    createStringSchema((name) => (isUuidLike(name) ? fail(UUID_NAME_MESSAGE) : undefined)),
    "The name in Manager: this object's name if unset, none if empty.",
  ),
  schedule: optional(
    schedule,
    'When the task runs. With no cron, interval or startDate it runs once, at once.',
    buildCelRules([
      "!has(self.cron) || !has(self.timezone) || self.timezone == '' || " +
        "!(self.cron.startsWith('TZ=') || self.cron.startsWith('CRON_TZ='))",
      DUPLICATE_ZONE_MESSAGE,
    ]),
  ),
  ...sectionSchemas,
  suspend: optional(
    z.boolean(),
    'Disables the task in Manager, keeping its ID and history. A run in progress finishes.',
  ),
  maxAge: optional(
    durationSchema,
    'The task is overdue when its last success is older than this, such as "26h". Follows the schedule if unset.',
  ),
  deletionPolicy: optional(
    z.enum(DELETION_POLICIES),
    'What happens to the task in Manager after this object is deleted. ' +
      'If unset, a backup is disabled, which keeps its snapshots, and any other task is deleted.',
  ),
  extraProperties: optional(
    z.record(z.string(), z.unknown()),
    "Properties that have no field here, under Manager's own names. Sent as they are, up to 100 levels deep.",
  ),
});

export const managerTaskStatusSchema = z.object({
  ...commonStatusFields,
  type: optional(z.string(), 'The type of the task.'),
  schedule: optional(z.string(), 'The schedule, in short.'),
  taskId: optional(z.string(), 'The ID of the task in Manager.'),
  extendedRetention: optional(
    z.object({
      retention: required(z.int(), 'The number of snapshots, or 0 for no limit.'),
      retentionDays: required(z.int(), 'Their age in days, or 0 for no limit.'),
    }),
    "Manager's retention, while it keeps more than the spec's. It stays if the task is deleted in Manager.",
  ),
  state: optional(z.string(), "Manager's status of the latest run, such as RUNNING, DONE or ERROR."),
  lastSuccess: optional(
    z.string(),
    'When the last successful run ended. It stays if Manager loses the task.',
    DATE_TIME,
  ),
  lastFailure: optional(
    z.object({
      time: optional(z.string(), 'When the run ended.', DATE_TIME),
      cause: optional(z.string(), "Manager's reason."),
    }),
    'The last failed run. A later success does not clear it.',
  ),
  unmatchedGlobs: optional(
    z.string(),
    "Names the keyspace and dc items that match nothing in the latest snapshot's schema, or among the datacenters.",
  ),
  nextRun: optional(z.string(), 'When Manager will next start the task.', DATE_TIME),
  lastSnapshotTag: optional(z.string(), 'The tag of the last successful backup, for a ManagerRestore.'),
  lastSnapshotClusterId: optional(
    z.string(),
    'The cluster ID that this snapshot is stored under, even if clusterId has changed since.',
  ),
  snapshots: optional(snapshotStatusSchema, "What a listing of the backup's buckets found."),
  sentRunRequest: optional(
    z.object({
      request: required(z.string(), 'The value of the manager-controller.io/run-requested-at annotation.'),
      sentAt: required(z.string(), 'When Manager was last asked for the run.', DATE_TIME),
      attempts: required(z.int(), 'How often Manager has been asked.'),
      taskId: optional(z.string(), 'The task that was to be started. Unset if it was about to be created.'),
      taskState: required(
        z.string(),
        'The run state of the task before the request, which identifies the new run.',
      ),
    }),
    'A requested run that Manager was asked to start, until that run is seen.',
  ),
  lastHandledRunRequest: optional(
    z.string(),
    'The last value of the manager-controller.io/run-requested-at annotation whose run was seen.',
  ),
  earlierRunRequests: earlierRunRequestsField,
});

export type ManagerTaskSchedule = z.infer<typeof schedule>;
export type ManagerTaskSpec = z.infer<typeof managerTaskSpec>;
export type ManagerTaskStatus = z.infer<typeof managerTaskStatusSchema>;

export interface ManagerTask extends KubeObject {
  readonly spec: ManagerTaskSpec;
  readonly status?: ManagerTaskStatus;
}

export const MANAGER_TASKS: Resource<ManagerTask> = {
  apiVersion: API_VERSION,
  kind: 'ManagerTask',
  plural: 'managertasks',
};
