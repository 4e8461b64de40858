/** Compares a cluster's backups and repairs before and after a change. */
import { type DataPart, listBackupParts, listDataParts } from '../../backup/data-parts.ts';
import { formatRetentionSpan, takesSnapshots } from '../../backup/retention-span.ts';
import type { DesiredCluster } from '../../model/index.ts';
import { findNextActivation } from '../../schedule/activation.ts';
import { computeLongestGap } from '../../schedule/analysis.ts';
import { getRepairCoverage, isRepair, resolveGrace, TABLE_KINDS } from '../../tasktypes/repair-deadline.ts';
import { asString } from '../../util/json.ts';
import { quote } from '../../util/text.ts';
import { DAY, formatDuration, HOUR } from '../../util/time.ts';
import { type GateContents, getDeclaredHost } from './contents.ts';
import type { ProjectedChange, ProjectedCluster, RecurringTask } from './projection.ts';

export interface Reduction {
  readonly reason:
    'Unprotected' | 'HostChanged' | 'CoverageReduced' | 'IntervalIncreased' | 'LockRemoved' | 'RepairTooRare';
  readonly message: string;
}

const MAX_INTERVAL_FACTOR = 2;
/** An administrator can lift any lock but `locked`. */
const LOCK_STRENGTHS = new Map([
  ['unlocked', 1],
  ['event-based-hold', 1],
  ['locked', 2],
]);

/** The longest time without a run of any of `tasks`, including the time until the first. Infinity if none runs. */
function computeInterval(tasks: readonly RecurringTask[], now: number): number {
  const timings = tasks.map(({ timing }) => timing);
  const firstRun = Math.min(...timings.map((timing) => findNextActivation(timing, now) ?? Infinity));
  return Math.max(firstRun - now, computeLongestGap(now, ...timings));
}

/** A daylight saving transition lengthens an interval of whole days by an hour, which does not count. */
const exceedsLimit = (interval: number, limit: number): boolean =>
  interval > limit + (limit >= DAY ? HOUR : 0);

interface IntervalChange {
  readonly part: DataPart;
  /** One of the tasks that select `part` before the change. */
  readonly task: RecurringTask;
  readonly from: number;
  readonly to: number;
}

const listSelections = (...lists: (readonly RecurringTask[])[]): RecurringTask['properties'][] =>
  lists.flat().map(({ properties }) => properties);

/** For each of `parts` that `before` selects, the interval of the tasks that select it. Tiers fill each other's gaps. */
function compareIntervals(
  parts: readonly DataPart[],
  [before, after]: readonly [readonly RecurringTask[], readonly RecurringTask[]],
  now: number,
): IntervalChange[] {
  return parts.flatMap((part) => {
    const selectsPart = ({ properties }: RecurringTask): boolean => part.isSelectedBy(properties);
    const [oldTasks, newTasks] = [before.filter(selectsPart), after.filter(selectsPart)];
    const [task] = oldTasks;
    if (!task) return [];
    return { part, task, from: computeInterval(oldTasks, now), to: computeInterval(newTasks, now) };
  });
}

const describeData = ({ part: { tables, datacenter }, task }: IntervalChange): string =>
  `${tables ? `table ${tables.table}` : 'data'}${datacenter === undefined ? '' : ` in datacenter ${datacenter}`} ` +
  `that ${task.type === 'backup' ? 'backup' : 'repair'} ${quote(task.name)} selects now`;

/** The address of one of the cluster's nodes is known to lead to the same database. */
function findHostChange({ before, after }: ProjectedChange, { nodeAddresses }: GateContents): Reduction[] {
  const [from, to] = [getDeclaredHost(before), getDeclaredHost(after)];
  if (from === undefined || to === undefined || from === to || nodeAddresses?.includes(to)) return [];
  const message = `the host would change from ${quote(from)} to ${quote(to)}; if that is another database, this one is no longer backed up`;
  return [{ reason: 'HostChanged', message }];
}

/** A lock is removed if its task loses it, or if some of that task's data is left with only weaker locks. */
function findRemovedLocks(
  parts: readonly DataPart[],
  before: readonly RecurringTask[],
  after: readonly RecurringTask[],
): Reduction[] {
  const getLockMode = ({ properties }: RecurringTask): string => asString(properties.retention_lock_mode);
  const getLockStrength = (task: RecurringTask): number => LOCK_STRENGTHS.get(getLockMode(task)) ?? 0;
  return before
    .filter((task) => getLockStrength(task) > 0)
    .filter((task) => {
      const isWeaker = (other: RecurringTask): boolean => getLockStrength(other) < getLockStrength(task);
      const losesLock = ({ isSelectedBy }: DataPart): boolean =>
        isSelectedBy(task.properties) &&
        after.filter(({ properties }) => isSelectedBy(properties)).every(isWeaker);
      return after.some((other) => other.name === task.name && isWeaker(other)) || parts.some(losesLock);
    })
    .map((task) => ({
      reason: 'LockRemoved',
      message: `backup ${quote(task.name)} would lose its retention lock mode ${quote(getLockMode(task))}`,
    }));
}

