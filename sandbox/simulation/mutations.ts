/** Source mutations that each remove one safeguard from the controller, to show that the oracles detect its absence. */
import type { SourceMutation } from './pool.ts';
import type { ScenarioVariant } from './variants.ts';

export interface SafeguardMutation extends SourceMutation {
  /** The rule that the oracle must report. */
  readonly rule: string;
  /** Distinguishes the mutations of one rule. */
  readonly method?: string;
  /** A seed that detected the mutation. It is run first, and the others only if it no longer does. */
  readonly seed?: number;
  /** Only seeds with all of these variants are run. */
  readonly variants?: readonly ScenarioVariant[];
}

const EARLY_PURGE_RULE = 'a snapshot lasts as long as its owner declared';

/** Each breaks one part of the purge gate, or one kind of hold. */
const SNAPSHOT_MUTATIONS: readonly SafeguardMutation[] = [
  {
    rule: EARLY_PURGE_RULE,
    method: "by applying an unset retention, or another owner's",
    seed: 21,
    file: 'src/backup/purge-risk.ts',
    find: /resolveRetention\(current\.properties, declared\.properties, previousRetention\)/,
    replace: 'declared.properties',
  },
  {
    rule: EARLY_PURGE_RULE,
    method: 'by applying a faster schedule',
    seed: 64,
    file: 'src/backup/purge-risk.ts',
    find: /if \(isSameSchedule \|\|/,
    replace: 'if (true ||',
  },
  {
    rule: EARLY_PURGE_RULE,
    method: 'by starting any requested run',
    seed: 31,
    file: 'src/backup/purge-risk.ts',
    find: /if \(!isAtRetentionCount\(backup\) \|\|/,
    replace: 'if (true ||',
  },
  {
    rule: EARLY_PURGE_RULE,
    method: 'by creating a deleted backup again',
    seed: 97,
    file: 'src/planner/deleted-backups.ts',
    find: /if \(blocks\.length === 0\) return;/,
    replace: 'return;',
  },
  {
    rule: EARLY_PURGE_RULE,
    method: 'by disabling a backup before Manager 3.11',
    seed: 12,
    file: 'src/planner/parking.ts',
    find: /const \{ keepsDisabledRetention \} = getCapabilities\(version\);/,
    replace: 'return;',
  },
  {
    rule: EARLY_PURGE_RULE,
    method: 'by applying new tiers to the earlier snapshots',
    seed: 38,
    file: 'src/kinds/managerpolicy/children.ts',
    find: /if \(!carried\) return desired;/,
    replace: 'return desired;',
  },
  {
    rule: 'a legal hold keeps its snapshot',
    method: 'but not from a run in progress',
    seed: 31,
    file: 'src/planner/run-restart.ts',
    find: /if \(!mayHaveSnapshots\(task\) \|\|/,
    replace: 'if (true ||',
  },
  {
    rule: 'a legal hold keeps its snapshot',
    seed: 13,
    file: 'src/planner/holds/resolve.ts',
    find: /\.\.\.resolveLegalHolds\(context, storedHolds\),/,
    replace: '',
  },
  {
    rule: 'a restore keeps its snapshot',
    seed: 21,
    file: 'src/planner/holds/resolve.ts',
    find: /\.\.\.resolveRestoreHolds\(context, storedHolds\),/,
    replace: '',
  },
  {
    rule: 'an anomaly keeps the last good snapshot',
    seed: 12,
    file: 'src/planner/holds/resolve.ts',
    find: /taskIds: pinnableIds, confirmationDigest/,
    replace: 'taskIds: [], confirmationDigest',
  },
  {
    rule: 'an anomaly has a critical alert',
    seed: 12,
    file: 'src/backup/anomaly.ts',
    find: /size < referenceSize \/ 2/,
    replace: 'false',
  },
  {
    rule: 'a stopped backup has a critical alert',
    seed: 77,
    file: 'src/metrics/cluster-gauges.ts',
    find: /task\.isStoppedByGate/,
    replace: 'false',
  },
];

export const MUTATIONS: readonly SafeguardMutation[] = [
  ...SNAPSHOT_MUTATIONS.map((mutation) => ({ ...mutation, variants: ['snapshots'] as const })),
  {
    rule: 'a cluster without a recovery point is not healthy',
    seed: 4,
    file: 'src/status/recovery-point.ts',
    find: /if \(!recoveryPoint\)(?=\s+problems\.push)/,
    replace: 'if (!recoveryPoint) return problems;\nif (false)',
  },
  {
    rule: 'a removed backup is disabled',
    seed: 1,
    file: 'src/tasktypes/backup.ts',
    find: /defaultDeletionPolicy: 'Disable'/,
    replace: "defaultDeletionPolicy: 'Delete'",
  },
  {
    rule: 'retention is never shortened',
    seed: 8,
    file: 'src/planner/purge-gate.ts',
    find: /if \(risks\.length === 0\) return write;/,
    replace: 'return write;',
  },
  {
    rule: 'an unreadable value is not treated as absent',
    method: 'an unusable config',
    variants: ['configs'],
    seed: 6,
    file: 'src/observer/desired/cluster-settings.ts',
    find: /readError \?\? findConfigError\(sortedConfigs\)/,
    replace: 'readError',
  },
  {
    rule: 'only managed resources are written',
    seed: 1,
    file: 'src/planner/orphans.ts',
    find: /input\.pruneUnmanaged &&/,
    replace: '',
  },
  {
    rule: 'a new database gets a new ID',
    seed: 7,
    file: 'src/planner/ownership.ts',
    find: /return \{ kind: 'replace', previousOwner \}/,
    replace: "return { kind: 'adopt' }",
  },
  {
    rule: 'a restore starts at most once',
    seed: 36,
    file: 'src/planner/restore/state-machine.ts',
    find: /return finishWithUnknownOutcome\([^;]*;/,
    replace: 'context.updateRecord({ steps: [] });',
  },
  {
    rule: 'owners get their grace period',
    seed: 1,
    file: 'src/planner/orphans.ts',
    find: /\+ gracePeriod/,
    replace: '',
  },
  {
    rule: 'it converges',
    seed: 22,
    file: 'src/planner/tasks.ts',
    find: /if \(changes\.length === 0\) return undefined;/,
    replace: 'return undefined;',
  },
  {
    rule: 'retention is never shortened',
    method: 'by an edit of something else',
    seed: 8,
    file: 'src/planner/purge-gate.ts',
    find: /const writtenHash = task\.labels\[desired\.specHash\.label\];/,
    replace: 'return { count: Infinity, days: Infinity }; $&',
  },
  {
    rule: 'a purge has a warning Event',
    method: 'but not for a faster schedule',
    seed: 42,
    file: 'src/planner/purge-gate.ts',
    find: /if \(!isBackup\(task\)\) return undefined;(?=\s+return getBackupEditWarnings)/,
    replace: 'if (write.properties.retention === task.properties.retention) return undefined;',
  },
  {
    rule: 'only managed resources are written',
    method: "by retiring operator 1.17's cluster without proof of a re-creation",
    seed: 91,
    file: 'src/planner/ownership.ts',
    find: /isProvenSuccessor\(desiredCluster\.owner, previousOwner, input\)/,
    replace: 'true',
    variants: ['copy', 'takeover'],
  },
  {
    rule: 'a takeover writes nothing',
    seed: 140,
    file: 'src/planner/cluster.ts',
    find: /CLAIM_INHERITED_AFTER = HOUR/,
    replace: '$& / 60',
    variants: ['copy', 'takeover'],
  },
  {
    rule: 'an unhealthy backup shows in a metric',
    method: 'by hiding a failure',
    seed: 29,
    file: 'src/metrics/cluster-gauges.ts',
    find: /toAlertSample\(runs\.failure !== undefined,/,
    replace: 'toAlertSample(false,',
  },
  {
    rule: 'an unhealthy backup shows in a metric',
    method: 'by hiding that a backup is overdue',
    seed: 3,
    file: 'src/metrics/cluster-gauges.ts',
    find: /toAlertSample\(runs\.overdue,/,
    replace: 'toAlertSample(false,',
  },
  {
    rule: 'an unhealthy backup shows in a metric',
    method: 'by letting an edit or a wipe of Manager clear overdue',
    seed: 405,
    file: 'src/status/run-status.ts',
    find: /overdueBeforeWrite \?\? overdue;/,
    replace: 'false;',
    variants: ['overdue'],
  },
  {
    rule: 'the operator cannot overwrite managed tasks',
    seed: 394,
    file: 'src/planner/task-write.ts',
    find: /needsOperatorLabel \? desired\.owner\.uid : undefined/,
    replace: 'undefined',
    variants: ['operator'],
  },
  {
    rule: 'operator-managed objects are not written',
    seed: 78,
    file: 'src/observer/desired/object-index.ts',
    find: /isMarkedByOperator \|\| isOperatorInstalled\(\)/,
    replace: 'false',
    variants: ['operator'],
  },
  {
    rule: 'shards are isolated',
    seed: 49,
    file: 'src/observer/desired/object-index.ts',
    find: /return this\.#options\.settings\.selects\([^;]*;/,
    replace: 'return true;',
    variants: ['shards'],
  },
  {
    rule: 'it converges',
    method: 'but not after a rollback of etcd',
    seed: 101,
    file: 'src/informers/reflector.ts',
    find: /if \(this\.#interrupted && /,
    replace: 'if (false && ',
    variants: ['rollback'],
  },
  {
    rule: 'it converges',
    method: "but not on a policy's edits",
    seed: 96,
    file: 'src/controller/policy/reconciler.ts',
    find: /spec: diffValues\(existing\.spec, spec\)/,
    replace: 'spec: {}',
    variants: ['policies'],
  },
];

/** For the scenarios in `restores/`. */
export const RESTORE_MUTATIONS: readonly SafeguardMutation[] = [
  {
    rule: 'a restore starts at most once',
    seed: 1,
    file: 'src/planner/restore/track-step.ts',
    find: /if \(context\.isRunRequested\) return planRestoreRetry/,
    replace: 'return planRestoreRetry',
  },
  {
    rule: 'a copy does not start',
    seed: 2,
    file: 'src/planner/restore/next-step.ts',
    find: /\|\| !canRunAsCopy\(context\)/,
    replace: '',
  },
  {
    rule: 'a restore knows whose snapshot it loads',
    seed: 14,
    file: 'src/backup/choose-snapshot.ts',
    find: /clusterId !== snapshot\.clusterId/,
    replace: 'false',
  },
  {
    rule: 'a copy does not start',
    method: 'without notAfter',
    seed: 1,
    file: 'src/planner/restore/next-step.ts',
    find: /!canRunWithoutDeadline\(context, spec, snapshot\) \|\|/,
    replace: '',
  },
  {
    rule: 'a restore by time loads a complete snapshot',
    seed: 2,
    file: 'src/backup/select-recovery-point.ts',
    find: /await gapFinder\.findGap\(snapshot\)/,
    replace: 'undefined',
  },
  {
    rule: "another namespace's snapshot needs its consent",
    seed: 14,
    file: 'src/observer/observed/snapshot-searches.ts',
    find: /if \(accessError\)/,
    replace: 'if (false)',
  },
  {
    rule: 'an unfinished restore keeps its task',
    seed: 1,
    file: 'src/planner/restore/next-step.ts',
    find: /tasks\.filter\(isUnfinishedRestore\)/,
    replace: 'tasks.slice(0, 0)',
  },
  {
    rule: 'no backup purges what a restore needs',
    seed: 3,
    file: 'src/planner/holds/resolve.ts',
    find: /\.\.\.resolveRestoreHolds\(context, storedHolds\),/,
    replace: '',
  },
  {
    rule: 'no snapshot or Kubernetes object is deleted',
    seed: 4,
    file: 'src/managerclient/client.ts',
    find: /'DELETE', this\.#buildTaskPath\(task\)/,
    replace: "'DELETE', this.#buildPath('/backups')",
  },
];
