/**
 * The rules that need the current time, or that compare the tasks of one cluster, which several objects may declare.
 * They produce only warnings. The daemon and `plan` pass all of a cluster's valid objects, `validate` those in its
 * files, and the webhook the one under review. So a rule must be correct for any subset of the objects.
 */
import { type ApiKind, type DeclaredSchedule, toTiming } from '../api/api-kind.ts';
import type { FieldPath, FieldProblem } from '../api/names.ts';
import { parseDurationInput } from '../api/values.ts';
import type { ClusterSettings } from '../model/cluster-settings.ts';
import type { ScheduleTiming } from '../schedule/activation.ts';
import {
  computeLongestGap,
  findSkippedRun,
  hasSimultaneousStart,
  mayStartTogether,
} from '../schedule/analysis.ts';
import { quote } from '../util/text.ts';
import { formatDuration } from '../util/time.ts';
import { areMutuallyExclusive } from './lookup.ts';
import { getRepairCoverage, isRepair, TABLE_KINDS } from './repair-deadline.ts';
import { DEFAULT_GRACE } from './table-summary.ts';

/** A valid object that stands for the cluster, or refers to it. */
export interface ClusterMember {
  readonly kind: ApiKind;
  readonly object: Parameters<ApiKind['getSchedules']>[0];
  /** Set for the cluster's own object, or else for its config. */
  readonly settings?: Pick<Partial<ClusterSettings>, 'gcGrace' | 'register'>;
}

interface ScheduledTask<M> extends DeclaredSchedule {
  readonly member: M;
  readonly timing: ScheduleTiming;
  readonly createdAt: number;
}

export interface MemberWarning<M> extends FieldProblem {
  readonly member: M;
}

interface ScheduleRuleInput<M> {
  readonly members: readonly M[];
  /** Without those that are suspended. */
  readonly tasks: readonly ScheduledTask<M>[];
  readonly now: number;
  /** Only the objects are available, so ScyllaDB's defaults apply to values that they do not set. */
  readonly offline: boolean;
}

type ScheduleRule = <M extends ClusterMember>(cluster: ScheduleRuleInput<M>) => MemberWarning<M>[];

const buildWarning = <M>(
  { member, path }: ScheduledTask<M>,
  field: FieldPath,
  message: string,
): MemberWarning<M> => ({
  member,
  path: [...path, ...field],
  message,
});

const checkNeverRuns: ScheduleRule = ({ tasks }) =>
  tasks
    .filter(
      ({ timing, createdAt }) =>
        !timing.cron && !timing.interval && (timing.startDate ?? createdAt) < createdAt,
    )
    .map((task) =>
      buildWarning(
        task,
        ['startDate'],
        'is in the past and nothing repeats the task, so a new one would never run',
      ),
    );

const checkSkippedRuns: ScheduleRule = ({ tasks, now }) =>
  tasks.flatMap((task) => {
    const skipped = findSkippedRun(now, task.timing);
    if (!skipped) return [];
    const [date, time] = new Date(skipped.wall).toISOString().slice(0, 16).split('T');
    const cause = `clocks in ${skipped.zone} jump over ${time}`;
    return buildWarning(
      task,
      ['cron'],
      `the run of ${date} is skipped, as ${cause}; choose another hour, or UTC`,
    );
  });

const checkMaxAge: ScheduleRule = ({ tasks, now }) =>
  tasks.flatMap(({ member, maxAge, timing }) => {
    if (!maxAge) return [];
    const [limit, gap] = [parseDurationInput(maxAge.text), computeLongestGap(now, timing)];
    if (!limit.ok || limit.value === 0 || gap <= limit.value) return [];
    const message = `is shorter than the ${formatDuration(gap)} between two runs, so the task will go overdue; raise it`;
    return { member, path: maxAge.path, message };
  });

/** Limits the pairwise comparison, whose cost is quadratic in the number of tasks. */
const MAX_COMPARED = 32;
/** A pair with a window, an interval or two zones needs a search, which costs far more than the rest of validation. */
const MAX_SEARCHED = 3;

const checkSimultaneousStarts: ScheduleRule = ({ tasks, now }) =>
  tasks.slice(0, MAX_COMPARED).flatMap((task, index) => {
    const conflictingTask = tasks
      .slice(0, index)
      .filter((other) => areMutuallyExclusive(task, other) && mayStartTogether(task.timing, other.timing))
      .slice(0, MAX_SEARCHED)
      .find((other) => hasSimultaneousStart(now, task.timing, other.timing));
    if (!conflictingTask) return [];
    const message = `starts some runs together with ${conflictingTask.type} ${quote(conflictingTask.name)}, and Manager fails one of the two; move one`;
    return buildWarning(task, [task.timing.cron ? 'cron' : 'startDate'], message);
  });

const checkRepairInterval: ScheduleRule = ({ members, tasks, now, offline }) => {
  const [declaredGrace] = members.flatMap(({ settings }) => settings?.gcGrace ?? []);
  if (declaredGrace === undefined && !offline) return [];
  const grace = declaredGrace ?? DEFAULT_GRACE;
  const repairs = tasks
    .filter((task) => isRepair(task) && (task.timing.cron || task.timing.interval))
    .slice(0, MAX_COMPARED);
  // Complete repairs fill each other's gaps. Where there is none, each partial one has only itself.
  const complete = TABLE_KINDS.map((kind) =>
    repairs.filter((task) => getRepairCoverage(task).includes(kind)),
  );
  const groups = complete.flat().length > 0 ? complete : repairs.map((task) => [task]);
  const gaps = new Map(
    groups.map((group) => [group[0], computeLongestGap(now, ...group.map(({ timing }) => timing))]),
  );
  const limit =
    declaredGrace === undefined
      ? `the ${formatDuration(grace)} of gc_grace_seconds by default; repair more often, or declare the cluster's grace: gcGrace in a ManagerClusterConfig, or a ManagerCluster's gc-grace annotation`
      : `the cluster's gc-grace of ${formatDuration(grace)}; repair more often`;
  return [...gaps].flatMap(([task, gap]) =>
    task && gap > grace
      ? buildWarning(
          task,
          [task.timing.cron ? 'cron' : 'interval'],
          `leaves ${formatDuration(gap)} between repairs, so deleted rows can come back after ${limit}`,
        )
      : [],
  );
};

const RULES: readonly ScheduleRule[] = [
  checkNeverRuns,
  checkSkippedRuns,
  checkMaxAge,
  checkSimultaneousStarts,
  checkRepairInterval,
];

function getScheduledTasks<M extends ClusterMember>(member: M, now: number): ScheduledTask<M>[] {
  const { kind, object, settings } = member;
  if (settings?.register === false) return [];
  const createdAt = Date.parse(object.metadata.creationTimestamp ?? '') || now;
  return kind
    .getSchedules(object)
    .filter(({ suspended }) => !suspended)
    .map((task) => ({ ...task, member, createdAt, timing: toTiming(task.schedule, createdAt) }));
}

export function getScheduleWarnings<M extends ClusterMember>(
  members: readonly M[],
  now: number,
  { offline = false } = {},
): MemberWarning<M>[] {
  const tasks = members.flatMap((member) => getScheduledTasks(member, now));
  return RULES.flatMap((rule) => rule({ members, tasks, now, offline }));
}