function findBackupReductions(change: ProjectedChange, contents: GateContents, now: number): Reduction[] {
  const listBackups = ({ tasks }: ProjectedCluster): RecurringTask[] =>
    tasks.filter(
      (task) =>
        task.type === 'backup' && takesSnapshots(task) && findNextActivation(task.timing, now) !== undefined,
    );
  const [oldBackups, newBackups] = [listBackups(change.before), listBackups(change.after)];
  if (oldBackups.length === 0) return [];
  if (newBackups.length === 0)
    return [{ reason: 'Unprotected', message: 'no enabled backup that repeats would be left' }];
  const parts = listBackupParts(listSelections(oldBackups, newBackups), contents);
  const increases = compareIntervals(parts, [oldBackups, newBackups], now)
    .filter(({ from, to }) => exceedsLimit(to, MAX_INTERVAL_FACTOR * from))
    .sort((a, b) => b.to - a.to);
  const intervalReductions = increases
    .filter((item) => item === increases.find(({ task }) => task === item.task))
    .map((item): Reduction => {
      if (item.to === Infinity)
        return { reason: 'CoverageReduced', message: `no backup would cover ${describeData(item)}` };
      return {
        reason: 'IntervalIncreased',
        message: `the interval between recovery points of ${describeData(item)} would grow from ${formatRetentionSpan(item.from)} to ${formatRetentionSpan(item.to)}`,
      };
    });
  return [
    ...findHostChange(change, contents),
    ...intervalReductions,
    ...findRemovedLocks(parts, oldBackups, newBackups),
  ];
}

/** Repairs that were already rarer than the grace count only if the change makes that worse. */
function findRepairReductions(
  { before, after }: ProjectedChange,
  contents: GateContents,
  now: number,
): Reduction[] {
  const [oldRepairs, newRepairs] = [before.tasks.filter(isRepair), after.tasks.filter(isRepair)];
  const parts = listDataParts(listSelections(oldRepairs, newRepairs), contents);
  const [worst] = TABLE_KINDS.flatMap((kind) => {
    // `compareIntervals` evaluates the selection, so only the kind of table is tested here.
    const repairsKind = ({ type, properties }: RecurringTask): boolean =>
      getRepairCoverage({ type, properties: { ...properties, keyspace: [], dc: [] } }).includes(kind);
    const partsOfKind = parts.filter(({ tables }) => (tables?.kind ?? kind) === kind);
    return compareIntervals(
      partsOfKind,
      [oldRepairs.filter(repairsKind), newRepairs.filter(repairsKind)],
      now,
    );
  })
    .map((item) => ({
      ...item,
      oldGrace: resolveGrace(before.desired?.gcGrace, item.part.tables).period,
      newGrace: resolveGrace((after.desired ?? before.desired)?.gcGrace, item.part.tables).period,
    }))
    .filter(
      ({ from, to, oldGrace, newGrace }) =>
        to > newGrace && (from <= oldGrace || newGrace < oldGrace || exceedsLimit(to, from)),
    )
    .filter(({ from }) => from < Infinity)
    .sort((a, b) => b.to - a.to || a.newGrace - b.newGrace);
  if (!worst) return [];
  const frequency = worst.to === Infinity ? 'by no task' : `up to ${formatRetentionSpan(worst.to)} apart`;
  const message = `${describeData(worst)} would be repaired ${frequency}, and the grace is ${formatDuration(worst.newGrace)}`;
  return [{ reason: 'RepairTooRare', message }];
}

/** An exemption applies only if the cluster had it before the change, and keeps it. */
export function findReductions(change: ProjectedChange, contents: GateContents, now: number): Reduction[] {
  const { before, after } = change;
  const isExempt = (hasExemption: (cluster: DesiredCluster) => boolean | undefined): boolean =>
    [before.desired, after.desired ?? before.desired].every(
      (cluster) => cluster && (cluster.isOptedOut || hasExemption(cluster)),
    );
  return [
    ...(isExempt(({ isBackupExempt }) => isBackupExempt) ? [] : findBackupReductions(change, contents, now)),
    ...(isExempt(({ owner }) => owner.scratch) ? [] : findRepairReductions(change, contents, now)),
  ];
}
