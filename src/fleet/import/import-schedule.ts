/** Converts a Manager schedule to a ManagerTask schedule with the same run times. */
import type { ManagerTaskSchedule } from '../../kinds/managertask/schema.ts';
import type { ObservedTask } from '../../model/index.ts';
import { getEffectiveStart } from '../../planner/task-schedule.ts';
import { isEveryCron } from '../../schedule/analysis.ts';
import { hasZonePrefix, parseCron, splitZone } from '../../schedule/cron.ts';
import { formatDuration, SECOND } from '../../util/time.ts';

export interface ImportedSchedule {
  readonly schedule: ManagerTaskSchedule;
  /** The changes, other than labels, that applying it makes in Manager. */
  readonly warnings: readonly string[];
}

const formatDate = (time: number): string => new Date(time).toISOString().replace('.000Z', 'Z');

function convertStoredSchedule(task: ObservedTask, now: number): ManagerTaskSchedule {
  const { cron, timezone, interval, window, numRetries, retryWait } = task.schedule;
  const start = getEffectiveStart(task);
  // A cron ignores a past start date. For an interval the date sets the phase, and for a one-shot task it prevents
  // another run.
  const needsStartDate = start !== undefined && (!cron || start > now);
  return {
    cron: cron || undefined,
    timezone: timezone || undefined,
    startDate: needsStartDate ? formatDate(start) : undefined,
    interval: interval.text || undefined,
    window: window.length > 0 ? [...window] : undefined,
    // Always set, since a ManagerTask's default differs from Manager's.
    numRetries,
    retryWait: retryWait.text || undefined,
  };
}

/**
 * sctool sends its own time zone even if the cron has a zone prefix, and a ManagerTask accepts only one of the two. The
 * prefix applies to the cron and `timezone` to the window, so both are needed only for a window in a zone other than
 * UTC.
 */
function normalizeTimeZone({ schedule, warnings }: ImportedSchedule): ImportedSchedule {
  const { cron = '', timezone, window } = schedule;
  if (!timezone || !hasZonePrefix(cron)) return { schedule, warnings };
  const { zone, expression } = splitZone(cron, '');
  const updatedWarnings = [
    ...warnings,
    'has two time zones in Manager; applying keeps one, with the same run times',
  ];
  if (!window || ['UTC', 'Etc/UTC'].includes(timezone))
    return { schedule: { ...schedule, timezone: undefined }, warnings: updatedWarnings };
  return zone === timezone
    ? { schedule: { ...schedule, cron: expression }, warnings: updatedWarnings }
    : { schedule, warnings };
}

/**
 * Any write resets the timer of `@every`, which could double the time until the next run. An interval stays anchored to
 * its start date.
 */
function convertEveryToInterval(task: ObservedTask, schedule: ManagerTaskSchedule): ImportedSchedule {
  const cron = parseCron(task.schedule.cron, '');
  if (!cron.ok || !isEveryCron(task.schedule) || !task.enabled) return { schedule, warnings: [] };
  if (task.nextRun === undefined || task.retryPending)
    return {
      schedule,
      warnings: ['has no next run to keep, so applying restarts the countdown of its @every'],
    };
  const interval = formatDuration(cron.value.next(0) ?? 0);
  const startDate = formatDate(Math.floor(task.nextRun / SECOND) * SECOND);
  return {
    schedule: { ...schedule, cron: undefined, interval, startDate },
    warnings: [
      `gets an interval of ${interval} from its next run, since applying would restart the countdown of its @every`,
    ],
  };
}

export const importSchedule = (task: ObservedTask, now: number): ImportedSchedule =>
  normalizeTimeZone(convertEveryToInterval(task, convertStoredSchedule(task, now)));
