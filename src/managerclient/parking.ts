/**
 * The stored form of a parked task. Before 3.11, Manager ignores the retention of a disabled backup, so a parked one is
 * enabled there, with a cron that never fires and its own cron in a label. Outside the client it is a disabled task.
 */
import { GROUP } from '../api/names.ts';
import type { ObservedTask, TaskWrite } from '../model/index.ts';

/** 30 February. A cron takes precedence over an interval and a start date. */
const NEVER_CRON = '0 0 30 2 *';
const PARKED_CRON_LABEL = `${GROUP}/parked-cron`;
/** The label's value for a task without a cron. */
const NO_CRON = 'none';

export function encodeParkedTask(write: TaskWrite): TaskWrite {
  if (!write.parked || write.enabled) return write;
  const { labels, schedule } = write;
  return {
    ...write,
    enabled: true,
    labels: { ...labels, [PARKED_CRON_LABEL]: schedule.cron || NO_CRON },
    schedule: { ...schedule, cron: NEVER_CRON },
  };
}

/** A task whose cron was changed in Manager is no longer parked, and its next update drops the label. */
export function decodeParkedTask(task: ObservedTask): ObservedTask {
  if (!(PARKED_CRON_LABEL in task.labels)) return task;
  const { [PARKED_CRON_LABEL]: cron = NO_CRON, ...labels } = task.labels;
  if (task.schedule.cron !== NEVER_CRON) return { ...task, labels };
  const schedule = { ...task.schedule, cron: cron === NO_CRON ? '' : cron };
  return { ...task, enabled: false, parked: task.enabled, labels, schedule };
}
