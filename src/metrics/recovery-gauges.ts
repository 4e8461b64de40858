/** Gauges about snapshots, repair deadlines and restores. */
import { HOLD_REASONS, type HoldStatus } from '../model/index.ts';
import { type BackupCheck, SNAPSHOT_PROBLEMS, type SnapshotSummary } from '../model/inventory.ts';
import type { RepairDeadlineStatus } from '../status/recoverability.ts';
import type { ClusterStatus, RestoreStatus } from '../status/types.ts';
import { SECOND } from '../util/time.ts';
import {
  buildGaugeTable,
  CLUSTER_LABELS,
  type GaugeRow,
  type GaugeTable,
  getClusterLabels,
  getTaskNameLabels,
  TASK_NAME_LABELS,
  isMonitored,
  type MetricSources,
  type SampleLabels,
  type SampleValue,
  toAlertSample,
} from './gauge-table.ts';

type Labelled<T> = T & { readonly labels: SampleLabels };

const listClusters = (sources: MetricSources): ClusterStatus[] =>
  sources.listStatuses().flatMap(([, { clusters }]) => clusters);

function listBackups(sources: MetricSources): Labelled<BackupCheck>[] {
  return sources.listStatuses().flatMap(([, { tasks }]) =>
    tasks.flatMap((task) => {
      const { owner, clusterName, snapshots } = task;
      if (!snapshots) return [];
      return {
        ...snapshots,
        labels: { namespace: owner.namespace, cluster: clusterName, ...getTaskNameLabels(task) },
      };
    }),
  );
}

function listDeadlines(sources: MetricSources): Labelled<RepairDeadlineStatus>[] {
  return listClusters(sources)
    .filter(isMonitored)
    .flatMap((cluster) => (cluster.repairs ? { ...cluster.repairs, labels: getClusterLabels(cluster) } : []));
}

const listHolds = (sources: MetricSources): Labelled<HoldStatus>[] =>
  listClusters(sources).flatMap((cluster) =>
    cluster.facts.holds.map((hold) => ({
      ...hold,
      labels: { ...getClusterLabels(cluster), reason: hold.reason, snapshot_tag: hold.tag },
    })),
  );

/** A drill reports on its restores itself. */
function listRestores(sources: MetricSources): Labelled<RestoreStatus>[] {
  return sources
    .listStatuses()
    .flatMap(([, { restores }]) => restores)
    .filter(({ restore }) => !restore.isDrill)
    .map((status) => {
      const { namespace, name } = status.restore.owner;
      return { ...status, labels: { namespace, cluster: status.clusterName ?? '', restore: name } };
    });
}

function getRestoreState({ record: { outcome, steps, awaiting }, blockingReason }: RestoreStatus): string {
  if (outcome) return outcome.reason === 'RestoreComplete' ? 'Complete' : 'Failed';
  if (awaiting !== undefined && blockingReason?.reason !== 'ClusterNotReady') return 'NeedsConfirmation';
  return steps.length > 0 ? 'Running' : 'Pending';
}

const toSecondsSample = (ms: number | undefined): SampleValue =>
  ms === undefined || ms === Infinity ? undefined : Math.floor(ms / SECOND);

const isUnknown = ({ failure, pending }: BackupCheck): boolean => failure !== undefined || pending === true;

function buildSummaryGauge(
  name: string,
  help: string,
  getValue: (summary: SnapshotSummary) => SampleValue,
): GaugeRow<Labelled<BackupCheck>> {
  return {
    name,
    help,
    getSamples: ({ labels, summary, failure }) =>
      summary && failure === undefined ? [[labels, getValue(summary)]] : [],
    merge: Math.min,
  };
}

