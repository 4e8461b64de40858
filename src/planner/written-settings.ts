/**
 * The retention and schedule that the purge gate last allowed for a backup. An edit in Manager overwrites them, and the
 * spec may differ from them, so every write stores them in a label. It is a stored format: only add optional fields.
 */
import * as z from 'zod/mini';
import {
  getRetention,
  pickRetention,
  replaceRetention,
  shortensRetention,
  toLimitValue,
} from '../backup/retention.ts';
import type { DesiredTask, ObservedTask, Properties, TaskSpec, TaskWrite } from '../model/index.ts';
import { parseLabel, retentionSchema } from './holds/pin.ts';
import { LABELS, OPERATOR_HASH } from './labels.ts';
import { isBackup } from './purge-gate.ts';

const settingsSchema = z.object({
  retention: retentionSchema,
  schedule: z.object({
    cron: z.string(),
    timezone: z.string(),
    interval: z.object({ text: z.string(), ms: z.number() }),
    /** Absent if the source cannot express it, since a manual one is then preserved. */
    window: z.optional(z.array(z.string())),
  }),
  /** The spec hash of the same write. A release that does not know the label preserves it, so it can be stale. */
  hash: z.string(),
});

type WrittenSettings = z.infer<typeof settingsSchema>;

/** Call with the write that has passed the purge gate, before its retention is adjusted or pinned. */
export function recordWrittenSettings(write: TaskWrite, desired: DesiredTask, spec: TaskSpec): TaskWrite {
  if (!isBackup(write)) return write;
  const { cron, timezone, interval, window } = write.schedule;
  const label = JSON.stringify({
    retention: pickRetention(write.properties),
    schedule: { cron, timezone, interval, window: spec.schedule.window && window },
    hash: write.labels[desired.specHash.label],
  });
  return { ...write, labels: { ...write.labels, [LABELS.writtenSettings]: label } };
}

/** Undefined if the label is absent, invalid or stale. */
export function parseWrittenSettings({ labels }: ObservedTask): WrittenSettings | undefined {
  const settings = parseLabel(labels[LABELS.writtenSettings], settingsSchema);
  const hashes = [labels[LABELS.specHash], labels[OPERATOR_HASH]];
  return settings && hashes.includes(settings.hash) ? settings : undefined;
}

/** `properties`, with each retention limit at least that of `minimum`. */
export function raiseRetention(properties: Properties, minimum: Properties): Properties {
  if (!shortensRetention(minimum, properties)) return properties;
  if (!shortensRetention(properties, minimum)) return replaceRetention(properties, minimum);
  const [a, b] = [getRetention(properties), getRetention(minimum)];
  const [retention, days] = [Math.max(a.count, b.count), Math.max(a.days, b.days)].map(toLimitValue);
  return replaceRetention(properties, { retention, retention_days: days });
}

/** `task` without the manual edits of its schedule, or those that lowered a limit. It is the purge gate's baseline. */
export function restoreWrittenSettings(task: ObservedTask): ObservedTask {
  const settings = parseWrittenSettings(task);
  if (!settings) return task;
  const { window = task.schedule.window } = settings.schedule;
  return {
    ...task,
    schedule: { ...task.schedule, ...settings.schedule, window },
    properties: raiseRetention(task.properties, settings.retention),
  };
}

/** Whether `restoreWrittenSettings` undoes an edit of the cron or of the retention. */
export function hasOverwrittenSettings(task: ObservedTask): boolean {
  const { schedule, properties } = restoreWrittenSettings(task);
  return schedule.cron !== task.schedule.cron || shortensRetention(properties, task.properties);
}
