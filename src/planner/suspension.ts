/**
 * Suspends a cluster while its spec or its `suspend-until` annotation asks for that, and ends our suspensions, whoever
 * began them. The `suspend` and `resume` commands use the same steps.
 */
import { getCapabilities } from '../model/capabilities.ts';
import type { Action, DesiredCluster, ObservedTask, PlanInput, TaskWrite } from '../model/index.ts';
import { formatTaskTitle } from '../model/names.ts';
import { findNextActivation } from '../schedule/activation.ts';
import { getTaskType } from '../tasktypes/lookup.ts';
import { formatTimestamp, MINUTE } from '../util/time.ts';
import { LABELS, SUSPENSION_LABELS } from './labels.ts';
import { diffLabels, type PlanBuilder } from './plan-builder.ts';
import {
  buildResumeTask,
  isResumeTaskCurrent,
  parseSuspensionRecord,
  type SuspensionRecord,
} from './resume-task.ts';
import {
  findLegacySuspension,
  getAnnotatedEnd,
  getResumeTime,
  isOwnSuspension,
  listStoppingRuns,
  resolveEnd,
  shouldSuspend,
} from './suspension-state.ts';
import { getManagerTime, getTaskTiming, isRunning } from './task-schedule.ts';

/** How long a suspend request may still take effect after it was sent. */
const LATE_SUSPENSION_WINDOW = 10 * MINUTE;

export interface SuspensionSteps {
  /** What the cluster's labels should be. One without a value is removed. */
  readonly labels: Readonly<Record<string, string | undefined>>;
  /** To be sent before those labels are written, since the old ones may be all that marks the suspension as ours. */
  readonly resuming: readonly Action[];
  /** To be sent after them. */
  readonly suspending: readonly Action[];
}

/** `start` ignores a task's window, so a task that has one waits for its next run instead. */
function wasMissed(task: ObservedTask, since: number, input: PlanInput): boolean {
  const { enabled, type, schedule, state, lastSuccess = 0, lastFailure = 0 } = task;
  const { suspension, resumeTask } = input.observed;
  if (!enabled || !getTaskType(type).section || schedule.window.length > 0 || isRunning(task)) return false;
  // If the cluster is already resumed, the task may have been started since, and then stopped manually.
  if (state === 'STOPPED' && !suspension) return false;
  const resumedAt = (suspension ? undefined : resumeTask?.lastSuccess) ?? getManagerTime(input);
  const due = findNextActivation(getTaskTiming(task), since) ?? Infinity;
  return due <= resumedAt && Math.max(lastSuccess, lastFailure) < due;
}

class SuspensionPlanner {
  readonly #builder: PlanBuilder;
  readonly #subject: DesiredCluster;
  readonly #input: PlanInput;
  readonly #record: SuspensionRecord | undefined;
  readonly #end: Pick<SuspensionRecord, 'until' | 'ownerUid'>;

  constructor(builder: PlanBuilder, desiredCluster: DesiredCluster, input: PlanInput) {
    this.#builder = builder;
    this.#subject = desiredCluster;
    this.#input = input;
    this.#record = parseSuspensionRecord(input.observed.resumeTask);
    this.#end = resolveEnd(desiredCluster, input);
  }

