/** Result types of `report`. Times are milliseconds since the epoch, in Manager's clock. */
import { compareStrings } from '../../util/format.ts';
import {
  AUDIT_OUTCOMES,
  type AuditOutcome,
  getWorstOutcome,
  type IntervalCompliance,
  type TimePeriod,
} from './interval-compliance.ts';

export interface AuditParameters {
  readonly period: TimePeriod;
  /** Recovery point objective: the maximum allowed time without a successful snapshot. */
  readonly rpo: number;
}

export interface WithNotes<T> {
  readonly value: T;
  readonly notes: readonly string[];
}

export interface AuditedRunFailure {
  readonly time: number;
  /** As `type/name`. */
  readonly task: string;
  readonly cause: string;
}

export interface AuditedDrill {
  readonly drill: string;
  /** End time of the drill. */
  readonly time: number;
  /** `slow`: it restored, but took longer than the drill allows. */
  readonly result: 'passed' | 'slow' | 'failed';
  readonly snapshotTag?: string;
  readonly bytes?: number;
  readonly restoreTime?: number;
  readonly check?: string;
  readonly message?: string;
}

export interface DrillCompliance {
  readonly outcome: AuditOutcome;
  /** The results within the period, oldest first. */
  readonly results: readonly AuditedDrill[];
  /** Some of the period is unknown, other than the time before a new drill's first result. */
  readonly hasUnknownTime: boolean;
}

export interface AuditedCluster {
  /** `namespace/name`, or its name in Manager if it has no object. */
  readonly cluster: string;
  readonly kind?: string;
  readonly clusterId?: string;
  /** Undefined if the cluster is declared to need no backups. */
  readonly snapshots: IntervalCompliance | undefined;
  /** Undefined if none of its tables has a deadline. */
  readonly repairs: IntervalCompliance | undefined;
  /** The source of `repairs.limit`. */
  readonly graceSource?: string;
  /** Undefined if no drill is declared. */
  readonly drills: DrillCompliance | undefined;
  /** Oldest first. Undefined if the runs could not be read. */
  readonly failedRuns: readonly AuditedRunFailure[] | undefined;
  /** Some of the cluster's life in the period is unknown, other than the wait for its first backup or repair. */
  readonly hasUnknownTime: boolean;
  /** Explanatory notes, as complete sentences. */
  readonly notes: readonly string[];
  /** The error from reading its history from Manager. */
  readonly error?: string;
}

export interface FleetAudit extends AuditParameters {
  readonly madeAt: number;
  readonly managerVersion: string;
  /** Sorted by outcome, most severe first. */
  readonly clusters: readonly AuditedCluster[];
}

export const AUDIT_CRITERIA = ['snapshots', 'drills', 'repairs'] as const;
export type AuditCriterion = (typeof AUDIT_CRITERIA)[number];

export const getClusterOutcome = (cluster: AuditedCluster): AuditOutcome =>
  getWorstOutcome(AUDIT_CRITERIA.flatMap((criterion) => cluster[criterion]?.outcome ?? []));

export const compareClustersByOutcome = (a: AuditedCluster, b: AuditedCluster): number =>
  AUDIT_OUTCOMES.indexOf(getClusterOutcome(a)) - AUDIT_OUTCOMES.indexOf(getClusterOutcome(b)) ||
  compareStrings(a.cluster, b.cluster);

/** Cluster counts by outcome. `none` counts the clusters that the criterion does not apply to. */
export type OutcomeCounts = Readonly<Record<AuditOutcome | 'none', number>>;

/** Counts the outcomes for `criterion`, or the overall outcomes if it is undefined. */
export function countOutcomes({ clusters }: FleetAudit, criterion?: AuditCriterion): OutcomeCounts {
  const counts = { met: 0, missed: 0, unknown: 0, none: 0 };
  for (const cluster of clusters)
    counts[criterion ? (cluster[criterion]?.outcome ?? 'none') : getClusterOutcome(cluster)] += 1;
  return counts;
}

export function getMaxRestoreTime({ drills }: AuditedCluster): number | undefined {
  const times = drills?.results.flatMap(({ restoreTime }) => restoreTime ?? []) ?? [];
  return times.length > 0 ? Math.max(...times) : undefined;
}

export const countPassedDrills = ({ results }: DrillCompliance): number =>
  results.filter(({ result }) => result === 'passed').length;
