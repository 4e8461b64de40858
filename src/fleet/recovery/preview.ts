/** Previews the recovery of each cluster. Performs no writes. */
import { RECOVERY_LABEL } from '../../api/names.ts';
import { parseTagTime } from '../../api/values.ts';
import { describePassedOver } from '../../backup/choose-snapshot.ts';
import type { Clientset } from '../../clientset/types.ts';
import type { ManagerRestore } from '../../kinds/managerrestore/schema.ts';
import type { ObservedNode } from '../../model/index.ts';
import { describeOwner } from '../../model/names.ts';
import { getOwnedCluster, readClusterState } from '../../observer/cluster-state.ts';
import { getOwnerRef } from '../../observer/desired/source.ts';
import { createReadCache } from '../../snapshots/listing.ts';
import { mapParallel } from '../../util/concurrency.ts';
import { formatBytes, formatCount } from '../../util/format.ts';
import { formatTimestamp, SECOND } from '../../util/time.ts';
import type { Fleet } from '../fleet.ts';
import { ManagerCircuitBreaker } from '../manager-reads.ts';
import { getClusterBuckets, type ResolvedCluster } from '../resolve-cluster.ts';
import type { RestoreRequest } from '../restore/propose.ts';
import { checkCapacity } from './capacity.ts';
import type { RecoveryEntry } from './file.ts';
import {
  describeEarlierRecovery,
  describeRestoreFailure,
  findRecoveryRestore,
  getRecoveryRestoreName,
  START_TIMEOUT,
} from './restore-object.ts';
import { proposeRecovery, RecoveryProblemError } from './source-snapshot.ts';
import type { RecoveryProblem, RecoveryTarget } from './targets.ts';

export interface RecoveryContext extends Pick<RestoreRequest, 'content' | 'before'> {
  readonly fleet: Fleet;
  readonly kube: Clientset;
  readonly signal: AbortSignal;
}

/**
 * A preview has one of the first five. `NotStarted` follows an interruption, and `Unknown` an error after which the
 * restore may exist.
 */
export type RecoveryResult =
  'Ready' | 'Blocked' | 'InProgress' | 'Complete' | 'Failed' | 'NotStarted' | 'Unknown';

/** Plain data, which `-o json` prints as it is. */
export interface ClusterRecovery {
  readonly name: string;
  readonly priority: number;
  readonly result: RecoveryResult;
  /** The cluster's object, as `Kind namespace/name`. */
  readonly target?: string;
  readonly targetNodes?: number;
  readonly snapshot?: {
    readonly tag: string;
    readonly takenAt: string;
    readonly clusterId: string;
    readonly size: number;
  };
  /** Undefined if the file has no restore speed for the cluster. */
  readonly estimate?: { readonly seconds: number; readonly basis: string };
  /** The ManagerRestore that exists, or that would be created. */
  readonly restore?: ManagerRestore;
  readonly problems: readonly RecoveryProblem[];
  readonly warnings: readonly string[];
}

type RecoveryDetails = Omit<ClusterRecovery, 'name' | 'priority' | 'estimate'>;

const buildBlocked = (...problems: RecoveryProblem[]): RecoveryDetails => ({
  result: 'Blocked',
  problems,
  warnings: [],
});

function estimateRestore(
  { restoreSpeed }: RecoveryEntry,
  size: number | undefined,
): ClusterRecovery['estimate'] {
  if (!restoreSpeed || size === undefined) return undefined;
  const { bytesPerSecond, measuredBy = 'the file', measuredAt } = restoreSpeed;
  return {
    seconds: Math.ceil(size / bytesPerSecond),
    basis: `${formatBytes(bytesPerSecond)}/s by ${measuredBy}${measuredAt ? ` at ${measuredAt}` : ''}`,
  };
}

async function readTarget(
  { fleet, signal }: RecoveryContext,
  { entry, objects }: RecoveryTarget,
): Promise<ResolvedCluster> {
  const [first] = objects;
  if (!first) {
    const message = `no cluster object has the name ${entry.name}; create it, or change the name in the file`;
    throw new RecoveryProblemError('TargetNotFound', message);
  }
  if (new Set(objects.map((item) => fleet.objectIndex.getKey(item))).size > 1) {
    const message = `${objects.map((item) => item.kind).join(' and ')} both have this name; give the name in Manager`;
    throw new RecoveryProblemError('AmbiguousTarget', message);
  }
  const { plannedState } = await readClusterState(fleet.objectIndex.getKey(first), fleet, {}, signal);
  const object = objects.find(({ metadata }) => getOwnedCluster(plannedState, metadata.uid).ok) ?? first;
  const owned = getOwnedCluster(plannedState, object.metadata.uid);
  if (owned.ok) return { fleet, object, plannedState };
  throw new RecoveryProblemError('TargetNotReady', `${describeOwner(getOwnerRef(object))} ${owned.error}`);
}

/** Why `restore`, which an earlier run created, is not what this run asks for. */
function findMismatch(
  { content, before = Infinity }: RecoveryContext,
  { clusterIds }: RecoveryEntry,
  { metadata, spec, status }: ManagerRestore,
  nodes: readonly ObservedNode[],
): string | undefined {
  const sourceId = spec.source?.clusterId ?? '';
  if (!clusterIds.includes(sourceId)) return `is from cluster ID ${sourceId}, which the file does not give`;
  if (spec.content !== content) return `has the content ${spec.content}`;
  if ((parseTagTime(spec.snapshotTag ?? '') ?? 0) > before)
    return `is from ${spec.snapshotTag}, which is later than --before`;
  const hostId = metadata.labels?.[RECOVERY_LABEL];
  return status?.phase === 'Complete' && hostId && !nodes.some((node) => node.hostId === hostId)
    ? `is complete, but the node ${hostId} that it restored has left the cluster`
    : undefined;
}

