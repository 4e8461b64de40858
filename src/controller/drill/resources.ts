/**
 * The Kubernetes objects of a drill: their observed state, their names and labels, and which of them may be deleted.
 * Names derive from status alone, so a restarted controller repeats the same create and gets AlreadyExists.
 */
import * as z from 'zod/mini';
import { clusterRefFields } from '../../api/fields.ts';
import { DRILL_LABEL, GROUP } from '../../api/names.ts';
import type { KubeObject, ObjectMeta, Resource } from '../../clientset/types.ts';
import { getCopyName } from '../../kinds/managerdrill/copy-rules.ts';
import {
  type CurrentDrill,
  type DrillResult,
  MANAGER_DRILLS,
  type ManagerDrill,
} from '../../kinds/managerdrill/schema.ts';
import { MANAGER_RESTORES, type ManagerRestore } from '../../kinds/managerrestore/schema.ts';
import { SCYLLA_CLUSTERS } from '../../kinds/scyllacluster/schema.ts';
import { type ClusterSettings, readMetadataSettings } from '../../model/cluster-settings.ts';
import type { ClusterConfig } from '../../observer/desired/cluster-settings.ts';
import { type JsonObject, parseJson } from '../../util/json.ts';
import type { Labels } from '../../util/kube-syntax.ts';
import { HOUR, SECOND } from '../../util/time.ts';

export interface ObjectCondition {
  readonly type: string;
  readonly status?: string;
  readonly reason?: string;
  readonly message?: string;
  readonly lastTransitionTime?: string;
}

export interface ObjectWithConditions extends KubeObject {
  readonly status?: { readonly conditions?: readonly ObjectCondition[] };
}

/** An object of any cluster kind. */
export interface DrillCluster extends ObjectWithConditions {
  /** Not part of the stored object. It is set for a drill's source and for an existing scratch cluster. */
  readonly settings?: Pick<ClusterSettings, 'labels' | 'scratch'>;
  readonly spec?: JsonObject;
  readonly status?: ObjectWithConditions['status'] & {
    readonly managerId?: string;
    readonly clusterId?: string;
    /** The sum of the replicas of a ScyllaCluster's StatefulSets. */
    readonly members?: number;
  };
}

export interface Job extends ObjectWithConditions {
  readonly spec?: JsonObject;
}

export interface CronJob extends KubeObject {
  readonly spec: { readonly jobTemplate: JsonObject };
}

export interface Pod extends ObjectWithConditions {
  readonly spec?: { readonly nodeName?: string };
}

export interface NetworkPolicy extends KubeObject {
  readonly spec?: JsonObject;
}

/** scylla-operator puts both labels on the Pod of each member. Its cleanup Jobs have only the first. */
export const CLUSTER_LABEL = 'scylla/cluster';
export const RACK_LABEL = 'scylla/rack';

export const PODS: Resource<Pod> = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };
export const SERVICE_ACCOUNTS: Resource = {
  apiVersion: 'v1',
  kind: 'ServiceAccount',
  plural: 'serviceaccounts',
};
export const NETWORK_POLICIES: Resource<NetworkPolicy> = {
  apiVersion: 'networking.k8s.io/v1',
  kind: 'NetworkPolicy',
  plural: 'networkpolicies',
};
export const JOBS: Resource<Job> = { apiVersion: 'batch/v1', kind: 'Job', plural: 'jobs' };
export const CRON_JOBS: Resource<CronJob> = { apiVersion: 'batch/v1', kind: 'CronJob', plural: 'cronjobs' };
export const VOLUME_CLAIMS: Resource = {
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  plural: 'persistentvolumeclaims',
};

/** The objects that may belong to one drill. All are read from the API server, so absence proves nonexistence. */
export interface OwnedResources {
  /** The ScyllaCluster that has the name of the drill's copy. The drill may not own it. */
  readonly copy: DrillCluster | undefined;
  /**
   * The claims with the copy's name prefix. Before a copy is created, this includes claims that the drill does not own.
   */
  readonly volumes: readonly KubeObject[];
  /** The NetworkPolicy that has the copy's name. The drill may not own it. */
  readonly networkPolicy: NetworkPolicy | undefined;
  readonly restores: readonly ManagerRestore[];
  readonly jobs: readonly Job[];
}

