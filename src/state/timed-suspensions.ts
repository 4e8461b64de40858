/**
 * The entries in which version 0.2.0 copied the label of a timed suspension, since scylla-operator removes our labels
 * whenever it updates a cluster. They are only read, and removed when the suspension ends.
 */
import type { Plan } from '../model/index.ts';
import type { StateSection } from './section.ts';

export type TimedSuspension = Plan['timedSuspension'];

/** By UID, the entry's text. Null for an entry that has been removed. */
export type SuspensionEntries = ReadonlyMap<string, string | null>;

/** A stored format, as is the entry's text: the cluster's ID, a space and the label. */
const KEY_PREFIX = 'suspension.';

export function parseSuspension(text: string | null | undefined): TimedSuspension {
  const [clusterId, label] = text?.split(' ') ?? [];
  return clusterId && label ? { clusterId, label } : undefined;
}

export const SUSPENSION_SECTION: StateSection<SuspensionEntries> = {
  parse: (configMap) =>
    new Map(
      Object.entries(configMap?.data ?? {})
        .filter(([key]) => key.startsWith(KEY_PREFIX))
        .map(([key, text]) => [key.slice(KEY_PREFIX.length), text]),
    ),
  reduce: (entries, { suspensions }) => ({
    value: suspensions?.size ? new Map([...entries, ...suspensions]) : entries,
    applied: { suspensions },
  }),
  serialize: (entries) =>
    Object.fromEntries(entries.entries().map(([uid, text]) => [KEY_PREFIX + uid, text])),
};
