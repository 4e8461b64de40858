/** Builds the objects that a drill creates: the scratch cluster, the ManagerRestore and the Jobs. */
import { ANNOTATIONS, DRILL_LABEL } from '../../api/names.ts';
import { getRecordAt } from '../../api/schema-validation.ts';
import type { KubeObject } from '../../clientset/types.ts';
import {
  getCopyName,
  getDatacenterName,
  getRacks,
  listStatefulSetNames,
} from '../../kinds/managerdrill/copy-rules.ts';
import type { CopyOfSource, CurrentDrill, ManagerDrill } from '../../kinds/managerdrill/schema.ts';
import { MANAGER_RESTORES, type ManagerRestore } from '../../kinds/managerrestore/schema.ts';
import { SCYLLA_CLUSTERS } from '../../kinds/scyllacluster/schema.ts';
import { asArray, filterRecords, isRecord, type JsonObject } from '../../util/json.ts';
import type { Labels } from '../../util/kube-syntax.ts';
import {
  buildDrillLabels,
  buildDrillMetadata,
  type CronJob,
  type DrillCluster,
  getDrillRestoreName,
  getJobName,
  type Job,
  type JobPurpose,
  JOBS,
  RESET_RECORD_ANNOTATION,
} from './resources.ts';

const SPEC_FIELDS = [
  'version',
  'repository',
  'agentVersion',
  'agentRepository',
  'imagePullSecrets',
  'developerMode',
  'cpuset',
  'sysctls',
];
const NETWORK_FIELDS = ['dnsPolicy', 'ipFamilyPolicy', 'ipFamilies'];
const RACK_FIELDS = ['name', 'resources', 'agentResources', 'scyllaConfig', 'scyllaAgentConfig'];
/** A claim or a hostPath would be shared with the source. These volume types are read-only or private to one Pod. */
const PRIVATE_VOLUMES = ['secret', 'configMap', 'projected', 'downwardAPI', 'emptyDir', 'ephemeral'];
/** On Azure, a Pod gets its service account's access to buckets only if it has this label. */
const POD_LABELS = ['azure.workload.identity/use'];

const pickFields = (object: JsonObject, fields: readonly string[]): JsonObject =>
  Object.fromEntries(Object.entries(object).filter(([field]) => fields.includes(field)));

const isPrivateVolume = (volume: JsonObject): boolean =>
  PRIVATE_VOLUMES.some((type) => type in volume) || getRecordAt(volume, 'csi').readOnly === true;

function copyRack(rack: JsonObject, overrides: CopyOfSource, labels: Labels): JsonObject {
  const { membersPerRack, placement, resources, storageClassName } = overrides;
  const all = filterRecords(rack.volumes);
  const shared = new Set(all.filter((volume) => !isPrivateVolume(volume)).map(({ name }) => name));
  const removeSharedVolumes = (list: unknown): JsonObject[] =>
    filterRecords(list).filter(({ name }) => !shared.has(name));
  return {
    ...pickFields(rack, RACK_FIELDS),
    members: membersPerRack ?? rack.members,
    placement,
    ...(resources && { resources }),
    // The operator puts these labels on the claims, which it leaves behind when the cluster is deleted.
    storage: {
      ...pickFields(getRecordAt(rack, 'storage'), ['capacity', 'storageClassName']),
      ...(storageClassName && { storageClassName }),
      metadata: { labels },
    },
    volumes: removeSharedVolumes(all),
    volumeMounts: removeSharedVolumes(rack.volumeMounts),
    agentVolumeMounts: removeSharedVolumes(rack.agentVolumeMounts),
  };
}

/**
 * From 3.7, Manager restores nothing into a cluster whose Alternator requires keys that Manager lacks. So the copy
 * requires them only if the source does. For the operator, `port` disables authorization unless the spec says
 * otherwise.
 */
