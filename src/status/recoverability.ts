/** Whether a cluster has recurring backups, and the deadline for its next complete repair. */
import type { ObservedTask } from '../model/index.ts';
import type { SchemaCheck } from '../model/inventory.ts';
import type { CompletedRepair, RepairFacts, RepairInterval } from '../model/status-input.ts';
import { isSnapshotTask } from '../planner/task-health.ts';
import { getTaskTiming, isOneShot } from '../planner/task-schedule.ts';
import { findNextActivation } from '../schedule/activation.ts';
import {
  formatGrace,
  type GracePeriod,
  listRepairRequirements,
  type RepairRequirement,
  resolveGrace,
} from '../tasktypes/repair-deadline.ts';
import { DAY, formatTimestamp } from '../util/time.ts';

export type ProtectionState = 'protected' | 'unprotected' | 'excused' | 'unknown';

/** Manager accepts a cron that never fires, such as one for 30 February. */
const hasFutureRun = (task: ObservedTask, now: number): boolean =>
  !isOneShot(task.schedule) && (task.nextRun ?? findNextActivation(getTaskTiming(task), now)) !== undefined;

export const isProtecting = (task: ObservedTask, now: number): boolean =>
  task.enabled && isSnapshotTask(task) && hasFutureRun(task, now);

/** Evaluates the observed tasks, including unmanaged ones. A backup that is only declared does not count. */
export const evaluateProtection = (tasks: readonly ObservedTask[], now: number): ProtectionState =>
  tasks.some((task) => isProtecting(task, now)) ? 'protected' : 'unprotected';

/** Worst first. */
export const DEADLINE_STATES = ['Missed', 'AtRisk', 'Unknown', 'OnTime', 'NoDeadline'] as const;
export type DeadlineState = (typeof DEADLINE_STATES)[number];

export interface RepairDeadlineStatus {
  readonly state: DeadlineState;
  /** Undefined if there is no deadline, or it is unknown. */
  readonly deadline: number | undefined;
  readonly grace: GracePeriod;
  readonly last: RepairInterval | undefined;
  /** What could not be read. It does not override the states `AtRisk` and `Missed`. */
  readonly uncertainty: string | undefined;
  /** How the deadline was derived. */
  readonly message: string;
}

/** The lead time for a user to start a repair: one day, or a tenth of `period` if that is less. */
const computeWarningLeadTime = ({ period }: GracePeriod): number => Math.min(DAY, period / 10);

type RequirementStatus = Omit<RepairDeadlineStatus, 'deadline' | 'uncertainty'> & {
  readonly deadline: number;
};

const compareBySeverity = (a: RequirementStatus, b: RequirementStatus): number =>
  DEADLINE_STATES.indexOf(a.state) - DEADLINE_STATES.indexOf(b.state) || a.deadline - b.deadline;

/** Returns why no scheduled repair can end by `deadline`, or undefined if one can. */
function explainLateSchedule(
  scheduled: NonNullable<RepairFacts['scheduled']>,
  last: RepairInterval,
  deadline: number,
): string | undefined {
  if (scheduled.some(({ isUnderWay }) => isUnderWay)) return undefined;
  const nextStart = Math.min(...scheduled.map((task) => task.nextStart ?? Infinity));
  if (nextStart + (last.ended - last.began) <= deadline) return undefined;
  return nextStart === Infinity
    ? 'no complete repair is scheduled'
    : `the next one starts at ${formatTimestamp(nextStart)}, too late to end by the deadline`;
}

function evaluateFromRepair(
  last: CompletedRepair | undefined,
  { grace, filterRepairs }: RepairRequirement,
  {
    repairs,
    now,
    createdAt,
  }: { readonly repairs: RepairFacts; readonly now: number; readonly createdAt: number },
): RequirementStatus {
  const deadline = (last?.began ?? createdAt) + grace.period;
  const scheduled = repairs.scheduled && filterRepairs(repairs.scheduled);
  const lateSchedule = last && scheduled && explainLateSchedule(scheduled, last, deadline);
  // A repair in progress need not be started, so it is at risk only once the warning lead time is reached.
  const expectedDuration =
    last && !scheduled?.some(({ isUnderWay }) => isUnderWay) ? last.ended - last.began : 0;
  let state: DeadlineState = last && last.scope.uncertainty === undefined ? 'OnTime' : 'Unknown';
  if (lateSchedule || deadline - now < expectedDuration + computeWarningLeadTime(grace)) state = 'AtRisk';
  if (deadline < now) state = 'Missed';
  const start = last
    ? `the last complete repair began at ${formatTimestamp(last.began)}`
    : "no complete repair is known, so it counts from the object's creation";
  const message = [start, last?.scope.uncertainty, lateSchedule, formatGrace(grace)]
    .filter(Boolean)
    .join('; ');
  return { state, deadline, grace, last: last && { began: last.began, ended: last.ended }, message };
}

/** A repair whose scope is uncertain is used only if the last certain one does not give `OnTime`. */
function evaluateRequirement(
  requirement: RepairRequirement,
  context: Parameters<typeof evaluateFromRepair>[2],
): RequirementStatus {
  const newestFirst = requirement.filterRepairs(context.repairs.completed).sort((a, b) => b.began - a.began);
  const lastCertain = newestFirst.find(({ scope }) => scope.uncertainty === undefined);
  const status = evaluateFromRepair(lastCertain, requirement, context);
  return status.state === 'OnTime' ? status : evaluateFromRepair(newestFirst[0], requirement, context);
}

/** Returns the status of the tables that are most at risk. `createdAt` is that of the cluster's object. It is the baseline until there has been a complete repair. */
export function evaluateRepairDeadline(
  {
    repairs,
    schema,
    now,
  }: { readonly repairs: RepairFacts; readonly schema: SchemaCheck; readonly now: number },
  { gcGrace, createdAt }: { readonly gcGrace: number | undefined; readonly createdAt: number },
): RepairDeadlineStatus {
  const [worst] = listRepairRequirements(gcGrace, schema.grace)
    .map((requirement) => evaluateRequirement(requirement, { repairs, now, createdAt }))
    .sort(compareBySeverity);
  const { grace = resolveGrace(gcGrace, schema.grace), last } = worst ?? {};
  const base = { grace, last, deadline: undefined };
  const buildUnknownStatus = (uncertainty: string): RepairDeadlineStatus => ({
    ...base,
    state: 'Unknown',
    uncertainty,
    message: uncertainty,
  });
  const isDefaultGrace = grace.source === 'Default';
  if (!worst) return { ...base, state: 'NoDeadline', uncertainty: undefined, message: formatGrace(grace) };
  if (isDefaultGrace && schema.pending)
    return buildUnknownStatus("the latest snapshot's schema has yet to be read");
  if (!last && repairs.failure !== undefined) return buildUnknownStatus(repairs.failure);

  const isSchemaUnreadable = isDefaultGrace && schema.failure !== undefined;
  const uncertainty =
    repairs.failure ??
    (isSchemaUnreadable ? `the latest snapshot's schema cannot be read: ${schema.failure}` : undefined);
  return {
    ...worst,
    state: worst.state === 'OnTime' && uncertainty !== undefined ? 'Unknown' : worst.state,
    uncertainty,
    message: [worst.message, uncertainty].filter(Boolean).join('; '),
  };
}
