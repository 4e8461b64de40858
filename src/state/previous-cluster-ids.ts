/**
 * Clusters' previous IDs. Snapshots remain under the ID that took them, and Manager forgets an ID once its cluster is
 * deregistered or its database is lost. All shards and instances share this state ConfigMap entry, since an ID locates
 * snapshots regardless of who recorded it.
 */
import * as z from 'zod/mini';
import { formatKey } from '../model/names.ts';
import { getClusterNamespace, getNameNamespace } from '../planner/labels.ts';
import { isRetiredCluster } from '../planner/retirement.ts';
import { parseJson } from '../util/json.ts';
import type { PreviousIdRecord, StateChanges, StateSection } from './section.ts';
import type { KeyPlan } from './tombstones.ts';

const DATA_KEY = 'earlier-ids.json';
/** Each ID costs a request in every snapshot search. */
const MAX_PER_CLUSTER = 8;
/** The part of the ConfigMap's 1 MiB that the tombstones do not use. */
const CAPACITY_BYTES = 150_000;

const previousIdSchema = z.object({
  key: z.string(),
  id: z.string(),
  sameDatabase: z.boolean(),
  namespace: z.optional(z.string()),
});
/** A stored format: every later release must read it. Newest first. */
const storedIdsSchema = z.object({ version: z.literal(1), ids: z.array(previousIdSchema) });

/** Newest first. Undefined if the entry is in a format that this release does not know. It is then left as it is. */
export type PreviousIds = readonly PreviousIdRecord[] | undefined;

export const getPreviousIdKey = ({ key, id }: PreviousIdRecord): string => `${id} ${key}`;

/** Any namespace can take a name that has no namespace prefix, so such a record stores whose the ID was. */
export const buildPreviousId = (record: PreviousIdRecord): PreviousIdRecord =>
  getNameNamespace(formatKey(record.key)) === undefined ? record : { ...record, namespace: undefined };

/** The cluster ID that the plan deregisters, retires or finds missing from Manager, if any. */
export function findRetiredClusterId({
  reconcileInput: { key },
  plan: { actions },
  input,
}: KeyPlan): PreviousIdRecord | undefined {
  const {
    desired,
    observed: { cluster },
  } = input;
  if (cluster) {
    const namespace = getClusterNamespace(cluster);
    // A retired cluster's ID was recorded under the name that it had before.
    const isDeregistering = actions.some(({ kind }) => kind === 'deregister') && !isRetiredCluster(cluster);
    const isReplacing = actions.some(({ reason }) => reason === 'ClusterReplaced');
    if (!isDeregistering && !isReplacing) return undefined;
    return buildPreviousId({ key, id: cluster.id, sameDatabase: false, namespace });
  }
  const registering = actions.find(({ kind }) => kind === 'register')?.subject.id;
  const { previousId: id, owner } = desired.desiredClusters.find((item) => item.id === registering) ?? {};
  return id ? buildPreviousId({ key, id, sameDatabase: true, namespace: owner?.namespace }) : undefined;
}

function serializeEarlierIdV1({ key, id, sameDatabase, namespace }: PreviousIdRecord): string {
  return JSON.stringify({ key, id, sameDatabase, namespace });
}

function truncateToLimits(records: readonly PreviousIdRecord[]): PreviousIdRecord[] {
  const counts = new Map<string, number>();
  let remainingBytes = CAPACITY_BYTES;
  return records.filter((record) => {
    const count = (counts.get(record.key) ?? 0) + 1;
    counts.set(record.key, count);
    return (
      count <= MAX_PER_CLUSTER && (remainingBytes -= Buffer.byteLength(serializeEarlierIdV1(record)) + 2) >= 0
    );
  });
}

function withAddedIds(
  storedIds: PreviousIds = [],
  addedIds: StateChanges['previousIds'],
): readonly PreviousIdRecord[] {
  if (!addedIds?.size) return storedIds;
  const otherIds = storedIds.filter((record) => !addedIds.has(getPreviousIdKey(record)));
  return [...[...addedIds.values()].reverse(), ...otherIds];
}

/** The IDs of `key`, newest first. */
export const listPreviousIds = (
  storedIds: PreviousIds,
  key: string,
  pendingIds?: StateChanges['previousIds'],
): PreviousIdRecord[] => withAddedIds(storedIds, pendingIds).filter((record) => record.key === key);

/** The newest record of `clusterId`. */
export const findPreviousId = (
  storedIds: PreviousIds,
  clusterId: string,
  pendingIds?: StateChanges['previousIds'],
): PreviousIdRecord | undefined => withAddedIds(storedIds, pendingIds).find(({ id }) => id === clusterId);

export const PREVIOUS_ID_SECTION: StateSection<PreviousIds> = {
  parse(configMap) {
    const text = configMap?.data?.[DATA_KEY];
    return text === undefined ? [] : storedIdsSchema.safeParse(parseJson(text)).data?.ids;
  },
  reduce: (storedIds, { previousIds }) =>
    storedIds && previousIds?.size
      ? { value: truncateToLimits(withAddedIds(storedIds, previousIds)), applied: { previousIds } }
      : { value: storedIds, applied: {} },
  serialize: (records = []) => ({
    [DATA_KEY]: `{"version":1,"ids":[\n${records.map(serializeEarlierIdV1).join(',\n')}\n]}\n`,
  }),
};
