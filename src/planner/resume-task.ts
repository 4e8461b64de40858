/**
 * The resume task: a Manager task of type `suspend` that resumes its cluster. It ends a suspension while no daemon
 * runs, and its labels record whose suspension it is.
 *
 * Manager's own timer, a `suspend` task's `duration`, is not used. Its resume task has the same ID in every cluster,
 * and runs are resolved by ID alone, so of two suspended clusters it resumes the wrong one (3.3.1 to 3.14.1).
 *
 * Manager refuses to create a task on a suspended cluster, and a suspension unschedules every task. An update schedules
 * a `suspend` task again. So the order is: create the task, suspend the cluster, update the task.
 */
import {
  type Labels,
  type ObservedTask,
  type PlanInput,
  type Schedule,
  type TaskWrite,
  ZERO_DURATION,
} from '../model/index.ts';
import { RESUME_TASK_NAME, suspend } from '../tasktypes/suspend.ts';
import { DAY, formatTimestamp, MINUTE, parseTimestamp, SECOND } from '../util/time.ts';
import { SUSPENSION_LABELS } from './labels.ts';
import { diffLabels } from './plan-builder.ts';
import { getManagerTime, isRunning, MAX_CLOCK_SKEW } from './task-schedule.ts';

export interface SuspensionRecord {
  /** `requested` until the suspension has been observed. An `ended` record is kept only for `override`. */
  readonly state: 'requested' | 'active' | 'ended';
  /** When the suspension began, by Manager's clock. */
  readonly since: number;
  /** Undefined if only `spec.suspend` requests the suspension. */
  readonly until?: number;
  /** The object that requested it. Undefined for a command. */
  readonly ownerUid?: string;
  /** The `suspend-until` annotation that a command has replaced, and that is therefore ignored. */
  readonly override?: { readonly uid: string; readonly until: number };
}

/** Manager resumes later than the daemon, because it does not start missed runs. */
const RESUME_DELAY = { min: 10 * SECOND, preferred: 30 * SECOND, max: 2 * MINUTE };
/** A window repeats weekly, so it cannot exclude the whole of a longer suspension. */
const MAX_WINDOW_DELAY = 6 * DAY;
const WEEKDAYS = ['Sun', 'Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat'];

export function parseSuspensionRecord(task: ObservedTask | undefined): SuspensionRecord | undefined {
  if (!task) return undefined;
  const { labels } = task;
  const state = labels[SUSPENSION_LABELS.state];
  const [uid, overriddenTime] = labels[SUSPENSION_LABELS.override]?.split('/') ?? [];
  const overriddenUntil = parseTimestamp(overriddenTime);
  return {
    state: state === 'requested' || state === 'active' ? state : 'ended',
    since: parseTimestamp(labels[SUSPENSION_LABELS.since]) || 0,
    until: parseTimestamp(labels[SUSPENSION_LABELS.until]) || undefined,
    ownerUid: labels[SUSPENSION_LABELS.owner],
    override: uid && overriddenUntil ? { uid, until: overriddenUntil } : undefined,
  };
}

function buildRecordLabels({ state, since, until, ownerUid, override }: SuspensionRecord): Labels {
  // Times that are compared with an annotation keep their milliseconds.
  const formatExactTime = (time: number): string => Temporal.Instant.fromEpochMilliseconds(time).toString();
  return {
    [SUSPENSION_LABELS.state]: state,
    [SUSPENSION_LABELS.since]: formatTimestamp(since),
    ...(until !== undefined && { [SUSPENSION_LABELS.until]: formatExactTime(until) }),
    ...(ownerUid !== undefined && { [SUSPENSION_LABELS.owner]: ownerUid }),
    ...(override && { [SUSPENSION_LABELS.override]: `${override.uid}/${formatExactTime(override.until)}` }),
  };
}

function formatWindowTime(time: number): string {
  const date = new Date(time);
  return `${WEEKDAYS[date.getUTCDay()]}-${date.toISOString().slice(11, 16)}`;
}

/**
 * Manager skips a start date that passes while it is down. But when it starts, it runs a one-shot task that has a window
 * and has never run, as soon as that window is open. So the window excludes only the time until `startDate`.
 */
function buildSchedule(startDate: number, managerTime: number): Schedule {
  const hasWindow = startDate - managerTime < MAX_WINDOW_DELAY;
  return {
    cron: '',
    timezone: 'UTC',
    interval: ZERO_DURATION,
    startDate,
    window: hasWindow ? [startDate, managerTime - MAX_CLOCK_SKEW].map(formatWindowTime) : [],
    numRetries: 5,
    retryWait: { text: '5s', ms: 5 * SECOND },
  };
}

/** `resumeAt` is by Manager's clock. If it is undefined, the task is disabled. */
export function buildResumeTask(
  record: SuspensionRecord,
  resumeAt: number | undefined,
  input: PlanInput,
): TaskWrite {
  const managerTime = getManagerTime(input);
  const earliestStart = Math.max(resumeAt ?? 0, managerTime) + RESUME_DELAY.preferred;
  return {
    type: suspend.name,
    name: RESUME_TASK_NAME,
    enabled: resumeAt !== undefined,
    labels: buildRecordLabels(record),
    schedule: buildSchedule(Math.ceil(earliestStart / MINUTE) * MINUTE, managerTime),
    // Manager rejects `start_tasks` without a `duration`, which a resume does not use.
    properties: { resume: true, start_tasks: true, duration: '1s' },
  };
}

/** Whether `task` has the labels of `write` and, if enabled, is scheduled shortly after `resumeAt`. */
export function isResumeTaskCurrent(
  task: ObservedTask,
  write: TaskWrite,
  resumeAt: number | undefined,
): boolean {
  const labelChanges = diffLabels(task.labels, write.labels, Object.values(SUSPENSION_LABELS));
  if (labelChanges.length > 0 || task.enabled !== write.enabled) return false;
  if (resumeAt === undefined) return true;
  const delay = (task.nextRun ?? NaN) - resumeAt;
  const hasSameWindowLength = task.schedule.window.length === write.schedule.window.length;
  return delay >= RESUME_DELAY.min && delay <= RESUME_DELAY.max && hasSameWindowLength;
}

/**
 * Whether the cluster's present suspension is the one that `task` records. If a user has resumed and suspended the
 * cluster since, the task has run or is no longer scheduled.
 */
export function isRecordedSuspension(task: ObservedTask, input: PlanInput): boolean {
  const state = parseSuspensionRecord(task)?.state;
  if (state !== 'active') return state === 'requested';
  if (!task.enabled || task.nextRun !== undefined || isRunning(task)) return true;
  if (task.state !== 'NEW') return task.state !== 'DONE';
  const { window, startDate = 0 } = task.schedule;
  const wasSkippedByDowntime = window.length === 0 && startDate <= getManagerTime(input);
  return wasSkippedByDowntime;
}
