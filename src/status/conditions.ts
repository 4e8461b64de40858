import type { Condition } from '../api/fields.ts';
import { ANNOTATIONS } from '../api/names.ts';
import type { KubeObject } from '../clientset/types.ts';
import type { BlockedReason, BlockingReason } from '../model/index.ts';
import { escapeControlCharacters, truncate } from '../util/text.ts';
import { formatTimestamp } from '../util/time.ts';

export interface ConditionValue extends Pick<Condition, 'status' | 'reason' | 'message'> {
  /** For `Ready`: it will stay false until a user intervenes. */
  readonly isStalled?: boolean;
}

export const buildUnknownCondition = (reason: string, message: string): ConditionValue => ({
  status: 'Unknown',
  reason,
  message,
});

export const buildProgressingCondition = (message: string): ConditionValue => ({
  status: 'False',
  reason: 'Progressing',
  message,
});

/** A `Ready` that no wait or retry can make true. Status then also has the condition `Stalled`. */
export const buildStalledCondition = (reason: string, message: string): ConditionValue => ({
  status: 'False',
  reason,
  message,
  isStalled: true,
});

/**
 * Helm and Flux stop waiting for an object that is `Stalled`. A missing Secret or cluster may be part of the same
 * install, and Manager also rejects writes while a cluster is starting, so those reasons are not listed.
 */
const STALLED_REASONS: readonly BlockedReason[] = [
  'InvalidSpec',
  'Conflict',
  'ManagerTooOld',
  'RetentionRaised',
  'NotConverging',
  'NeedsConfirmation',
];

/** Builds the `Ready` condition of a blocked target. */
export function buildBlockedCondition({ reason, message }: BlockingReason): ConditionValue {
  if (reason === 'SyncFailed') return buildUnknownCondition(reason, message);
  return STALLED_REASONS.includes(reason)
    ? buildStalledCondition(reason, message)
    : { status: 'False', reason, message };
}

const MAX_MESSAGE_LENGTH = 2000;

/** kubectl prints status to terminals, so text from Manager or a user is made printable and kept short. */
export const sanitizeStatusText = (text: string): string =>
  truncate(escapeControlCharacters(text), MAX_MESSAGE_LENGTH);

export interface CommonStatus {
  readonly observedGeneration: number | undefined;
  readonly conditions: Condition[];
  readonly lastHandledReconcileAt: string | undefined;
}

interface WithConditions extends Pick<KubeObject, 'metadata'> {
  readonly status?: { readonly conditions?: readonly Condition[]; readonly lastHandledReconcileAt?: string };
}

export const findCondition = ({ status }: WithConditions, type: string): Condition | undefined =>
  status?.conditions?.find((condition) => condition.type === type);

/** The `Ready` condition, if it is `False` for a reason other than `Progressing`. */
export function findNotReadyCondition(object: WithConditions): Condition | undefined {
  const ready = findCondition(object, 'Ready');
  return ready?.status === 'False' && ready.reason !== 'Progressing' ? ready : undefined;
}

/**
 * The fields that all our kinds have. `Stalled` follows from `Ready`, and is present only while it is true.
 * A condition keeps its time for as long as it keeps its status.
 */
export function buildCommonStatus(
  { metadata, status: previousStatus }: WithConditions,
  conditionValues: Readonly<{ Ready: ConditionValue } & Record<string, ConditionValue>>,
  synced: boolean,
  now: number,
): CommonStatus {
  const observedGeneration = metadata.generation;
  const entries = Object.entries(conditionValues);
  if (conditionValues.Ready.isStalled)
    entries.push(['Stalled', { ...conditionValues.Ready, status: 'True' }]);
  const conditions = entries.map(([type, { status, reason, message }]) => {
    const old = previousStatus?.conditions?.find(
      (condition) => condition.type === type && condition.status === status,
    );
    const lastTransitionTime = old?.lastTransitionTime ?? formatTimestamp(now);
    return {
      type,
      status,
      reason,
      message: sanitizeStatusText(message),
      lastTransitionTime,
      observedGeneration,
    };
  });
  const requested = synced ? metadata.annotations?.[ANNOTATIONS.reconcileRequestedAt] : undefined;
  return {
    observedGeneration,
    conditions,
    lastHandledReconcileAt: requested ?? previousStatus?.lastHandledReconcileAt,
  };
}

/**
 * The status for a reconcile that failed before computing one: `Ready` becomes `Unknown`, as do all other conditions
 * that are not `False`.
 */
export function buildSyncFailedStatus(object: WithConditions, failure: string, now: number): CommonStatus {
  const unknownCondition = buildUnknownCondition('SyncFailed', failure);
  const others = (object.status?.conditions ?? [])
    .filter(({ type }) => type !== 'Stalled')
    .map((condition): [string, ConditionValue] => [
      condition.type,
      condition.status === 'False' ? condition : unknownCondition,
    ]);
  return {
    ...object.status,
    ...buildCommonStatus(object, { ...Object.fromEntries(others), Ready: unknownCondition }, false, now),
  };
}
