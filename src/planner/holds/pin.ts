/** The labels in which a backup task stores its holds. They are a stored format: only add optional fields. */
import * as z from 'zod/mini';
import { computePinnedRetention } from '../../backup/hold.ts';
import {
  getRetention,
  hasSameRetention,
  pickRetention,
  replaceRetention,
  shortensRetention,
} from '../../backup/retention.ts';
import type { AnomalyConfirmation, Labels, Properties, SnapshotHold, TaskWrite } from '../../model/index.ts';
import { parseJsonObject } from '../../util/json.ts';
import { LABELS } from '../labels.ts';

export interface RetentionPin {
  readonly holds: readonly SnapshotHold[];
  readonly since: number;
  /** The retention properties that return when the last hold ends. */
  readonly released: Properties;
  /** The retention properties that were written with this label. A task with other values was edited since. */
  readonly pinned: Properties;
}

const tag = z.string();
const ownerSchema = z.object({ kind: z.string(), namespace: z.string(), name: z.string(), uid: z.string() });
const sizeSchema = z.object({ tag, size: z.number() });
const hostIdsSchema = z.optional(z.array(z.string()));
export const retentionSchema = z.object({
  retention: z.optional(z.number()),
  retention_days: z.optional(z.number()),
});

const pinSchema: z.ZodMiniType<RetentionPin> = z.object({
  holds: z.array(
    z.discriminatedUnion('reason', [
      z.object({
        reason: z.literal('Restore'),
        tag,
        restore: ownerSchema,
        targetClusterId: z.optional(z.guid()),
      }),
      z.object({
        reason: z.literal('Legal'),
        tag,
        description: z.string(),
        until: z.optional(z.number()),
        taskId: z.optional(z.string()),
      }),
      z.object({
        reason: z.literal('Anomaly'),
        tag,
        size: z.number(),
        taskId: z.string(),
        kind: z.enum(['Shrunk', 'Replaced']),
        hostIds: hostIdsSchema,
        shrunkSnapshot: z.optional(sizeSchema),
        currentHostIds: hostIdsSchema,
        noticedAt: z.number(),
      }),
      z.object({ reason: z.literal('LastComplete'), tag }),
    ]),
  ),
  since: z.number(),
  released: retentionSchema,
  pinned: retentionSchema,
});

const confirmationSchema = z.object({
  confirmedAt: z.number(),
  lastGoodAt: z.number(),
  hostIds: hostIdsSchema,
  sizes: z.optional(z.record(z.string(), sizeSchema)),
});

/** Undefined if the label is absent or invalid. */
export function parseLabel<T>(text: string | undefined, schema: z.ZodMiniType<T>): T | undefined {
  return text === undefined ? undefined : schema.safeParse(parseJsonObject(text)).data;
}

/** A label that does not parse is ignored. The pinned retention then counts as raised manually, so it is kept. */
export const parsePin = (labels: Labels): RetentionPin | undefined =>
  parseLabel(labels[LABELS.snapshotHolds], pinSchema);

export const listStoredHolds = ({ labels }: Pick<TaskWrite, 'labels'>): readonly SnapshotHold[] =>
  parsePin(labels)?.holds ?? [];

/** The latest confirmation on any of a cluster's `tasks`. */
export function findAnomalyConfirmation(
  tasks: readonly Pick<TaskWrite, 'labels'>[],
): AnomalyConfirmation | undefined {
  return tasks
    .flatMap(({ labels }) => parseLabel(labels[LABELS.anomalyConfirmed], confirmationSchema) ?? [])
    .sort((a, b) => b.confirmedAt - a.confirmedAt)[0];
}

/** `task` as it would be without holds. A retention that was set during the hold counts, unless it is shorter. */
export function unpinTask<T extends TaskWrite>(task: T): T {
  const pin = parsePin(task.labels);
  if (!pin) return task;
  const { [LABELS.snapshotHolds]: _pin, ...labels } = task.labels;
  const isRaised =
    !hasSameRetention(task.properties, pin.pinned) && !shortensRetention(pin.released, task.properties);
  const properties = isRaised ? task.properties : replaceRetention(task.properties, pin.released);
  return { ...task, labels, properties };
}

/** Applies `holds` to `write`, which has the retention that is to return. `currentPin` is the one in Manager. */
export function pinTask(
  write: TaskWrite,
  holds: readonly SnapshotHold[],
  currentPin: RetentionPin | undefined,
  now: number,
): TaskWrite {
  if (holds.length === 0) return write;
  const since = currentPin?.since ?? now;
  const required = computePinnedRetention(write.properties, holds, since, now);
  // Under a retention lock, a shorter `retentionDays` in the spec must not shorten the pin.
  const currentDays = currentPin ? getRetention(currentPin.pinned).days : Infinity;
  const pinned =
    currentPin && currentDays < Infinity && currentDays > getRetention(required).days
      ? currentPin.pinned
      : required;
  const pin = pinSchema.parse({ holds, since, released: pickRetention(write.properties), pinned });
  return {
    ...write,
    properties: replaceRetention(write.properties, pinned),
    labels: { ...write.labels, [LABELS.snapshotHolds]: JSON.stringify(pin) },
  };
}
