/** Builds a task's desired state in Manager, and diffs it against the observed task. */
import {
  type DesiredCluster,
  type DesiredTask,
  type FieldChange,
  type Labels,
  type ManagerDuration,
  type ObservedTask,
  type PlanInput,
  type Properties,
  type Schedule,
  type TaskSpec,
  type TaskWrite,
  ZERO_DURATION,
} from '../model/index.ts';
import { hasSmallTableFault } from '../tasktypes/repair-deadline.ts';
import { ZERO_TIME } from '../util/time.ts';
import {
  buildOwnerLabels,
  getDefaultTaskPolicy,
  LABELS,
  OPERATOR_OWNER,
  replaceOwnLabels,
} from './labels.ts';
import { isEntry } from './matching.ts';
import { buildAdoptionsLabel } from './ownership.ts';
import { diffFields } from './plan-builder.ts';
import { buildRetentionLabel } from './purge-gate.ts';
import { buildScopeHistoryLabel } from './scope-history.ts';
import { computeTaskHealth, getHealthCriteria, hasMissedFirstRun } from './task-health.ts';
import {
  computeCreateStartDate,
  computeUpdateStartDate,
  getEffectiveStart,
  getManagerTime,
  matchesSchedule,
  matchesStartDate,
} from './task-schedule.ts';

const formatIsoDate = (time: number | undefined): string | undefined =>
  time === undefined || time === ZERO_TIME ? undefined : new Date(time).toISOString();

/** Manager stores whole seconds. An invalid duration (NaN) equals nothing. */
const isSameDuration = (a: ManagerDuration, b: ManagerDuration): boolean =>
  Math.floor(a.ms / 1000) === Math.floor(b.ms / 1000);

function parseExtraKeys(labels: Labels): unknown[] {
  try {
    const keys: unknown = JSON.parse(labels[LABELS.extraProperties] ?? '[]');
    return Array.isArray(keys) ? keys : [];
  } catch {
    return [];
  }
}

function buildSchedule(spec: TaskSpec, task: ObservedTask | undefined, now: number): Schedule {
  const { cron, timezone, interval, numRetries, window, retryWait } = spec.schedule;
  return {
    cron,
    timezone,
    interval,
    numRetries,
    startDate: task
      ? computeUpdateStartDate(spec.schedule, task, now)
      : computeCreateStartDate(spec.schedule, now),
    window: window ?? task?.schedule.window ?? [],
    retryWait: retryWait ?? task?.schedule.retryWait ?? ZERO_DURATION,
  };
}

/**
 * The baseline for lateness. A changed schedule gets the current time, so that earlier activations do not count as
 * missed. An overdue task keeps its value, so that an edit does not clear the alert. A task that Manager has lost keeps
 * its previous baseline, and one created too late for its first run uses `declaredAt`.
 */
function computeScheduledSince(
  desired: DesiredTask,
  spec: TaskSpec,
  task: ObservedTask | undefined,
  input: PlanInput,
): string | undefined {
  const now = getManagerTime(input);
  if (!task) {
    const late = desired.previousId !== undefined || hasMissedFirstRun(desired, input.now);
    return formatIsoDate(desired.previousSuccess ?? (late ? desired.declaredAt : now));
  }
  const isSameSchedule = matchesSchedule(spec.schedule, task, now);
  const drift = task.labels[desired.specHash.label] === desired.specHash.value;
  const keep = isSameSchedule || drift || computeTaskHealth(task, getHealthCriteria(desired), now).overdue;
  return keep ? task.labels[LABELS.scheduledSince] : formatIsoDate(now);
}

/** An entry is written exactly as operator 1.17 would write it, so it gets no default. */
function getDefaultProperties(desired: DesiredTask, input: PlanInput): Properties {
  const needsThreshold = hasSmallTableFault(desired.type, input.observed.version) && !isEntry(desired, input);
  return needsThreshold ? { small_table_threshold: 0 } : {};
}

/** The properties that `task` has run with. Drift lasts at most a poll, so earlier runs did not use drifted values. */
function getPreviousProperties(desired: DesiredTask, task: ObservedTask, next: Properties): Properties {
  if (task.labels[desired.specHash.label] !== desired.specHash.value) return task.properties;
  return { ...next, small_table_threshold: task.properties.small_table_threshold };
}