/** What decides whether a copy may run. It is empty for an existing scratch cluster. */
export interface CopyEnvironment {
  readonly sourcePods: readonly Pod[];
  /** This member and the following are read only in the phase `Preparing`. */
  readonly copyPods: readonly Pod[];
  /** The ServiceAccount that the copy's Pods would use. */
  readonly serviceAccount?: KubeObject;
  /** The kind and name of a cluster of another kind that has the copy's name, in Kubernetes or in Manager. */
  readonly conflictingCluster?: string;
  /** The ManagerClusterConfigs that refer to the copy. */
  readonly copyConfigs?: readonly ClusterConfig[];
}

export interface ObservedDrillState extends OwnedResources, CopyEnvironment {
  readonly source: DrillCluster | undefined;
  readonly scratch: DrillCluster | undefined;
  readonly cronJobs: readonly CronJob[];
}

export interface DrillResource {
  readonly resource: Resource;
  readonly object: KubeObject;
}

/** `current` and `result` are stored in status before anything is created or removed. */
export interface DrillStep {
  /** Undefined if no drill is running. */
  readonly current: CurrentDrill | undefined;
  readonly result?: DrillResult;
  readonly create?: DrillResource;
  readonly remove?: readonly DrillResource[];
  /** The claims from which to remove the drill's label, so that no drill ever deletes them. */
  readonly release?: readonly KubeObject[];
  /** An Event to record for something that status does not store. */
  readonly notice?: { readonly reason: 'DrillRetried' | 'ResetFailed'; readonly message: string };
}

export const findTrueCondition = (
  { status }: ObjectWithConditions,
  type: string,
): ObjectCondition | undefined =>
  status?.conditions?.find((condition) => condition.type === type && condition.status === 'True');

/** Distinguishes the objects of the current attempt from those of earlier attempts. */
const ATTEMPT_LABEL = `${GROUP}/drill-attempt`;

/** `reset` empties an existing scratch cluster before the restore, and `clear` afterwards. */
export type JobPurpose = 'reset' | 'check' | 'clear';

/** On a reset Job, its drill's clusters as JSON. A stored format. */
export const RESET_RECORD_ANNOTATION = `${GROUP}/drill-clusters`;
const resetRecordSchema = z.object({
  source: z.object(clusterRefFields),
  scratch: z.object(clusterRefFields),
});
type ResetRecord = z.infer<typeof resetRecordSchema>;

/** Why a scratch cluster may still contain restored data. */
export interface ResetFailure extends ResetRecord {
  readonly cause: string;
}

/** Defined for a completed reset Job. While that exists, its scratch cluster may contain restored data. */
export const getResetRecord = (job: Job): ResetRecord | undefined =>
  findTrueCondition(job, 'Complete') &&
  resetRecordSchema.safeParse(parseJson(job.metadata.annotations?.[RESET_RECORD_ANNOTATION] ?? '')).data;

export const getClearJobName = (resetJob: Job): string => resetJob.metadata.name.replace(/reset$/, 'clear');

export const findClearJob = (resetJob: Job, jobs: readonly Job[]): Job | undefined =>
  jobs.find(({ metadata }) => metadata.name === getClearJobName(resetJob));

const CLEAR_JOB_TIMEOUT = 12 * HOUR;

/** Undefined unless `clearJob` has failed or timed out. */
export function describeClearFailure(clearJob: Job, now: number): string | undefined {
  const { name, creationTimestamp = '' } = clearJob.metadata;
  if (findTrueCondition(clearJob, 'Failed')) return `Job ${name} failed`;
  return now - Date.parse(creationTimestamp) > CLEAR_JOB_TIMEOUT
    ? `Job ${name} did not end in time`
    : undefined;
}