function copyAlternator(alternator: JsonObject): JsonObject {
  const isAuthorizationDisabled = alternator.insecureDisableAuthorization ?? Boolean(alternator.port);
  return {
    ...pickFields(alternator, ['writeIsolation']),
    ...(isAuthorizationDisabled === true && { insecureDisableAuthorization: true }),
  };
}

/**
 * The source's labels could make a GitOps tool or a Service select the copy. So it gets only those needed to match this
 * daemon's `--selector`.
 */
function selectShardLabels(
  { metadata, settings }: DrillCluster,
  isInShard: (labels: Labels) => boolean,
): Labels {
  let kept = settings?.labels ?? metadata.labels ?? {};
  for (const key of Object.keys(kept)) {
    const reduced = Object.fromEntries(Object.entries(kept).filter(([item]) => item !== key));
    if (isInShard(reduced)) kept = reduced;
  }
  return kept;
}

interface CopyParameters {
  /** The placement of every rack. */
  readonly placement: JsonObject;
  readonly isInShard: (labels: Labels) => boolean;
}

/**
 * Builds a copy of the source ScyllaCluster that cannot join its ring, receive its traffic or write to its volumes.
 * Fields are copied by an allowlist from scylla-operator 1.17.1 and 1.24.0, so a field that a later release adds is
 * omitted until it has been reviewed.
 */
export function buildScratchCopy(
  drill: ManagerDrill,
  current: CurrentDrill,
  source: DrillCluster,
  { placement, isInShard }: CopyParameters,
): DrillCluster {
  const { annotations, ...overrides } = drill.spec.scratch.copyOfSource ?? {};
  const { spec = {} } = source;
  const labels = buildDrillLabels(drill, current);
  return {
    apiVersion: SCYLLA_CLUSTERS.apiVersion,
    kind: SCYLLA_CLUSTERS.kind,
    metadata: {
      ...buildDrillMetadata(
        drill,
        current,
        getCopyName(drill.metadata.name),
        selectShardLabels(source, isInShard),
      ),
      annotations: { ...annotations, [ANNOTATIONS.scratch]: 'true' },
    },
    spec: {
      ...pickFields(spec, SPEC_FIELDS),
      network: pickFields(getRecordAt(spec, 'network'), NETWORK_FIELDS),
      // Manager restores Alternator's tables through its API, so that stays on, with none of its exposure.
      alternator: isRecord(spec.alternator) ? copyAlternator(spec.alternator) : undefined,
      // Without labels of their own, Pods get the cluster's.
      podMetadata: {
        labels: { ...pickFields(getRecordAt(spec, 'podMetadata', 'labels'), POD_LABELS), ...labels },
      },
      datacenter: {
        // The restored keyspaces name the source's datacenter in their replication, so the copy's must have that name.
        name: getDatacenterName(spec),
        racks: getRacks(spec).map((rack) => copyRack(rack, { ...overrides, placement }, labels)),
      },
    },
  };
}

/** Whether a node of the copy would start on this claim. */
export function wouldMount(drill: string, source: DrillCluster, { metadata: { name } }: KubeObject): boolean {
  return listStatefulSetNames(drill, source.spec).some(
    (item) => name.replace(/-\d+$/, '') === `data-${item}`,
  );
}

export function buildDrillRestore(drill: ManagerDrill, current: CurrentDrill): ManagerRestore {
  const { source, keyspace, method } = drill.spec;
  return {
    apiVersion: MANAGER_RESTORES.apiVersion,
    kind: MANAGER_RESTORES.kind,
    metadata: buildDrillMetadata(drill, current, getDrillRestoreName(drill, current)),
    spec: {
      clusterRef: current.scratch,
      source: current.sourceId ? { clusterId: current.sourceId } : { clusterRef: source.clusterRef },
      snapshot: { latest: true },
      // Tables alone would be loaded on top of old data and pass. The schema fails on a cluster that is not empty.
      content: 'SchemaAndTables',
      keyspace,
      method,
      // When a snapshot is purged during a run, Manager reports that cause only on the next retry.
      numRetries: 2,
      retryWait: '1m',
    },
  };
}

