/**
 * A ManagerTask's `spec-hash` label. The keys and constants here are a stored format: changing one rewrites every
 * task in Manager. They are spelled out so that renaming an internal field cannot change the hash.
 */
import type { ManagerDuration, StartDate, TaskSpec } from './index.ts';
import { computeDigest } from '../util/digest.ts';

function serializeDurationV1(duration: ManagerDuration): object {
  return { text: duration.text, ms: duration.ms };
}

function serializeStartDateV1(startDate: StartDate): object {
  return startDate.kind === 'at'
    ? { kind: 'at', time: startDate.time }
    : { kind: 'relative', offset: startDate.offset };
}

/** Hashes only the values that are sent to Manager, so equivalent specs match. An invalid `spec` is undefined. */
export function buildTaskSpecHashV1(name: string, spec: TaskSpec | undefined): string {
  if (!spec) return computeDigest([]);
  const { schedule } = spec;
  const storedSchedule = {
    cron: schedule.cron,
    timezone: schedule.timezone,
    interval: serializeDurationV1(schedule.interval),
    start: schedule.start && serializeStartDateV1(schedule.start),
    numRetries: schedule.numRetries,
    window: schedule.window,
    retryWait: schedule.retryWait && serializeDurationV1(schedule.retryWait),
  };
  // The keys of `properties` are those of Manager's API.
  return computeDigest([name, spec.enabled, storedSchedule, spec.properties]);
}
