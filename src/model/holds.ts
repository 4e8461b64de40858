/** Snapshot holds, and the evidence on which they begin and end. Times are by Manager's clock. */
import type { OwnerRef } from './common.ts';

export const HOLD_REASONS = ['Restore', 'Legal', 'Anomaly', 'LastComplete'] as const;
export const HOLD_STATES = ['Active', 'Pending', 'Failed'] as const;

/** A restore has selected the snapshot. */
export interface RestoreHold {
  readonly reason: 'Restore';
  readonly tag: string;
  readonly restore: OwnerRef;
  /** The cluster that is restored, once a step has begun. Undefined if that is the snapshot's own cluster. */
  readonly targetClusterId?: string;
}

/** An item of `snapshotHolds`. */
export interface LegalHold {
  readonly reason: 'Legal';
  readonly tag: string;
  /** The item's `reason`. */
  readonly description: string;
  readonly until?: number;
  /** The task that took the snapshot, once a lookup has found it. */
  readonly taskId?: string;
}

/** Data may have been destroyed since `tag`, the last good snapshot of the task `taskId`. */
export interface AnomalyHold {
  readonly reason: 'Anomaly';
  readonly tag: string;
  readonly taskId: string;
  readonly kind: 'Shrunk' | 'Replaced';
  readonly size: number;
  /** For `Replaced`, some of the host IDs that the cluster had. */
  readonly hostIds?: readonly string[];
  /** For `Shrunk`, the snapshot whose size a confirmation accepts. */
  readonly shrunkSnapshot?: SnapshotSize;
  /** Some of the host IDs that a confirmation accepts. */
  readonly currentHostIds?: readonly string[];
  readonly noticedAt: number;
}

/** The next purge would take the cluster's newest complete snapshot. */
export interface LastCompleteHold {
  readonly reason: 'LastComplete';
  readonly tag: string;
}

/** Why a snapshot must not be purged. It is stored in a label in Manager: only add optional fields. */
export type SnapshotHold = RestoreHold | LegalHold | AnomalyHold | LastCompleteHold;

/** The hold that a restore's object requests, with the snapshot's cluster and task. */
export interface RestoreHoldRequest {
  readonly hold: RestoreHold;
  readonly clusterId: string;
  readonly taskId: string;
  /** The restore can never need the snapshot again. */
  readonly isEnded: boolean;
}

/** A user confirmed at `confirmedAt` that the change after `lastGoodAt` was intended. It is stored in a label too. */
export interface AnomalyConfirmation {
  readonly confirmedAt: number;
  readonly lastGoodAt: number;
  /** The accepted host IDs, with which later ones are compared. */
  readonly hostIds?: readonly string[];
  /** By task ID, the accepted size, with which later snapshots are compared. */
  readonly sizes?: Readonly<Record<string, SnapshotSize>>;
}

export interface SnapshotSize {
  readonly tag: string;
  readonly size: number;
}

/** What the last listing showed of one backup task. */
export interface BackupEvidence {
  /** The start time of each snapshot, newest first. */
  readonly times: readonly number[];
  /** The start time of the newest snapshot that has every node. */
  readonly lastCompleteAt: number | undefined;
  readonly anomaly: AnomalyHold | undefined;
  /** The cluster has none of the nodes of `anomaly`'s last good snapshot. */
  readonly areNodesReplaced?: boolean;
  /** The task's last success at the time of the listing. */
  readonly checkedSuccess?: number;
}

export type TagLookup =
  | { readonly kind: 'found'; readonly taskId: string }
  | { readonly kind: 'notFound' }
  | { readonly kind: 'failed'; readonly message: string };

/** What the inventory knows of one cluster ID. A missing entry is not evidence of anything. */
export interface HoldEvidence {
  /** By task ID. */
  readonly backups: ReadonlyMap<string, BackupEvidence>;
  /** By the tag of a legal hold. */
  readonly tags: ReadonlyMap<string, TagLookup>;
}

export interface HoldStatus {
  readonly reason: SnapshotHold['reason'];
  readonly tag: string;
  /** `Pending`: a write is outstanding, or the tag has not been found yet. `Failed`: the snapshot is not protected. */
  readonly state: (typeof HOLD_STATES)[number];
  readonly message: string;
  /** The backups whose retention it pins. */
  readonly taskIds: readonly string[];
  /** How many of their snapshots their own retention would have purged. Undefined until they have been listed. */
  readonly extraSnapshots: number | undefined;
}