const getAttemptId = ({ startedAt, attempt }: CurrentDrill): string =>
  `${Math.floor(Date.parse(startedAt) / SECOND)}-${attempt}`;

/** scylla-operator names a claim `data-<cluster>-<datacenter>-<rack>-<number>`. */
export const getVolumePrefix = (drill: string): string => `data-${getCopyName(drill)}-`;

export const getDrillRestoreName = ({ metadata }: ManagerDrill, current: CurrentDrill): string =>
  `${metadata.name}-${getAttemptId(current)}`;

export const getJobName = (drill: ManagerDrill, current: CurrentDrill, purpose: JobPurpose): string =>
  `${getDrillRestoreName(drill, current)}-${purpose}`;

export const buildDrillLabels = ({ metadata }: ManagerDrill, current: CurrentDrill): Labels => ({
  [DRILL_LABEL]: metadata.name,
  [ATTEMPT_LABEL]: getAttemptId(current),
});

export function buildDrillMetadata(
  drill: ManagerDrill,
  current: CurrentDrill,
  name: string,
  labels: Labels = {},
): ObjectMeta {
  const { namespace, name: owner, uid = '' } = drill.metadata;
  const { apiVersion, kind } = MANAGER_DRILLS;
  return {
    namespace,
    name,
    labels: { ...labels, ...buildDrillLabels(drill, current) },
    ownerReferences: [{ apiVersion, kind, name: owner, uid, controller: true }],
  };
}

export const getDrillName = ({ metadata }: KubeObject): string | undefined => metadata.labels?.[DRILL_LABEL];

/** A drill's own copy has no config, so its annotation decides. */
export const isScratch = ({ metadata, settings }: KubeObject & Pick<DrillCluster, 'settings'>): boolean =>
  (settings ?? readMetadataSettings(metadata)).scratch === true;

/** A copy has the drill's label and the scratch annotation. Removing either prevents its deletion. */
export const isCopyOf = (drill: string, cluster: KubeObject): boolean =>
  getDrillName(cluster) === drill && isScratch(cluster);

export const isOfAttempt = ({ metadata }: KubeObject, current: CurrentDrill): boolean =>
  metadata.labels?.[ATTEMPT_LABEL] === getAttemptId(current);

/** Returns every object that `drill` has created, except those that `activeAttempt` still uses. */
export function findStaleResources(
  drill: string,
  owned: OwnedResources,
  activeAttempt?: CurrentDrill,
): DrillResource[] {
  const { copy, volumes, networkPolicy, restores, jobs } = owned;
  const toOwnedResources = (resource: Resource, objects: readonly KubeObject[]): DrillResource[] =>
    objects.filter((object) => getDrillName(object) === drill).map((object) => ({ resource, object }));
  const stale = [
    ...toOwnedResources(MANAGER_RESTORES, restores),
    ...toOwnedResources(JOBS, jobs),
    ...toOwnedResources(SCYLLA_CLUSTERS, copy && isCopyOf(drill, copy) ? [copy] : []),
  ].filter(({ object }) => !activeAttempt || !isOfAttempt(object, activeAttempt));
  // The volumes and the NetworkPolicy are in use while any cluster of that name exists.
  if (copy) return stale;
  const staleVolumes = toOwnedResources(VOLUME_CLAIMS, volumes);
  // A claim outlasts the Pod that mounts it, so no Pod is left to isolate once the claims are gone.
  const isPolicyStale = networkPolicy && !activeAttempt && staleVolumes.length === 0;
  return [
    ...stale,
    ...staleVolumes,
    ...toOwnedResources(NETWORK_POLICIES, isPolicyStale ? [networkPolicy] : []),
  ];
}

/** The claims that still have the drill's label, although a user has taken over their cluster. */
export const findKeptVolumes = (drill: string, { copy, volumes }: OwnedResources): KubeObject[] =>
  copy && !isCopyOf(drill, copy) ? volumes.filter((volume) => getDrillName(volume) === drill) : [];