export const RECOVERY_GAUGES: GaugeTable = [
  ...buildGaugeTable(
    listBackups,
    [...CLUSTER_LABELS, ...TASK_NAME_LABELS],
    [
      buildSummaryGauge(
        'backup_snapshots',
        "How many of the backup's snapshots are in its buckets.",
        ({ count }) => count,
      ),
      buildSummaryGauge(
        'backup_oldest_snapshot_timestamp_seconds',
        'When its oldest snapshot began.',
        ({ oldest }) => toSecondsSample(oldest),
      ),
      buildSummaryGauge(
        'backup_newest_snapshot_timestamp_seconds',
        'When its newest snapshot began.',
        ({ newest }) => toSecondsSample(newest),
      ),
      buildSummaryGauge(
        'backup_snapshot_size_bytes',
        'The size of its newest snapshot, with every replica.',
        ({ size }) => size,
      ),
      buildSummaryGauge(
        'backup_duration_seconds',
        'How long the last successful backup took, from its snapshot on.',
        ({ duration }) => toSecondsSample(duration),
      ),
      {
        name: 'backup_snapshot_problem',
        help: "1 if the backup's snapshots have this problem.",
        labelNames: ['problem'],
        getSamples: (backup) =>
          SNAPSHOT_PROBLEMS.map((problem) => {
            const found = backup.summary?.problems.some(({ reason }) => reason === problem);
            return [{ ...backup.labels, problem }, toAlertSample(found, !isUnknown(backup))];
          }),
      },
      {
        name: 'backup_snapshots_unknown',
        help: "1 while the backup's buckets cannot be listed, or have not been since its last success.",
        getSamples: (backup) => [[backup.labels, isUnknown(backup)]],
      },
    ],
  ),
  ...buildGaugeTable(
    listHolds,
    [...CLUSTER_LABELS, 'reason', 'snapshot_tag'],
    [
      {
        name: 'snapshot_hold',
        help: `1 for each hold, labelled Active, Pending or Failed. Its reason is one of ${HOLD_REASONS.join(', ')}.`,
        labelNames: ['state'],
        getSamples: ({ labels, state }) => [[{ ...labels, state }, 1]],
      },
      {
        name: 'snapshot_hold_extra_snapshots',
        help: 'How many snapshots the backups that a hold pins have beyond their own retention.',
        getSamples: ({ labels, extraSnapshots }) => [[labels, extraSnapshots]],
      },
    ],
  ),
  ...buildGaugeTable((sources) => listClusters(sources).filter(isMonitored), CLUSTER_LABELS, [
    {
      name: 'cluster_backup_partial',
      help: '1 while its backups together omit tables or datacenters that none excludes on purpose. Absent otherwise.',
      getSamples: (cluster) => (cluster.isBackupPartial ? [[getClusterLabels(cluster), 1]] : []),
    },
  ]),
  ...buildGaugeTable(listDeadlines, CLUSTER_LABELS, [
    {
      name: 'cluster_repair_deadline_timestamp_seconds',
      help: 'The start of the last complete repair plus the grace. Absent if no table has a deadline.',
      getSamples: ({ labels, deadline }) => [[labels, toSecondsSample(deadline)]],
      merge: Math.min,
    },
    {
      name: 'cluster_repair_grace_seconds',
      help: 'The grace period that determines the repair deadline, labelled with where it came from.',
      labelNames: ['source'],
      getSamples: ({ labels, deadline, grace }) =>
        deadline === undefined ? [] : [[{ ...labels, source: grace.source }, toSecondsSample(grace.period)]],
      merge: Math.min,
    },
    {
      name: 'cluster_repair_duration_seconds',
      help: 'How long the last complete repair took, with its pauses and retries.',
      getSamples: ({ labels, last }) => [[labels, last && toSecondsSample(last.ended - last.began)]],
    },
    {
      name: 'cluster_repair_at_risk',
      help: '1 while the repair deadline is near, or no scheduled repair can meet it, and it has not passed.',
      getSamples: ({ labels, state }) => (state === 'Unknown' ? [] : [[labels, state === 'AtRisk']]),
    },
    {
      name: 'cluster_repair_deadline_unknown',
      help: "1 while no repair is known to be complete, or the history of repairs or the latest snapshot's schema cannot be read.",
      getSamples: ({ labels, state, uncertainty }) => [
        [labels, state === 'Unknown' || uncertainty !== undefined],
      ],
    },
  ]),
];

export const RESTORE_GAUGES: GaugeTable = [
  ...buildGaugeTable(
    listRestores,
    [...CLUSTER_LABELS, 'restore'],
    [
      {
        name: 'restore_state',
        help: '1, labelled Pending, NeedsConfirmation, Running, Complete or Failed.',
        labelNames: ['state'],
        getSamples: (restore) => [[{ ...restore.labels, state: getRestoreState(restore) }, 1]],
      },
      {
        name: 'restore_loaded_bytes',
        help: 'How much of the step in progress is loaded.',
        getSamples: ({ labels, observed }) => [[labels, observed?.restoreRun?.restored]],
      },
      {
        name: 'restore_size_bytes',
        help: 'How much the step in progress has to load.',
        getSamples: ({ labels, observed }) => [[labels, observed?.restoreRun?.size]],
      },
    ],
  ),
  ...buildGaugeTable(
    (sources) =>
      listClusters(sources).filter(({ owner, facts }) => !owner.scratch && facts.isPartiallyRestored),
    CLUSTER_LABELS,
    [
      {
        name: 'cluster_restore_unfinished',
        help: '1 while a restore of tables is unfinished, even if its object was deleted. Absent otherwise.',
        getSamples: (cluster) => [[getClusterLabels(cluster), 1]],
      },
    ],
  ),
];