  planSteps(): SuspensionSteps {
    const [subject, input, record] = [this.#subject, this.#input, this.#record];
    const { now, observed } = input;
    const { until = 0 } = this.#end;
    if (until > now) this.#builder.requeueAt(until);
    const labels = {
      [LABELS.suspended]: subject.suspend ? 'true' : undefined,
      [LABELS.timedSuspension]: undefined,
    };

    if (!observed.suspension) {
      return shouldSuspend(subject, input)
        ? { labels, resuming: [], suspending: this.#planSuspend() }
        : { labels, resuming: this.#planCleanup(), suspending: [] };
    }
    if (!subject.suspend && !isOwnSuspension(subject, input)) {
      const annotatedEnd = getAnnotatedEnd(subject, input);
      if (annotatedEnd !== undefined) {
        const message = `it was suspended in Manager by another client, so it is not resumed at ${formatTimestamp(annotatedEnd)}: run "sctool resume" when that suspension may end`;
        this.#builder.addNote(subject, 'SuspendedByHand', message);
      }
      // At its next restart, Manager would schedule the task again and lift this suspension.
      return { labels, resuming: this.#planEndRecord(), suspending: [] };
    }

    const legacySuspension = findLegacySuspension(input);
    const since = record?.since ?? legacySuspension?.since ?? NaN;
    const isExpired = !subject.suspend && until <= now;
    const [stoppingRun] = listStoppingRuns(since, input);
    if (isExpired && !stoppingRun) {
      const isTimed = record ? record.until !== undefined : legacySuspension !== undefined;
      return {
        labels,
        resuming: [...this.#planResume(isTimed ? since : NaN), ...this.#planEndRecord()],
        suspending: [],
      };
    }
    if (isExpired && stoppingRun)
      this.#builder.waitForRun(
        subject,
        `it is resumed once ${formatTaskTitle(stoppingRun)} has stopped`,
        now,
      );
    if (record) {
      // An annotation that was removed has ended its suspension, which stays timed until the resume.
      const end =
        isExpired && record.until !== undefined ? { until: Math.min(record.until, now) } : this.#end;
      return { labels, resuming: [], suspending: this.#planWrite({ ...record, ...end, state: 'active' }) };
    }
    // Manager refuses to create a resume task now, so the labels remain the only record.
    if (subject.suspend) return { labels, resuming: [], suspending: [] };
    this.#builder.timedSuspension = input.timedSuspension;
    const presentLabels = Object.keys(labels).map((key) => [key, observed.cluster?.labels[key]] as const);
    return { labels: Object.fromEntries(presentLabels), resuming: [], suspending: [] };
  }

  /** The first plan creates the resume task. The second has its ID, and suspends. */
  #planSuspend(): Action[] {
    const [subject, input, record] = [this.#subject, this.#input, this.#record];
    const until = getAnnotatedEnd(subject, input);
    if (record?.state === 'requested') {
      const why = subject.suspend ? 'the spec suspends it' : `suspend-until is ${formatTimestamp(until)}`;
      return [
        { kind: 'setSuspended', suspended: true, subject, reason: 'Suspended', why },
        this.#buildUpdate({ ...record, ...this.#end, since: getManagerTime(input), state: 'active' }),
      ];
    }
    const { override } = record ?? {};
    const request = { state: 'requested', since: getManagerTime(input), until, override } as const;
    return buildRequestActions(subject, { ...request, ownerUid: subject.owner.uid }, input);
  }

  /** The cluster is not suspended, and its object does not ask for that. */
  #planCleanup(): Action[] {
    const [input, record] = [this.#input, this.#record];
    const { now } = input;
    const { until = 0, ownerUid } = this.#end;
    if (!record) {
      const isLabelled = input.observed.cluster?.labels[LABELS.suspended] === 'true';
      return isLabelled ? this.#planMissedRuns(findLegacySuspension(input)?.since ?? NaN) : [];
    }
    if (record.state !== 'requested') {
      const hasExpired = record.state === 'active' && record.until !== undefined && until <= now;
      return [...(hasExpired ? this.#planMissedRuns(record.since) : []), ...this.#planEndRecord()];
    }
    // The suspend request may still be in flight. Without the record, its suspension would look manual and never end.
    const isPending = (record.until ?? Infinity) > now;
    if (isPending && record.ownerUid === ownerUid && ownerUid === this.#subject.owner.uid)
      return this.#planWrite({ ...record, until: now });
    const expiry = (isPending ? record.since : (record.until ?? 0)) + LATE_SUSPENSION_WINDOW;
    if (now >= expiry) return this.#planEndRecord();
    this.#builder.requeueAt(expiry);
    return [];
  }

  /** `since` is NaN for a suspension without an end time, whose missed runs are not started. */
  #planResume(since: number): Action[] {
    const subject = this.#subject;
    const isTimed = !Number.isNaN(since);
    const skipped = this.#hasOpenRestore
      ? '. A restore is waiting, so runs that were missed are not started'
      : '';
    const resume: Action = {
      kind: 'setSuspended',
      suspended: false,
      startMissed: isTimed && !this.#hasOpenRestore,
      subject,
      reason: 'Resumed',
      why: isTimed
        ? `its suspension has expired or was withdrawn${skipped}`
        : 'the spec no longer suspends it',
      blocking: true,
    };
    const { startsMissedRuns } = getCapabilities(this.#input.observed.version);
    return [resume, ...(startsMissedRuns ? [] : this.#planMissedRuns(since))];
  }

  /** Of two runs that start together Manager fails one, and that must not be a restore. */
  get #hasOpenRestore(): boolean {
    return this.#subject.restores.some(({ record }) => !record.outcome);
  }

  /** These have the cluster's subject ID, so they go in one batch with it, and the record stays until all are sent. */
  #planMissedRuns(since: number): Action[] {
    if (Number.isNaN(since) || this.#hasOpenRestore) return [];
    return this.#input.observed.tasks
      .filter((task) => wasMissed(task, since, this.#input))
      .map((target) => ({
        kind: 'startTask',
        target,
        subject: { ...this.#subject, title: formatTaskTitle(target) },
        reason: 'RunStarted',
        why: 'its run was scheduled while the cluster was suspended',
      }));
  }

  /** Deletes the resume task, or disables it for as long as it overrides an annotation. */
  #planEndRecord(): Action[] {
    const [{ owner, suspendUntil, settingsError }, input, record] = [
      this.#subject,
      this.#input,
      this.#record,
    ];
    if (!record) return [];
    const { uid, until = 0 } = record.override ?? {};
    const isReadable = !settingsError && suspendUntil?.known !== false;
    const isAnnotationChanged = uid === owner.uid && isReadable && suspendUntil?.value !== until;
    return until > input.now && !isAnnotationChanged
      ? this.#planWrite({ ...record, state: 'ended' })
      : [buildResumeTaskAction(this.#subject, input.observed.resumeTask, undefined)];
  }

  #planWrite(record: SuspensionRecord): Action[] {
    const { resumeTask } = this.#input.observed;
    const resumeAt = getResumeTime(this.#subject, record, this.#input);
    const write = buildResumeTask(record, resumeAt, this.#input);
    return resumeTask && isResumeTaskCurrent(resumeTask, write, resumeAt) ? [] : [this.#buildUpdate(record)];
  }

  #buildUpdate(record: SuspensionRecord): Action {
    return buildRecordAction(this.#subject, record, this.#input);
  }
}

function buildResumeTaskAction(
  subject: DesiredCluster,
  target: ObservedTask | undefined,
  task: TaskWrite | undefined,
): Action {
  const startDate = task?.enabled ? task.schedule.startDate : undefined;
  const endClause = startDate
    ? `, and has Manager resume it at ${formatTimestamp(startDate)} at the latest`
    : '';
  return {
    kind: 'writeResumeTask',
    resumeTask: target,
    write: task,
    subject,
    reason: 'ClusterUpdated',
    why: task ? `its resume task records the suspension${endClause}` : 'its resume task is no longer needed',
    changes: [
      ...diffLabels(target?.labels ?? {}, task?.labels ?? {}, Object.values(SUSPENSION_LABELS)),
      ...(startDate
        ? [{ field: 'start_date', from: formatTimestamp(target?.nextRun), to: formatTimestamp(startDate) }]
        : []),
    ],
  };
}

/** Stores `record` in the cluster's resume task, which is created if there is none. */
export function buildRecordAction(
  subject: DesiredCluster,
  record: SuspensionRecord,
  input: PlanInput,
): Action {
  const task = buildResumeTask(record, getResumeTime(subject, record, input), input);
  return buildResumeTaskAction(subject, input.observed.resumeTask, task);
}

/** Stores `record` in a new resume task, since Manager makes up for a skipped start only if a task has never run. */
export function buildRequestActions(
  subject: DesiredCluster,
  record: SuspensionRecord,
  input: PlanInput,
): Action[] {
  const { resumeTask, ...observed } = input.observed;
  return [
    ...(resumeTask ? [buildResumeTaskAction(subject, resumeTask, undefined)] : []),
    buildRecordAction(subject, record, { ...input, observed }),
  ];
}

export function planSuspension(
  builder: PlanBuilder,
  desiredCluster: DesiredCluster,
  input: PlanInput,
): SuspensionSteps {
  builder.timedSuspension = undefined;
  return new SuspensionPlanner(builder, desiredCluster, input).planSteps();
}