interface JobParameters {
  readonly purpose: JobPurpose;
  readonly host: string;
  /** Empty if no snapshot has been chosen yet. */
  readonly tag: string;
}

function withVariables(containers: unknown, variables: Readonly<Record<string, string>>): JsonObject[] {
  const injected = Object.entries(variables).map(([name, value]) => ({ name, value }));
  const isInjected = (entry: unknown): boolean =>
    isRecord(entry) && injected.some(({ name }) => name === entry.name);
  // The injected variables come first, so that the template's own variables can refer to them.
  return filterRecords(containers).map((container) => ({
    ...container,
    env: [...injected, ...asArray(container.env).filter((item) => !isInjected(item))],
  }));
}

const getPodLabels = (jobSpec: JsonObject): JsonObject =>
  getRecordAt(jobSpec, 'template', 'metadata', 'labels');

function buildJobSpec(
  spec: JsonObject,
  podLabels: JsonObject,
  variables: Readonly<Record<string, string>>,
): JsonObject {
  const pod = getRecordAt(spec, 'template', 'spec');
  const podSpec = {
    ...pod,
    initContainers: withVariables(pod.initContainers, variables),
    containers: withVariables(pod.containers, variables),
  };
  const podMetadata = { ...getRecordAt(spec, 'template', 'metadata'), labels: podLabels };
  return { ...spec, template: { metadata: podMetadata, spec: podSpec } };
}

/** The image, the command and the service account all come from the CronJob, so a drill cannot choose them. */
export function buildDrillJob(
  cronJob: CronJob,
  drill: ManagerDrill,
  current: CurrentDrill,
  { purpose, host, tag }: JobParameters,
): Job {
  const { jobTemplate } = cronJob.spec;
  const { labels, annotations } = getRecordAt(jobTemplate, 'metadata') as {
    labels?: Labels;
    annotations?: Labels;
  };
  // Kubernetes could otherwise delete the Job before its outcome is read.
  const { ttlSecondsAfterFinished, ...spec } = getRecordAt(jobTemplate, 'spec');
  // The copy's NetworkPolicy admits Pods by this label.
  const podLabels = { ...getPodLabels(spec), [DRILL_LABEL]: drill.metadata.name };
  const { ownerReferences, ...metadata } = buildDrillMetadata(
    drill,
    current,
    getJobName(drill, current, purpose),
    labels,
  );
  const record = JSON.stringify({ source: drill.spec.source.clusterRef, scratch: current.scratch });
  return {
    apiVersion: JOBS.apiVersion,
    kind: JOBS.kind,
    metadata: {
      ...metadata,
      // The Jobs that empty the scratch cluster must outlive a deleted drill.
      ownerReferences: purpose === 'check' ? ownerReferences : undefined,
      annotations: purpose === 'reset' ? { ...annotations, [RESET_RECORD_ANNOTATION]: record } : annotations,
    },
    spec: buildJobSpec(spec, podLabels, { SCRATCH_HOST: host, SNAPSHOT_TAG: tag }),
  };
}

/** The API server adds these Pod labels and the selector, and refuses a Job that has another Job's. */
const GENERATED_LABEL = /^(batch\.kubernetes\.io\/)?(controller-uid|job-name)$/;

/** Builds a Job that runs `resetJob` again. */
export function buildRepeatedJob(resetJob: Job, name: string, host: string): Job {
  const {
    namespace,
    labels,
    annotations: { [RESET_RECORD_ANNOTATION]: record, ...annotations } = {},
  } = resetJob.metadata;
  const { selector, manualSelector, ...spec } = resetJob.spec ?? {};
  const podLabels = Object.entries(getPodLabels(spec)).filter(([key]) => !GENERATED_LABEL.test(key));
  return {
    apiVersion: JOBS.apiVersion,
    kind: JOBS.kind,
    metadata: { namespace, name, labels, annotations },
    spec: buildJobSpec(spec, Object.fromEntries(podLabels), { SCRATCH_HOST: host }),
  };
}
