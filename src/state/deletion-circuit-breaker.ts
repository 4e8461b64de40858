/** A mass deletion of owners is usually accidental, so a user must confirm it before cleanup proceeds. */
import { ANNOTATIONS } from '../api/names.ts';
import {
  type KindTraits,
  type OwnerKind,
  type OwnerRef,
  STATE_CONFIG_MAP_NAME,
  type TombstoneRecord,
} from '../model/index.ts';
import { formatKubectlAnnotate } from '../model/names.ts';
import { computeDigest } from '../util/digest.ts';
import { MINUTE } from '../util/time.ts';
import type {
  DeletedOwner,
  OwnerTombstone,
  OwnerTombstones,
  RecentDeletions,
  ReduceContext,
} from './section.ts';

/** Up to this many deletions never open the circuit breaker. */
const ALWAYS_ALLOWED_DELETIONS = 5;
/** Deletions within this window are counted together. */
const DELETION_WINDOW = 10 * MINUTE;

export const listBlockedTombstones = (tombstones: OwnerTombstones): OwnerTombstone[] =>
  [...tombstones.values()].filter(({ hold }) => hold === 'braked');

/**
 * A digest of exactly these tombstones. A confirmation left on the ConfigMap therefore confirms nothing later, even if
 * the same owners go missing again.
 */
function buildConfirmationDigestV1(blockedTombstones: readonly OwnerTombstone[]): string {
  const names = blockedTombstones.map(({ owner, since }) => `${owner.uid} ${since}`);
  return Buffer.from(computeDigest(names.sort()), 'base64url').toString('hex', 0, 6);
}

/** Undefined if no tombstone is blocked. */
export function buildConfirmCommand(tombstones: OwnerTombstones, namespace: string): string | undefined {
  const blockedTombstones = listBlockedTombstones(tombstones);
  if (blockedTombstones.length === 0) return undefined;
  return formatKubectlAnnotate(
    { kind: 'ConfigMap', namespace, name: STATE_CONFIG_MAP_NAME },
    ANNOTATIONS.confirmDeletions,
    buildConfirmationDigestV1(blockedTombstones),
  );
}

function withCleanupState(
  tombstones: OwnerTombstones,
  owners: readonly OwnerRef[],
  hold: TombstoneRecord['hold'],
): OwnerTombstones {
  const uids = new Set(owners.map(({ uid }) => uid));
  return new Map([...tombstones].map(([uid, item]) => [uid, uids.has(uid) ? { ...item, hold } : item]));
}

/** Marks the blocked tombstones as confirmed. Returns undefined unless `confirmationDigest` matches them. */
export function confirmBlockedTombstones(
  tombstones: OwnerTombstones,
  confirmationDigest: string | undefined,
): OwnerTombstones | undefined {
  const blockedTombstones = listBlockedTombstones(tombstones);
  if (blockedTombstones.length === 0 || confirmationDigest !== buildConfirmationDigestV1(blockedTombstones))
    return undefined;
  const owners = blockedTombstones.map(({ owner }) => owner);
  return withCleanupState(tombstones, owners, 'confirmed');
}

/**
 * The groups in which an owner is counted. Without the narrower ones, a policy that removes the only backup of every
 * cluster would delete at most half of all tasks, and deleting every cluster at most half of all objects.
 */
function listGroups(traits: KindTraits | undefined, taskType: string | undefined): string[] {
  if (traits?.deletionIsUrgent) return [];
  if (traits?.declaresCluster) return ['objects', 'clusters'];
  return ['objects', 'tasks', ...(taskType ? [`tasks of type ${taskType}`] : [])];
}

function exceedsThreshold(
  deletedOwners: readonly DeletedOwner[],
  { objects, settings }: ReduceContext,
): boolean {
  if (deletedOwners.length <= ALWAYS_ALLOWED_DELETIONS) return false;
  const uids = new Set(deletedOwners.map(({ owner }) => owner.uid));
  const remainingObjects = objects
    .listProtectedOwners()
    .filter(({ metadata }) => !uids.has(metadata.uid ?? ''));
  const countGroups = (owners: readonly { kind: OwnerKind; taskType?: string }[]): Map<string, number> => {
    const groups = owners.flatMap(({ kind, taskType }) => listGroups(settings.traits[kind], taskType));
    return new Map(
      Map.groupBy(groups, (group) => group)
        .entries()
        .map(([group, { length }]) => [group, length]),
    );
  };
  const remainingCounts = countGroups(
    remainingObjects.map((object) => ({ kind: object.kind, taskType: objects.getTaskType(object) })),
  );
  return countGroups(deletedOwners.map(({ owner, taskType }) => ({ kind: owner.kind, taskType })))
    .entries()
    .some(([group, count]) => count > Math.max(ALWAYS_ALLOWED_DELETIONS, remainingCounts.get(group) ?? 0));
}

/** Adds `newTombstones` to the recent deletions, and blocks them all if they exceed the threshold. */
export function applyCircuitBreaker(
  tombstones: OwnerTombstones,
  newTombstones: readonly OwnerTombstone[],
  context: ReduceContext,
): { readonly byUid: OwnerTombstones; readonly recentDeletions: RecentDeletions } {
  const { objects, settings, now } = context;
  const recentDeletions = new Map(context.recentDeletions);
  // After a restart there are no recent deletions, so they are filled from the stored tombstones.
  for (const [uid, { owner, taskType, since, hold }] of tombstones) {
    if (hold === undefined) recentDeletions.getOrInsert(uid, { owner, taskType, at: since });
  }
  for (const { owner, taskType, hold } of newTombstones) {
    if (hold === undefined) recentDeletions.set(owner.uid, { owner, taskType, at: now });
  }
  for (const [uid, { at }] of recentDeletions) if (now - at > DELETION_WINDOW) recentDeletions.delete(uid);

  function wasRecreated(owner: OwnerRef): boolean {
    const object = objects.findByName(owner);
    return object !== undefined && object.metadata.uid !== owner.uid;
  }
  const alreadyBlocked = listBlockedTombstones(tombstones).filter(
    ({ owner }) => !recentDeletions.has(owner.uid),
  );
  const deletedOwners = [...recentDeletions.values(), ...alreadyBlocked].filter(
    ({ owner }) => !settings.traits[owner.kind]?.deletionIsUrgent && !wasRecreated(owner),
  );
  const byUid = exceedsThreshold(deletedOwners, context)
    ? withCleanupState(
        tombstones,
        deletedOwners.map(({ owner }) => owner),
        'braked',
      )
    : tombstones;
  return { byUid, recentDeletions };
}
