/**
 * Every reason that an Event can give. `npm run docs` writes docs/reference/events.md from these lists, so each
 * meaning and remedy is Markdown, with links that start from that page.
 */

export interface ReasonDetails {
  readonly type: 'Normal' | 'Warning';
  readonly meaning: string;
  /** Empty if there is nothing to do. */
  readonly remedy: string;
}

const defineNormalReason = (meaning: string, remedy = ''): ReasonDetails => ({
  type: 'Normal',
  meaning,
  remedy,
});
const defineWarningReason = (meaning: string, remedy = ''): ReasonDetails => ({
  type: 'Warning',
  meaning,
  remedy,
});

/** Reasons for run and node health. */
export const RUN_REASONS = {
  RunFailed: defineWarningReason(
    'A run or a retry ended in an error, which the message quotes.',
    'Fix the cause, then wait for the retry or request a run.',
  ),
  Overdue: defineWarningReason(
    'The task has not succeeded [when it should have](health.md#overdue).',
    'Look for failed runs, a suspension, a disabled task or a window that is too short.',
  ),
  UnmatchedGlob: defineWarningReason(
    "An item of the task's `keyspace` or `dc` matches nothing, and Manager ignores it.",
    'Correct or remove the item. Names are case-sensitive, and take no CQL quotes.',
  ),
  Recovered: defineNormalReason(
    'A task succeeds on time again, the nodes are up again, or Manager can be read again.',
  ),
  NodesUnreachable: defineWarningReason(
    "Some of a ManagerCluster's nodes fail Manager's health check.",
    'Check the nodes named, their agents, the token and the CQL login.',
  ),
};

/** Reasons for the outcome of a restore. */
export const RESTORE_OUTCOMES = {
  RestoreComplete: defineNormalReason('Every step of a restore succeeded.'),
  RestoreFailed: defineWarningReason(
    'A step was refused, never started, was stopped in Manager or ran out of retries. Or an earlier object of this name already did it.',
    'Fix the cause, and [retry it](kinds/managerrestore.md#after-a-failure-or-a-stop).',
  ),
  OutcomeUnknown: defineWarningReason(
    "A step was requested, but Manager lost the cluster, or the step's task did not appear within 15 minutes or has been missing for 30 s. It is not started again.",
    'Check the data and the views. If the task never appeared, [request a retry](kinds/managerrestore.md#retrying-confirming-and-stopping). Otherwise restore again.',
  ),
  Expired: defineWarningReason(
    'A restore had not begun by its `notAfter`.',
    'Delete it. If it is still needed, create another.',
  ),
  SnapshotNotFound: defineWarningReason(
    "No snapshot fits a restore's spec.",
    'Check the tag or time, the source and the locations.',
  ),
  SnapshotPurged: defineWarningReason(
    "A restore's snapshot was found, and no longer exists.",
    'Restore another.',
  ),
  AmbiguousSnapshot: defineWarningReason(
    'Several clusters have the tag, or the source was created again and snapshots of both databases fit.',
    'Choose among those that the message lists.',
  ),
  WrongSource: defineWarningReason(
    "The tag belongs to another cluster than the restore's source, or the source to a namespace that does not allow the restore.",
    "Correct the tag or the source, or the source's `allowRestoreTo`.",
  ),
};

/** Reasons for drill Events. */
export const DRILL_REASONS = {
  DrillStarted: defineNormalReason('A drill has begun.'),
  DrillRetried: defineNormalReason('Its snapshot was purged, or several fitted, so the drill begins again.'),
  DrillPassed: defineNormalReason('The snapshot was restored, and passed the check if there is one.'),
  DrillFailed: defineWarningReason(
    'A drill failed, and the message has the cause.',
    'Fix it, and request a drill. Set `keepFailedFor` to look at the scratch cluster.',
  ),
  DrillTooSlow: defineWarningReason(
    'The restore took longer than `maxRestoreTime`.',
    "Compare the scratch cluster's size with the source's, or revise the target.",
  ),
  DrillHeldBack: defineWarningReason(
    'The drill is not `Ready`.',
    'See [its conditions](kinds/managerdrill.md#status).',
  ),
  ResetFailed: defineWarningReason(
    'An existing scratch cluster could not be emptied after a drill.',
    'See [its alert](../guides/alerts.md#managerdrillresetfailed).',
  ),
};

