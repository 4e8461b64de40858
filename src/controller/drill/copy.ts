/** Plans the creation of a drill's copy, until it is available. */
import { findCopyProblem, getCopyName } from '../../kinds/managerdrill/copy-rules.ts';
import type { CurrentDrill, ManagerDrill } from '../../kinds/managerdrill/schema.ts';
import { SCYLLA_CLUSTERS } from '../../kinds/scyllacluster/schema.ts';
import { describeOwner } from '../../model/names.ts';
import type { ClusterConfig } from '../../observer/desired/cluster-settings.ts';
import type { PlanSettings } from '../../observer/settings.ts';
import { buildScratchCopy, wouldMount } from './builders.ts';
import { buildNetworkPolicy } from './network-policy.ts';
import {
  type DrillCluster,
  type DrillResource,
  findTrueCondition,
  getDrillName,
  isCopyOf,
  NETWORK_POLICIES,
  type ObservedDrillState,
} from './resources.ts';
import {
  describeUnscheduledMember,
  excludeSourceNodes,
  findStartupFailure,
  SCHEDULING_TIMEOUT,
} from './scheduling.ts';
import type { DrillFailure } from './scratch-validation.ts';

export interface DrillStepInput {
  readonly drill: ManagerDrill;
  readonly current: CurrentDrill;
  readonly observed: ObservedDrillState;
  readonly settings: Pick<PlanSettings, 'selects' | 'namespace'>;
  readonly now: number;
}

type CopyState =
  | { readonly state: 'available' }
  | { readonly state: 'pending'; readonly waitingFor: string; readonly create?: DrillResource }
  | { readonly state: 'failed'; readonly failure: DrillFailure };

/** Why the config of a copy prevents the drill. It may still give the copy credentials. */
function describeConfigConflict({ owner, overrides, error }: ClusterConfig): string | undefined {
  const { register, scratch, paused, adopt, suspendUntil, deletionPolicy = 'Delete' } = overrides;
  const conflicts = {
    'is invalid': error !== undefined,
    'sets register to false': register === false,
    'sets scratch to false': scratch === false,
    'sets deletionPolicy': deletionPolicy !== 'Delete',
    'has the paused annotation': paused === true,
    'has the adopt annotation': adopt !== undefined,
    'has the suspend-until annotation': suspendUntil !== undefined,
  };
  const [cause] = Object.entries(conflicts).find(([, isConflict]) => isConflict) ?? [];
  return cause && `${describeOwner(owner)} refers to the copy, and ${cause}; correct or delete it`;
}

function findConflict({ drill, observed }: DrillStepInput, source: DrillCluster): DrillFailure | undefined {
  const { name } = drill.metadata;
  const { copy, networkPolicy, serviceAccount, conflictingCluster, volumes } = observed;
  const buildConflict = (description: string, advice = 'delete it, or rename the drill'): DrillFailure => ({
    reason: 'Conflict',
    message: `${description} is not this drill's; ${advice}`,
  });
  if (copy && !isCopyOf(name, copy)) return buildConflict(`ScyllaCluster ${copy.metadata.name}`);
  if (conflictingCluster)
    return buildConflict(`${conflictingCluster}, which has the copy's name,`, 'rename the drill');
  const configConflict = observed.copyConfigs?.map(describeConfigConflict).find(Boolean);
  if (configConflict) return { reason: 'Conflict', message: configConflict };
  if (networkPolicy && getDrillName(networkPolicy) !== name)
    return buildConflict(`NetworkPolicy ${networkPolicy.metadata.name}`);
  if (copy) return undefined;
  // The operator copies a cluster's labels to its ServiceAccount, which may outlast the previous copy briefly.
  if (serviceAccount && getDrillName(serviceAccount) !== name)
    return buildConflict(
      `ServiceAccount ${serviceAccount.metadata.name}, which the operator would delete with the copy,`,
      'move its annotations to spec.scratch.copyOfSource.annotations, and delete it',
    );
  const volume = volumes.find((item) => wouldMount(name, source, item));
  return (
    volume && buildConflict(`PersistentVolumeClaim ${volume.metadata.name}, on which the copy would start,`)
  );
}

/** The objects of earlier attempts are already deleted. */
export function planCopy(input: DrillStepInput, source: DrillCluster): CopyState {
  const { drill, current, observed, settings, now } = input;
  const { copy, networkPolicy, sourcePods, copyPods } = observed;
  const { copyOfSource = {} } = drill.spec.scratch;
  const problem =
    findCopyProblem(drill.metadata.name, copyOfSource, source.spec) ?? findConflict(input, source);
  if (problem) return { state: 'failed', failure: problem };

  const pending = {
    state: 'pending',
    waitingFor: `ScyllaCluster ${getCopyName(drill.metadata.name)} to become available`,
  } as const;
  if (!networkPolicy) {
    const object = buildNetworkPolicy(drill, settings.namespace);
    return { ...pending, create: { resource: NETWORK_POLICIES, object } };
  }
  if (copy) {
    if (copy.metadata.deletionTimestamp) return pending;
    if (findTrueCondition(copy, 'Available') && !findTrueCondition(copy, 'Progressing'))
      return { state: 'available' };
    const failure = findStartupFailure(copy, copyPods, now);
    return failure ? { state: 'failed', failure } : pending;
  }
  const unscheduledMember = describeUnscheduledMember(source, sourcePods);
  if (unscheduledMember) {
    const message = `no copy was created, because ${unscheduledMember}`;
    return now - Date.parse(current.startedAt) < SCHEDULING_TIMEOUT
      ? { state: 'pending', waitingFor: `the source's Pods to be scheduled: ${unscheduledMember}` }
      : { state: 'failed', failure: { reason: 'SourceUnschedulable', message } };
  }
  const placement = excludeSourceNodes(copyOfSource.placement ?? {}, sourcePods);
  const object = buildScratchCopy(drill, current, source, { placement, isInShard: settings.selects });
  return { ...pending, create: { resource: SCYLLA_CLUSTERS, object } };
}
