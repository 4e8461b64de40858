/** The `snapshotHolds` field of a cluster's spec, and the list of holds in its status. */
import * as z from 'zod/mini';
import { createStringSchema, optional, required } from '../api/fields.ts';
import { parseTagTime } from '../api/values.ts';
import { HOLD_REASONS, HOLD_STATES, type HoldStatus, type LegalHold } from '../model/index.ts';
import { sanitizeStatusText } from '../status/conditions.ts';
import { fail } from '../util/result.ts';
import { quote } from '../util/text.ts';

/** Every hold is stored in a label of its backup in Manager. */
const MAX_HOLDS = 32;
const MAX_REASON_LENGTH = 200;
const INSTANT_PATTERN = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/;

const holdItemSchema = z.object({
  snapshotTag: required(
    createStringSchema((tag) =>
      parseTagTime(tag) === undefined
        ? fail(`${quote(tag)} is not a snapshot tag; write one such as "sm_20260305020000UTC"`)
        : undefined,
    ),
    'The snapshot to keep, as `manager-controller snapshots` prints it.',
  ),
  reason: required(
    z.string().check(z.minLength(1), z.maxLength(MAX_REASON_LENGTH)),
    'Why it is kept, such as a case number.',
  ),
  until: optional(
    createStringSchema((text) =>
      INSTANT_PATTERN.test(text) && !Number.isNaN(Date.parse(text))
        ? undefined
        : fail(`${quote(text)} is not a date and time; write one such as "2030-01-01T00:00:00Z"`),
    ),
    'When the hold ends. If unset, it lasts until the item is removed.',
  ),
});

export const snapshotHoldsField = optional(
  z.array(holdItemSchema).check(z.maxLength(MAX_HOLDS)),
  'Snapshots that must not be purged. The backup that took one keeps all its snapshots meanwhile.',
);

/** `items` must be valid. Of several for one tag, the one that lasts longest counts. */
export function toLegalHolds(items: readonly z.infer<typeof holdItemSchema>[] = []): LegalHold[] {
  const holdsByTag = new Map<string, LegalHold>();
  for (const { snapshotTag: tag, reason: description, until: untilText } of items) {
    const until = untilText === undefined ? undefined : Date.parse(untilText);
    const other = holdsByTag.get(tag);
    if (!other || (until ?? Infinity) > (other.until ?? Infinity))
      holdsByTag.set(tag, { reason: 'Legal', tag, description, until });
  }
  return [...holdsByTag.values()];
}

export const holdsStatusField = optional(
  z.array(
    z.object({
      reason: required(z.enum(HOLD_REASONS), 'Why the snapshot is held.'),
      snapshotTag: required(z.string(), 'The snapshot.'),
      state: required(z.enum(HOLD_STATES), 'Active once it is protected, and Failed if it cannot be.'),
      extraSnapshots: optional(z.int(), 'How many snapshots are kept beyond the retention of their backups.'),
      message: required(z.string(), 'The same in a sentence, with the cause of a failure.'),
    }),
  ),
  "The holds on the cluster's snapshots. Unset if there are none.",
);

export function buildHoldsStatus(holds: readonly HoldStatus[]): z.infer<typeof holdsStatusField> {
  if (holds.length === 0) return undefined;
  return holds.map(({ reason, tag, state, extraSnapshots, message }) => ({
    reason,
    snapshotTag: tag,
    state,
    extraSnapshots,
    message: sanitizeStatusText(message),
  }));
}