/** Whatever the source cannot express is carried over from `task`. */
export function buildTaskWrite(
  owningCluster: DesiredCluster,
  desired: DesiredTask,
  spec: TaskSpec,
  task: ObservedTask | undefined,
  input: PlanInput,
): TaskWrite {
  const schedule = buildSchedule(spec, task, getManagerTime(input));
  const ownedKeys = [...spec.expressible, ...parseExtraKeys(task?.labels ?? {})];
  const preservedEntries = Object.entries(task?.properties ?? {}).filter(([key]) => !ownedKeys.includes(key));
  const extra = Object.keys(spec.properties).filter((key) => !spec.expressible.includes(key));
  const properties = {
    ...getDefaultProperties(desired, input),
    ...Object.fromEntries(preservedEntries),
    ...spec.properties,
  };
  const { deletionPolicy } = desired;
  const needsOperatorLabel =
    input.traits[owningCluster.owner.kind]?.operatorMayManage && !isEntry(desired, input);
  return {
    type: desired.type,
    name: desired.name,
    enabled: spec.enabled,
    schedule,
    properties,
    labels: replaceOwnLabels(task?.labels ?? {}, {
      [desired.specHash.label]: desired.specHash.value,
      ...buildOwnerLabels(desired.owner, input.instance),
      [OPERATOR_OWNER]: needsOperatorLabel ? desired.owner.uid : undefined,
      [LABELS.specRetention]: buildRetentionLabel(desired, spec.properties),
      [LABELS.confirmedPurge]: task?.labels[LABELS.confirmedPurge],
      [LABELS.scopeHistory]:
        task &&
        buildScopeHistoryLabel(
          task,
          getPreviousProperties(desired, task, properties),
          properties,
          getManagerTime(input),
        ),
      [LABELS.adoptions]: buildAdoptionsLabel(desired, task),
      [LABELS.scheduledSince]: computeScheduledSince(desired, spec, task, input),
      [LABELS.deletionPolicy]:
        deletionPolicy === getDefaultTaskPolicy(desired.type) ? undefined : deletionPolicy,
      [LABELS.extraProperties]: extra.length > 0 ? JSON.stringify(extra.sort()) : undefined,
    }),
  };
}

/** The write that leaves `task` as it is. */
export function toTaskWrite(task: ObservedTask): TaskWrite {
  const { type, name, enabled, parked, labels, schedule, properties } = task;
  return { type, name, enabled, labels, schedule, properties, ...(parked && { parked }) };
}

function toComparableFields(
  { name, enabled, schedule }: TaskWrite,
  startDate: number | undefined,
): Properties {
  return {
    name: name || undefined,
    enabled,
    'schedule.cron': schedule.cron || undefined,
    'schedule.timezone': schedule.timezone || undefined,
    'schedule.interval': schedule.interval.text || undefined,
    'schedule.start_date': formatIsoDate(startDate),
    'schedule.window': schedule.window.length > 0 ? schedule.window : undefined,
    'schedule.num_retries': schedule.numRetries || undefined,
    'schedule.retry_wait': schedule.retryWait.text || undefined,
  };
}

/** The settings in which `write` differs from `current`, or all of them if the task is to be created. */
export function diffTaskSettings(current: TaskWrite | undefined, write: TaskWrite): FieldChange[] {
  const getFields = (task: TaskWrite): Properties => toComparableFields(task, task.schedule.startDate);
  return [
    ...diffFields(current ? getFields(current) : {}, getFields(write)),
    ...diffFields(current?.properties ?? {}, write.properties, 'properties.'),
  ];
}

/** To Manager, a property that is null or an empty list is one that is absent. */
function omitEmptyProperties(properties: Properties): Properties {
  const isEmpty = (value: unknown): boolean => value === null || (Array.isArray(value) && value.length === 0);
  return Object.fromEntries(Object.entries(properties).filter(([, value]) => !isEmpty(value)));
}

/** The significant differences, excluding labels. Equivalent representations of a value count as equal. */
export function diffTask(task: ObservedTask, write: TaskWrite, spec: TaskSpec, now: number): FieldChange[] {
  const equivalent: Readonly<Record<string, boolean>> = {
    'schedule.interval': isSameDuration(task.schedule.interval, write.schedule.interval),
    'schedule.retry_wait': isSameDuration(task.schedule.retryWait, write.schedule.retryWait),
    'schedule.start_date': matchesStartDate(spec.schedule, task, now),
  };
  return [
    ...diffFields(
      toComparableFields(task, getEffectiveStart(task)),
      toComparableFields(write, write.schedule.startDate),
    ),
    ...diffFields(omitEmptyProperties(task.properties), omitEmptyProperties(write.properties), 'properties.'),
  ].filter(({ field }) => !equivalent[field]);
}