/** Reasons why a write of desired state is blocked. */
export const BLOCKED_REASONS = {
  InvalidSpec: defineWarningReason(
    'A field or annotation cannot be used. Manager is left unchanged.',
    'Correct the field named.',
  ),
  SecretUnavailable: defineWarningReason(
    'A Secret, key or file is missing, empty or unreadable. Nothing but a hold is written to that cluster.',
    'Create or correct it.',
  ),
  ClusterNotFound: defineWarningReason(
    'The object that `clusterRef` names does not exist in this namespace.',
    'Create it, or create this object again with the right reference.',
  ),
  ClusterNotReady: defineWarningReason(
    'The cluster is not registered or cannot be read. A restore also waits while its ScyllaCluster is `Progressing` or not `Available`.',
    "See that object's Events. To restore anyway, set `run-requested-at`.",
  ),
  ClusterSuspended: defineWarningReason(
    'Manager creates and starts no task on a suspended cluster.',
    'Run [`resume`](cli.md#suspend), or unset `spec.suspend`. If it was suspended manually, run `sctool resume`.',
  ),
  Conflict: defineWarningReason(
    'Another owner has the name or ID in Manager, or another namespace has the host without a token.',
    'Run the command in the message, or rename one of the two.',
  ),
  ManagerTooOld: defineWarningReason(
    'This Manager would ignore a field.',
    'Upgrade Manager, or remove the field.',
  ),
  RetentionRaised: defineWarningReason(
    "Manager's retention is higher than the spec's, and [its owner has not lowered it](safety.md#the-purge-gate), so it stays.",
    'Set the same retention in the spec, or run the command in the message.',
  ),
  DeletionWithheld: defineWarningReason(
    'The [deletion circuit breaker](deletion.md#the-deletion-circuit-breaker) is open, a deleted cluster has an unfinished restore, or a [hold](safety.md#holds) needs the backup.',
    'Create the objects again, or run the command in the Event on the ConfigMap.',
  ),
  Paused: defineWarningReason(
    'A write is needed, but the object or its cluster is paused or being deleted.',
    'Remove the `paused` annotation. If it is on an object of scylla-operator, set it to `false` on a ManagerClusterConfig instead.',
  ),
  WaitingForRun: defineNormalReason(
    'A run has to end first.',
    'Wait, unless it [never ends](../guides/alerts.md#troubleshooting).',
  ),
  FindingSnapshot: defineNormalReason('The buckets are being listed for a restore, which can take minutes.'),
  ListingFailed: defineWarningReason(
    'That listing failed, and is retried every 30 s.',
    "Check that the target's agents can read the bucket.",
  ),
  NeedsConfirmation: defineWarningReason(
    'A schedule, a requested run or a backup after a deletion in Manager [would purge snapshots early](safety.md#the-purge-gate). Or a restore may be a copy of an old one, or would leave another unfinished, or its schema step was finished manually.',
    'Follow the remedy in the message or delete the restore, or else run the command in the message.',
  ),
  SnapshotNotHeld: defineWarningReason(
    'A tag in `snapshotHolds` is not in the bucket, or its backup is unmanaged, paused or deleted.',
    'Correct the tag, or do what the message says.',
  ),
  WriteFailed: defineWarningReason(
    'Manager refused a write, or did not respond. It is retried, at most five minutes apart.',
    'Fix what the message says, often a bucket, a token or a node that is down.',
  ),
  NotConverging: defineWarningReason(
    'Manager accepted three writes and still differs, so no more are sent.',
    'Stop the other writer, then set the `reconcile-requested-at` annotation on the ManagerTask, ManagerCluster or ManagerClusterConfig.',
  ),
  SyncFailed: defineWarningReason(
    'The cluster could not be read. The reconcile is retried.',
    "Check Manager and the controller's log.",
  ),
};

/** Reasons for writes to Manager. */
export const ACTION_REASONS = {
  ClusterRegistered: defineNormalReason('The cluster was added to Manager.'),
  ClusterUpdated: defineNormalReason('A change to its spec or Secrets was applied.'),
  ClusterAdopted: defineNormalReason('The object adopted an existing cluster in Manager, under the same ID.'),
  ClusterReplaced: defineWarningReason(
    "A ScyllaCluster was created again, so the earlier one's registration was renamed, and its tasks were disabled.",
    'Note the old ID: its snapshots can be restored, and are never purged.',
  ),
  ClusterDeregistered: defineNormalReason(
    'The cluster of a deleted object was removed from Manager after the grace period.',
    'Delete its snapshots from the bucket when you no longer need them.',
  ),
  Suspended: defineNormalReason('`spec.suspend` or [`suspend-until`](cli.md#suspend) suspended the cluster.'),
  Resumed: defineNormalReason(
    'The spec no longer suspends the cluster, its `suspend-until` was removed, or the end time has passed.',
  ),
  TaskCreated: defineNormalReason('A declared task was added.'),
  TaskUpdated: defineNormalReason('A change to its spec was applied in place.'),
  TaskAdopted: defineNormalReason('An existing task in Manager was adopted, under the same ID.'),
  TaskDisabled: defineNormalReason(
    "The task is suspended or no longer declared, or it is a restore's step that has ended. It keeps its ID.",
    'To undo that, declare it again.',
  ),
  TaskDeleted: defineNormalReason('A task that is no longer declared was deleted.'),
  RunStopped: defineNormalReason(
    'A run was stopped because its task or cluster is being removed, or it could purge snapshots.',
  ),
  RunStarted: defineNormalReason(
    'A requested run has appeared in Manager, an unfinished one-shot task was enabled or edited, or a backup was restarted for a raised retention.',
  ),
  RestoreStarted: defineNormalReason('The task for one step of a restore was created.'),
  RestoreResumed: defineNormalReason('A restore that had failed or was stopped continues, on the same task.'),
  BackupHeld: defineWarningReason(
    'A [hold](safety.md#holds) pinned the retention of a backup. It still runs, and purges none of its snapshots.',
  ),
  BackupReleased: defineNormalReason(
    "The backup's last hold has ended, and its own retention applies again.",
  ),
  DriftRepaired: defineWarningReason(
    'A change made in Manager was reverted. The message names the fields.',
    'Make the change in the spec, or pause the object first.',
  ),
};

