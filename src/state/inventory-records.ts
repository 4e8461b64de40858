/**
 * The stored results of the inventory. They are in ConfigMaps of their own, one entry for each cluster ID, because an
 * operator's object has no field for them and one ConfigMap is too small for a large fleet. The same ConfigMaps have the
 * entries of `health-records.ts`.
 */
import { crc32 } from 'node:zlib';
import * as z from 'zod/mini';
import { isNotFound } from '../clientset/api-error.ts';
import { type Clientset, CONFIG_MAPS } from '../clientset/types.ts';
import { type InventoryRecord, SNAPSHOT_PROBLEMS } from '../model/inventory.ts';
import { parseJson } from '../util/json.ts';
import { DAY } from '../util/time.ts';
import { decodeTimes, encodeTimes } from './time-list.ts';

/** The chart's Role names each partition. At 10,000 clusters, each cluster has 3 KiB. */
export const INVENTORY_CONFIG_MAP_NAMES = Array.from(
  { length: 32 },
  (_, index) => `scylla-manager-controller-inventory-${index}`,
);

export const getInventoryConfigMapName = (entryName: string): string =>
  INVENTORY_CONFIG_MAP_NAMES[crc32(entryName) % INVENTORY_CONFIG_MAP_NAMES.length] ?? '';

/** `savedAt` is rounded down to this, so that an unchanged record is rewritten only once in each period. */
const REFRESH_PERIOD = 30 * DAY;
/** An older record is of a cluster that was removed while no daemon ran. */
const MAX_RECORD_AGE = 3 * REFRESH_PERIOD;

const optionalNumber = z.optional(z.number());
/** JSON has null for Infinity. */
const limit = z.pipe(
  z.nullable(z.number()),
  z.transform((value) => value ?? Infinity),
);

const timeList = z.pipe(z.pipe(z.string(), z.transform(decodeTimes)), z.array(z.number()));
const TIME_LIST_KEYS = new Set(['times', 'vanishedTimes']);

const backupSchema = z.object({
  checkedSuccess: optionalNumber,
  failure: z.optional(z.string()),
  buckets: z.optional(z.array(z.string())),
  retention: z.object({ count: limit, days: limit }),
  inventory: z.optional(
    z.object({
      times: timeList,
      vanishedTimes: z.optional(timeList),
      lastCompleteAt: optionalNumber,
      summary: z.object({
        count: z.number(),
        oldest: optionalNumber,
        newest: optionalNumber,
        size: optionalNumber,
        nodes: optionalNumber,
        duration: optionalNumber,
        problems: z.array(
          z.object({ reason: z.enum(SNAPSHOT_PROBLEMS), message: z.string(), noticedAt: z.number() }),
        ),
      }),
    }),
  ),
});

export const graceFields = { period: limit, table: z.optional(z.string()) };
const tableSummarySchema = z.object({
  selections: z.array(
    z.object({
      globs: z.array(z.string()),
      unmatchedGlobs: z.array(z.string()),
      repairDigest: z.optional(z.string()),
    }),
  ),
  groups: z.array(
    z.object({
      ...graceFields,
      kind: z.optional(z.enum(['vnodes', 'tablets'])),
      isView: z.optional(z.boolean()),
      selectedBy: z.array(z.number()),
    }),
  ),
  repairDigest: z.optional(z.string()),
});

/** A stored format: every later release must read it. */
const recordSchema = z.object({
  version: z.literal(1),
  backups: z.record(z.string(), backupSchema),
  schema: z.optional(
    z.object({
      checkedSuccess: z.number(),
      grace: z.optional(z.object({ ...graceFields, summary: z.optional(tableSummarySchema) })),
    }),
  ),
  graceHistory: z.optional(z.array(z.object({ from: z.number(), period: limit }))),
});

const savedAtSchema = z.object({ savedAt: z.number() });

export const serializeRecord = (record: object, now: number): string =>
  JSON.stringify({ version: 1, savedAt: now - (now % REFRESH_PERIOD), ...record }, (key, value: unknown) =>
    TIME_LIST_KEYS.has(key) && value ? encodeTimes(value as number[]) : value,
  );

/** Undefined if `text` is in an unknown format. The buckets are then listed as for a new cluster. */
export const parseInventoryRecord = (text: string | undefined): InventoryRecord | undefined =>
  text === undefined ? undefined : recordSchema.safeParse(parseJson(text)).data;

export const isRecordExpired = (text: string, now: number): boolean =>
  now - (savedAtSchema.safeParse(parseJson(text)).data?.savedAt ?? now) > MAX_RECORD_AGE;

/** Returns the entries by name, and none if the ConfigMap does not exist. */
export async function readInventoryEntries(
  local: Clientset,
  { namespace, name }: { readonly namespace: string; readonly name: string },
  signal: AbortSignal,
): Promise<Map<string, string>> {
  try {
    const { data = {} } = await local.resource(CONFIG_MAPS).get({ namespace, name }, { signal });
    return new Map(Object.entries(data));
  } catch (error) {
    if (isNotFound(error, name) || isNotFound(error, namespace)) return new Map();
    throw error;
  }
}

/** For a command. Each partition is read once, and one that this user cannot read counts as empty. */
export function createEntryReader(
  local: Clientset,
  namespace: string,
): (entryName: string, signal: AbortSignal) => Promise<string | undefined> {
  const partitions = new Map<string, Promise<Map<string, string>>>();
  return async (entryName, signal) => {
    const entries = await partitions.getOrInsertComputed(getInventoryConfigMapName(entryName), (name) =>
      readInventoryEntries(local, { namespace, name }, signal).catch(() => new Map<string, string>()),
    );
    return entries.get(entryName);
  };
}
