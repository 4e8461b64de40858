/** The tombstones' section of the state ConfigMap: since when each owner has been missing, in one entry per shard. */
import * as z from 'zod/mini';
import { ANNOTATIONS, DELETION_POLICIES } from '../api/names.ts';
import type { ConfigMap } from '../clientset/types.ts';
import type { TraitsByKind } from '../model/index.ts';
import { computeDigest } from '../util/digest.ts';
import {
  applyCircuitBreaker,
  buildConfirmCommand,
  confirmBlockedTombstones,
} from './deletion-circuit-breaker.ts';
import type {
  OwnerTombstone,
  OwnerTombstones,
  RecentDeletions,
  StateChanges,
  StateSection,
  StateSettings,
} from './section.ts';

const PREFIX = 'missing-owners';
/**
 * A ConfigMap stores at most 1 MiB, for all shards together. The remainder is for `hold` fields that are added later.
 */
const CAPACITY_BYTES = 800_000;
/** The instance ID of a daemon that has never run. It matches no label in Manager. */
const PLACEHOLDER_INSTANCE_ID = 'new';

export interface TombstoneState {
  readonly instance: string;
  /** This shard's tombstones. Empty if `unreadableKey` is set. */
  readonly byUid: OwnerTombstones;
  /** The data key whose format this release does not know, if any. */
  readonly unreadableKey: string | undefined;
  /** Records of kinds that only a later release knows, as JSON. They are written back as they are. */
  readonly unknownRecords: readonly string[];
  /** The UIDs that other shards clean up. */
  readonly otherShardUids: ReadonlySet<string>;
  /** The bytes that the other shards and `unknownRecords` leave for `byUid`. */
  readonly capacityBytes: number;
  /** The value of the annotation that resets the circuit breaker. */
  readonly confirmationDigest: string | undefined;
  /** The value of the annotation that confirms purges. */
  readonly confirmPurge: string | undefined;
  readonly recentDeletions?: RecentDeletions;
}

/** A stored format: every later release must read it. */
const storedListSchema = z.object({
  version: z.literal(1),
  instance: z.string(),
  owners: z.array(z.unknown()),
});
const anyRecordSchema = z.object({ kind: z.string() });
const storedRecordSchema = z.object({
  kind: z.string(),
  namespace: z.string(),
  name: z.string(),
  uid: z.string(),
  key: z.string(),
  since: z.string().check(z.refine((text) => !Number.isNaN(Date.parse(text)))),
  taskType: z.optional(z.string()),
  seen: z.optional(z.boolean()),
  policy: z.optional(z.enum(DELETION_POLICIES)),
  hold: z.optional(z.enum(['braked', 'confirmed', 'elsewhere'])),
  unserved: z.optional(z.boolean()),
  exempt: z.optional(z.boolean()),
});

interface TombstoneList {
  readonly known: readonly OwnerTombstone[];
  readonly unknown: readonly string[];
}

/** A shard's keys. `legacyKey` is part of release 0.2.0's format: it is read, and the next write merges it into `key`. */
function getDataKeys(shard: string | undefined): [key: string, legacyKey: string] {
  const suffix = `${shard ? `.${shard}` : ''}.json`;
  return [`${PREFIX}${suffix}`, `${PREFIX}-more${suffix}`];
}

/**
 * The data key of the command that resets the circuit breaker. Events are throttled and expire, so their copy may be
 * stale.
 */
const getCommandKey = (shard: string | undefined): string => `to-confirm${shard ? `.${shard}` : ''}`;

/**
 * The ConfigMap's UID identifies this installation. `remoteServer` is included, so that two Kubernetes clusters watched
 * from one namespace do not treat each other's objects as missing.
 */
function getInstanceId({ metadata: { uid = '' } }: ConfigMap, { remoteServer }: StateSettings): string {
  return remoteServer ? `${uid}@${computeDigest(remoteServer).slice(0, 8)}` : uid;
}

/**
 * Undefined if `text` is not in a format that this release knows. Another instance's tombstones are ignored: a restored
 * copy of the ConfigMap lists objects that may still exist where it was copied from.
 */
function parseTombstoneList(
  text: string | undefined,
  instance: string,
  traits: TraitsByKind,
): TombstoneList | undefined {
  if (text === undefined) return { known: [], unknown: [] };
  try {
    const list = storedListSchema.parse(JSON.parse(text));
    const records = list.instance === instance ? list.owners : [];
    const isKnown = (record: unknown): boolean => Object.hasOwn(traits, anyRecordSchema.parse(record).kind);
    const known = records.filter(isKnown).map((record): OwnerTombstone => {
      const { kind, namespace, name, uid, since, ...fields } = storedRecordSchema.parse(record);
      return { owner: { kind, namespace, name, uid }, since: Date.parse(since), ...fields };
    });
    return { known, unknown: records.flatMap((record) => (isKnown(record) ? [] : JSON.stringify(record))) };
  } catch {
    return undefined;
  }
}

export function formatTombstone(tombstone: OwnerTombstone): string {
  const { owner, key, since, seen, policy, hold, taskType, unserved, exempt } = tombstone;
  const { kind, namespace, name, uid } = owner;
  const time = new Date(since).toISOString();
  return JSON.stringify({
    kind,
    namespace,
    name,
    uid,
    key,
    since: time,
    seen,
    policy,
    hold,
    taskType,
    unserved,
    exempt,
  });
}

