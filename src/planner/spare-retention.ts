/**
 * Writes the retention of `backup/spare-retention.ts`. A label stores the value that it replaced, which is the one that
 * the purge gate compares.
 */
import { findCoverageGaps } from '../backup/coverage.ts';
import { hasRetentionLock } from '../backup/hold.ts';
import { takesSnapshots } from '../backup/retention-span.ts';
import { computeLongestInterval, computeSpareRetention } from '../backup/spare-retention.ts';
import type { DesiredTask, ObservedTask, TaskWrite } from '../model/index.ts';
import { isRecord, parseJsonObject } from '../util/json.ts';
import { hasSameRetention, pickRetention, replaceRetention } from '../backup/retention.ts';
import { LABELS } from './labels.ts';
import { isBackup, toBackupSettings } from './purge-gate.ts';

/** A more frequent backup of the same data has the newer snapshot, and reveals a loss of data first. */
function hasMoreFrequentBackup(write: TaskWrite, otherTasks: readonly DesiredTask[]): boolean {
  const ownInterval = computeLongestInterval(toBackupSettings(write).timing);
  return otherTasks.filter(isBackup).some(({ spec }) => {
    if (!spec.known || !spec.value.enabled || !takesSnapshots(spec.value)) return false;
    const { cron, interval, window = [] } = spec.value.schedule;
    return (
      findCoverageGaps(write.properties, spec.value.properties).length === 0 &&
      computeLongestInterval({ cron, interval: interval.ms, window }) < ownInterval
    );
  });
}

/** `otherTasks` are the cluster's other declared tasks. Under a retention lock, a raise would lengthen every lock too. */
export function addSpareRetention(write: TaskWrite, otherTasks: readonly DesiredTask[]): TaskWrite {
  const raisedLimits = computeSpareRetention(toBackupSettings(write));
  if (!raisedLimits || hasRetentionLock(write.properties) || hasMoreFrequentBackup(write, otherTasks))
    return write;
  const properties = { ...write.properties, ...raisedLimits };
  const label = JSON.stringify({
    replaced: pickRetention(write.properties),
    written: pickRetention(properties),
  });
  return { ...write, properties, labels: { ...write.labels, [LABELS.spareRetention]: label } };
}

/** `task` with the retention that was replaced, unless another has been set in Manager since. */
export function removeSpareRetention(task: ObservedTask): ObservedTask {
  const label = task.labels[LABELS.spareRetention];
  if (label === undefined) return task;
  const { replaced, written } = parseJsonObject(label) ?? {};
  return isRecord(replaced) && isRecord(written) && hasSameRetention(task.properties, written)
    ? { ...task, properties: replaceRetention(task.properties, replaced) }
    : task;
}