/** Reasons for the planner's diagnostics. */
export const DIAGNOSTIC_REASONS = {
  Unmanaged: defineNormalReason(
    'Nothing declares this task on this cluster, so it is not modified.',
    'To manage it, adopt it with a ManagerTask.',
  ),
  Orphaned: defineWarningReason(
    'Its owner was deleted, so it will be removed from Manager at the time given. A deleted restore gets no such Event.',
    'To keep it, declare it again before then.',
  ),
  Leftover: defineWarningReason(
    "Its owner was deleted, but it is [not this controller's to clean up](deletion.md#when-an-owner-is-missing). It may still run.",
    'Adopt it, or remove it with `sctool`.',
  ),
  ClusterLost: defineWarningReason(
    'Manager no longer has the cluster, which gets a new ID.',
    'Note the old ID: its snapshots can be restored, and are never purged.',
  ),
  RestoreUnfinished: defineWarningReason(
    'A deleted restore left views dropped or tombstone GC off. Its task is kept.',
    '[Finish it](kinds/managerrestore.md#after-a-failure-or-a-stop).',
  ),
  SnapshotAnomaly: defineWarningReason(
    'A snapshot is under half of the last good size, or every host ID is new. All backups are [held](safety.md#anomalies).',
    'Restore the data, or run the command in the message if the change is intended.',
  ),
  CannotHoldBackup: defineWarningReason(
    'A hold cannot protect its snapshot, because the backup that took it is unmanaged, paused or deleted.',
    'Do what the message says.',
  ),
  LikelyDuplicate: defineWarningReason(
    "A ScyllaCluster joins another's ring and has tasks of its own.",
    '[Declare the tasks on one of them](kinds/scyllacluster.md#several-datacenters).',
  ),
  StandingAside: defineNormalReason(
    '[scylla-operator 1.18 or later](kinds/scyllacluster.md#operator-118-and-later) syncs this ScyllaCluster, so it is only observed.',
  ),
  SuspendedByHand: defineWarningReason(
    'The cluster has a `suspend-until`, but someone had already suspended it in Manager, so it will not be resumed.',
    'Run `sctool resume` when that suspension may end.',
  ),
  NameCollision: defineWarningReason(
    "A ManagerCluster has a ScyllaCluster's name in Manager, and scylla-operator would delete it.",
    'Give it another `spec.name`.',
  ),
  SharedSnapshotTag: defineWarningReason(
    "Another cluster's backup to this bucket starts in the same second, and Manager before 3.5.1 gives both one tag.",
    'Move one by a minute, use another bucket, or upgrade Manager.',
  ),
  SnapshotsAtRisk: defineWarningReason(
    'After this write, a backup run may purge snapshots that were kept until now, back up less, or write to another location.',
    'Before the next backup, copy those that you need or undo the change.',
  ),
  Postponed: defineNormalReason(
    'A write of labels waits, since it would cancel a pending retry, or a run that waits for its window.',
  ),
};

/** Reasons for diagnostics from outside the planner. */
export const OTHER_REASONS = {
  ForeignSnapshot: defineWarningReason(
    "A restore names no source, and its tag is under another ID than its target's, such as an earlier one.",
    'If that is a mistake, delete the restore.',
  ),
  QuestionableValue: defineWarningReason(
    'A value [does less than it seems to](cli.md#validate). It stops nothing.',
    'Correct the field named.',
  ),
  ManagerUnavailable: defineWarningReason(
    "Two attempts in a row to list Manager's clusters failed, so health is unknown.",
    'Check Manager, `--manager-url` and its TLS flags. Reconciliation resumes automatically.',
  ),
  ClockSkewed: defineWarningReason(
    "Manager's [clock](health.md#clocks) is over a minute from the controller's, so runs may start at the wrong time.",
    'Check the time on both hosts.',
  ),
  StateUnreadable: defineWarningReason(
    'The [state ConfigMap](deletion.md#tombstones) cannot be used, so deleted objects are not cleaned up.',
    'Check its RBAC, or remove the entry named. Do not delete the ConfigMap.',
  ),
};

export const EVENT_REASONS = {
  ...RUN_REASONS,
  ...RESTORE_OUTCOMES,
  ...DRILL_REASONS,
  ...BLOCKED_REASONS,
  ...ACTION_REASONS,
  ...DIAGNOSTIC_REASONS,
  ...OTHER_REASONS,
};

export type EventReason = keyof typeof EVENT_REASONS;