const countBytes = (texts: readonly string[]): number =>
  texts.reduce((byteCount, text) => byteCount + Buffer.byteLength(text), 0);

function parseTombstones(configMap: ConfigMap | undefined, settings: StateSettings): TombstoneState {
  const data = configMap?.data ?? {};
  const instance = configMap ? getInstanceId(configMap, settings) : PLACEHOLDER_INSTANCE_ID;
  const parseEntry = (key: string): TombstoneList | undefined =>
    parseTombstoneList(data[key], instance, settings.traits);

  const ownKeys = getDataKeys(settings.shard);
  const ownLists = ownKeys.map(parseEntry);
  const unreadableKey = ownKeys.find((_, index) => !ownLists[index]);
  const tombstones = unreadableKey ? [] : ownLists.flatMap((list) => list?.known ?? []);
  const unknownRecords = ownLists.flatMap((list) => list?.unknown ?? []);

  const otherKeys = Object.keys(data).filter((key) => key.startsWith(PREFIX) && !ownKeys.includes(key));
  const otherTombstones = otherKeys
    .flatMap((key) => parseEntry(key)?.known ?? [])
    .filter(({ hold }) => hold !== 'elsewhere');
  return {
    instance,
    byUid: new Map(tombstones.map((tombstone) => [tombstone.owner.uid, tombstone])),
    unreadableKey,
    unknownRecords,
    otherShardUids: new Set(otherTombstones.map(({ owner }) => owner.uid)),
    capacityBytes:
      CAPACITY_BYTES - countBytes([...otherKeys.map((key) => data[key] ?? ''), ...unknownRecords]),
    confirmationDigest: configMap?.metadata.annotations?.[ANNOTATIONS.confirmDeletions],
    confirmPurge: configMap?.metadata.annotations?.[ANNOTATIONS.confirmPurge],
  };
}

/** Marks a tombstone while its kind is not served, and restarts its grace period once the kind is served again. */
function applyServedKinds(
  tombstone: OwnerTombstone,
  servedKinds: StateChanges['servedKinds'],
  now: number,
): OwnerTombstone {
  const isServed = servedKinds?.get(tombstone.owner.kind);
  if (isServed === false) return { ...tombstone, unserved: true };
  return isServed && tombstone.unserved ? { ...tombstone, unserved: undefined, since: now } : tombstone;
}

export const TOMBSTONE_SECTION: StateSection<TombstoneState> = {
  parse: parseTombstones,

  reduce(state, { addedTombstones, droppedTombstones, servedKinds }, context) {
    if (state.unreadableKey) return { value: state, applied: {} };
    const confirmedTombstones = confirmBlockedTombstones(state.byUid, state.confirmationDigest);
    const recentDeletions = confirmedTombstones ? undefined : context.recentDeletions;
    const byUid = new Map(confirmedTombstones ?? state.byUid);
    for (const [uid, tombstone] of byUid) {
      const { seen, hold } = tombstone;
      // It was deferred to another shard, which no longer lists it. If cleanup is still needed, the next reconcile
      // records it again.
      const isAbandoned = !seen && hold === 'elsewhere' && !state.otherShardUids.has(uid);
      if (isAbandoned || droppedTombstones?.has(uid)) byUid.delete(uid);
      else byUid.set(uid, applyServedKinds(tombstone, servedKinds, context.now));
    }
    if (!addedTombstones?.size)
      return { value: { ...state, byUid, recentDeletions }, applied: { droppedTombstones } };

    const newTombstones: OwnerTombstone[] = [];
    const acceptedTombstones = new Map<string, OwnerTombstone>();
    let remainingBytes = state.capacityBytes - countBytes([...byUid.values()].map(formatTombstone));
    for (const [uid, added] of addedTombstones) {
      // A deletion that was only inferred is deferred to the shard that already cleans it up.
      const tombstone: OwnerTombstone =
        !added.seen && state.otherShardUids.has(uid) ? { ...added, hold: 'elsewhere' } : added;
      newTombstones.push(tombstone);
      remainingBytes -= Buffer.byteLength(formatTombstone(tombstone));
      if (remainingBytes < 0) continue;
      byUid.set(uid, applyServedKinds(tombstone, servedKinds, context.now));
      acceptedTombstones.set(uid, added);
    }
    return {
      value: { ...state, ...applyCircuitBreaker(byUid, newTombstones, { ...context, recentDeletions }) },
      applied: { addedTombstones: acceptedTombstones, droppedTombstones },
    };
  },

  /** Writes one owner per line, for readability. */
  serialize({ instance, byUid, unknownRecords }, { shard, namespace }) {
    const [key, legacyKey] = getDataKeys(shard);
    const lines = [...byUid.values().map(formatTombstone), ...unknownRecords];
    const text = `{"version":1,"instance":${JSON.stringify(instance)},"owners":[\n${lines.join(',\n')}\n]}\n`;
    return {
      [key]: lines.length > 0 ? text : null,
      [legacyKey]: null,
      [getCommandKey(shard)]: buildConfirmCommand(byUid, namespace) ?? null,
    };
  },
};