function previewExistingRestore(
  entry: RecoveryEntry,
  restore: ManagerRestore,
  mismatch: string | undefined,
): RecoveryDetails {
  const { spec, status: { phase, snapshot } = {} } = restore;
  if (mismatch) return { ...buildBlocked(describeEarlierRecovery(restore, mismatch)), restore };
  const tag = spec.snapshotTag ?? '';
  return {
    result: phase === 'Complete' || phase === 'Failed' ? phase : 'InProgress',
    snapshot: {
      tag,
      takenAt: formatTimestamp(parseTagTime(tag) ?? 0),
      clusterId: spec.source?.clusterId ?? '',
      size: snapshot?.size ?? entry.size ?? 0,
    },
    restore,
    problems: phase === 'Failed' ? [describeRestoreFailure(restore)] : [],
    warnings: [],
  };
}

async function previewNewRestore(
  { fleet, kube, content, before, signal }: RecoveryContext,
  entry: RecoveryEntry,
  target: ResolvedCluster,
  nodes: readonly ObservedNode[],
): Promise<RecoveryDetails> {
  const locations = entry.buckets?.length ? entry.buckets : getClusterBuckets(target).locations;
  if (locations.length === 0) {
    const message = 'neither the file nor a backup of the target names a bucket; set buckets in the file';
    throw new RecoveryProblemError('NoBucket', message);
  }
  const targetHostIds = nodes.map(({ hostId }) => hostId).filter(Boolean);
  const metadata = {
    ...getRecoveryRestoreName(target.object),
    labels: { [RECOVERY_LABEL]: targetHostIds[0] ?? '' },
  };
  const notAfter = fleet.clock.now() + START_TIMEOUT;
  const { manifest, preview, outlook, rejectionReason } = await proposeRecovery(
    { fleet, wrapReader: createReadCache(), signal },
    { entry, target, targetHostIds, locations, metadata, content, before, notAfter },
  );
  const { tag, takenAt, clusterId } = preview.snapshot;
  const problems = [
    ...preview.problems.map(({ reason, message, remedy, command }) => ({
      reason,
      message: `${message}; ${remedy}: ${command}`,
    })),
    ...(rejectionReason ? [{ reason: 'Rejected', message: rejectionReason }] : []),
  ];
  const capacityWarnings = await checkCapacity(
    kube,
    { object: target.object, nodeCount: nodes.length },
    preview,
    signal,
  );
  return {
    result: problems.length > 0 ? 'Blocked' : 'Ready',
    snapshot: { tag, takenAt, clusterId, size: preview.size },
    restore: manifest,
    problems,
    warnings: [
      ...describePassedOver(preview.selection).map((text) => `passed over ${text}`),
      ...(preview.selection?.warnings ?? []),
      ...preview.warnings,
      ...(content === 'Tables' && preview.tablesPastGrace.length > 0
        ? [
            `deleted rows can return in ${formatCount(preview.tablesPastGrace.length, 'table')}, whose tombstones may have expired`,
          ]
        : []),
      ...capacityWarnings,
      ...outlook,
    ],
  };
}

async function previewCluster(
  context: RecoveryContext,
  recoveryTarget: RecoveryTarget,
): Promise<RecoveryDetails> {
  const { fleet, kube, signal } = context;
  const { entry, problems } = recoveryTarget;
  if (problems.length > 0) return buildBlocked(...problems);
  try {
    const target = await readTarget(context, recoveryTarget);
    const existing = await findRecoveryRestore(kube, target.object, signal);
    const isInProgress = existing && !['Complete', 'Failed'].includes(existing.status?.phase ?? '');
    // A restore in progress counts towards `--parallel` even while its nodes do not respond.
    const nodes = await fleet.manager
      .forCluster(getClusterBuckets(target).clusterId)
      .listNodes(signal)
      .catch((error: unknown) => {
        if (!isInProgress) throw error;
        return [];
      });
    const details = existing
      ? previewExistingRestore(entry, existing, findMismatch(context, entry, existing, nodes))
      : await previewNewRestore(context, entry, target, nodes);
    return { target: describeOwner(getOwnerRef(target.object)), targetNodes: nodes.length, ...details };
  } catch (error) {
    if (!(error instanceof RecoveryProblemError)) throw error;
    return buildBlocked({ reason: error.reason, message: error.message });
  }
}

/** In the order of `targets`. A failed read blocks only its own cluster. */
export function previewRecovery(
  context: RecoveryContext,
  targets: readonly RecoveryTarget[],
  onPreviewed: () => void,
): Promise<ClusterRecovery[]> {
  const circuitBreaker = new ManagerCircuitBreaker();
  return mapParallel(
    targets,
    async (target): Promise<ClusterRecovery> => {
      const { name, priority = 0 } = target.entry;
      const result = await circuitBreaker.run(previewCluster(context, target), context.signal);
      const details = result.ok
        ? result.value
        : buildBlocked({ reason: 'ReadFailed', message: result.error });
      onPreviewed();
      return { name, priority, ...details, estimate: estimateRestore(target.entry, details.snapshot?.size) };
    },
    context.fleet.clock,
  );
}

/** In milliseconds. Undefined if unknown. A restore in progress counts with the part that it has left. */
export function estimateRemainingTime({ estimate, restore }: ClusterRecovery): number | undefined {
  return estimate && estimate.seconds * SECOND * (1 - (restore?.status?.percentDone ?? 0) / 100);
}
