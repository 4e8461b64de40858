/**
 * Fakes scylla-operator and Kubernetes' built-in controllers for drills. It starts no Pod and runs no image.
 *
 * - A drill's ScyllaCluster gets its token Secret and its volume claims, and becomes available. On new claims its
 *   database is empty. Deleting the cluster deletes the Secret and keeps the claims, as with the operator.
 *   With the annotation `sandbox.manager-controller.io/cluster: degraded` it reports `Degraded` instead, and with
 *   `unschedulable` it gets one Pod that the scheduler has rejected.
 * - A drill's Job succeeds, unless its annotation `sandbox.manager-controller.io/job` is `fail` or `hang`. With
 *   `empty`, it first drops every keyspace of the cluster at `SCRATCH_HOST`.
 */
import { DRILL_LABEL } from '../../src/api/names.ts';
import { type KubeObject, type Resource, SECRETS } from '../../src/clientset/types.ts';
import {
  CLUSTER_LABEL,
  JOBS,
  type ObjectWithConditions,
  PODS,
  RACK_LABEL,
  VOLUME_CLAIMS,
} from '../../src/controller/drill/resources.ts';
import { SCYLLA_CLUSTERS } from '../../src/kinds/scyllacluster/schema.ts';
import { type Clock, sleep } from '../../src/util/clock.ts';
import { formatTimestamp, SECOND } from '../../src/util/time.ts';
import type { ManagerSimulator } from '../manager/simulator.ts';

export const CLUSTER_BEHAVIOUR = 'sandbox.manager-controller.io/cluster';
export const JOB_BEHAVIOUR = 'sandbox.manager-controller.io/job';

/** These flags match the RBAC rules in deploy/drills/rights.yaml. */
export const DRILL_FLAGS = ['--feature-gates=RestoreDrills=true', '--drill-namespaces=db'];

export interface FakeControllerContext {
  /** As an administrator. A PATCH is a merge patch. */
  readonly kube: {
    request(method: string, path: string, body?: unknown): Promise<{ status: number; body: unknown }>;
  };
  readonly manager: ManagerSimulator;
  readonly clock: Clock;
}

interface Rack {
  readonly name: string;
  readonly members: number;
  readonly storage: { readonly capacity: string; readonly metadata?: { readonly labels?: object } };
}
interface Cluster extends ObjectWithConditions {
  readonly spec: { readonly datacenter: { readonly name?: string; readonly racks: readonly Rack[] } };
}
interface Container {
  readonly env?: readonly { readonly name: string; readonly value?: string }[];
}
interface Job extends ObjectWithConditions {
  readonly spec: { readonly template: { readonly spec: { readonly containers: readonly Container[] } } };
}

function buildResourcePath({ apiVersion, plural }: Resource, namespace?: string, name?: string): string {
  const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  return [root, namespace && `namespaces/${namespace}`, plural, name].filter(Boolean).join('/');
}

/** Returns undefined on 404 and 409, which are expected because the daemon modifies the same objects. */
async function sendRequest(
  { kube }: FakeControllerContext,
  method: string,
  path: string,
  body?: object,
): Promise<unknown> {
  const reply = await kube.request(method, path, body);
  if (reply.status === 404 || reply.status === 409) return undefined;
  if (reply.status >= 300) throw new Error(`${method} ${path}: ${JSON.stringify(reply.body)}`);
  return reply.body;
}

async function listDrillObjects<T extends KubeObject>(
  context: FakeControllerContext,
  resource: Resource,
): Promise<readonly T[]> {
  const list = await sendRequest(
    context,
    'GET',
    `${buildResourcePath(resource)}?labelSelector=${encodeURIComponent(DRILL_LABEL)}`,
  );
  return (list as { items: T[] } | undefined)?.items ?? [];
}

/** Returns true if the object was created. */
async function createIfAbsent(
  context: FakeControllerContext,
  resource: Resource,
  object: KubeObject & Record<string, unknown>,
): Promise<boolean> {
  const { apiVersion, kind } = resource;
  const path = buildResourcePath(resource, object.metadata.namespace);
  return (await sendRequest(context, 'POST', path, { apiVersion, kind, ...object })) !== undefined;
}

async function setStatus(
  context: FakeControllerContext,
  resource: Resource,
  { metadata }: KubeObject,
  status: object,
): Promise<void> {
  const { namespace, name, resourceVersion } = metadata;
  await sendRequest(context, 'PATCH', `${buildResourcePath(resource, namespace, name)}/status`, {
    metadata: { resourceVersion },
    status,
  });
}

async function createUnschedulablePod(
  context: FakeControllerContext,
  { metadata, spec }: Cluster,
): Promise<void> {
  const { namespace, name, labels } = metadata;
  const rack = spec.datacenter.racks[0]?.name ?? '';
  const pod = {
    metadata: {
      namespace,
      name: `${name}-${spec.datacenter.name}-${rack}-0`,
      labels: { ...labels, [CLUSTER_LABEL]: name, [RACK_LABEL]: rack },
    },
    spec: { containers: [{ name: 'scylla', image: 'scylladb/scylla' }] },
  };
  await createIfAbsent(context, PODS, pod);
  const condition = {
    type: 'PodScheduled',
    status: 'False',
    reason: 'Unschedulable',
    message: "0/3 nodes are available: 3 node(s) didn't match Pod's node affinity/selector.",
    lastTransitionTime: formatTimestamp(context.clock.now()),
  };
  await setStatus(context, PODS, pod, { conditions: [condition] });
}

async function startCluster(context: FakeControllerContext, cluster: Cluster): Promise<void> {
  const behaviour = cluster.metadata.annotations?.[CLUSTER_BEHAVIOUR];
  const lastTransitionTime = formatTimestamp(context.clock.now());
  if (behaviour === 'degraded') {
    const degraded = {
      type: 'Degraded',
      status: 'True',
      reason: 'Error',
      message: "can't apply the StatefulSet",
    };
    return setStatus(context, SCYLLA_CLUSTERS, cluster, {
      conditions: [{ ...degraded, lastTransitionTime }],
    });
  }
  if (behaviour === 'unschedulable') {
    await createUnschedulablePod(context, cluster);
    return setStatus(context, SCYLLA_CLUSTERS, cluster, {
      conditions: [{ type: 'Progressing', status: 'True' }],
    });
  }
  const { namespace, name, labels } = cluster.metadata;
  const { datacenter } = cluster.spec;
  for (const { storage, ...rack } of datacenter.racks) {
    for (let member = 0; member < rack.members; member++) {
      const claim = `data-${name}-${datacenter.name}-${rack.name}-${member}`;
      const isNew = await createIfAbsent(context, VOLUME_CLAIMS, {
        metadata: { namespace, name: claim, labels: { ...(storage.metadata?.labels ?? labels) } },
        spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: storage.capacity } } },
      });
      if (isNew) context.manager.connectCql(`${name}-client.${namespace}.svc`).dropEverything();
    }
  }
  const data = { 'auth-token.yaml': Buffer.from('auth_token: not-a-real-token').toString('base64') };
  await createIfAbsent(context, SECRETS, {
    metadata: { namespace, name: `${name}-auth-token`, labels },
    data,
  });
  const conditions = [
    { type: 'Available', status: 'True' },
    { type: 'Progressing', status: 'False' },
  ];
  await setStatus(context, SCYLLA_CLUSTERS, cluster, { conditions });
}

async function finishJob(context: FakeControllerContext, job: Job): Promise<void> {
  const behaviour = job.metadata.annotations?.[JOB_BEHAVIOUR];
  if (behaviour === 'hang') return;
  const host = job.spec.template.spec.containers[0]?.env?.find(({ name }) => name === 'SCRATCH_HOST')?.value;
  if (behaviour === 'empty' && host) context.manager.connectCql(host).dropEverything();
  const now = formatTimestamp(context.clock.now());
  // The API server accepts a terminal Job condition only together with its interim condition.
  const buildConditions = (types: string[], message?: string): object[] =>
    types.map((type) => ({ type, status: 'True', message }));
  const finalStatus =
    behaviour === 'fail'
      ? {
          failed: 1,
          conditions: buildConditions(
            ['FailureTarget', 'Failed'],
            'Job has reached the specified backoff limit',
          ),
        }
      : {
          succeeded: 1,
          completionTime: now,
          conditions: buildConditions(['SuccessCriteriaMet', 'Complete']),
        };
  await setStatus(context, JOBS, job, { startTime: now, ...finalStatus });
}

async function reconcileDrillObjects(context: FakeControllerContext): Promise<void> {
  const isNew = ({ status }: ObjectWithConditions): boolean => !status?.conditions?.length;
  const clusters = await listDrillObjects<Cluster>(context, SCYLLA_CLUSTERS);
  for (const {
    metadata: { namespace, name },
  } of await listDrillObjects(context, SECRETS)) {
    const inUse = clusters.some(
      ({ metadata }) => metadata.namespace === namespace && `${metadata.name}-auth-token` === name,
    );
    if (!inUse) await sendRequest(context, 'DELETE', buildResourcePath(SECRETS, namespace, name));
  }
  for (const { metadata: pod } of await listDrillObjects(context, PODS)) {
    const inUse = clusters.some(
      ({ metadata }) => metadata.namespace === pod.namespace && metadata.name === pod.labels?.[CLUSTER_LABEL],
    );
    if (!inUse) await sendRequest(context, 'DELETE', buildResourcePath(PODS, pod.namespace, pod.name));
  }
  for (const cluster of clusters.filter(isNew)) await startCluster(context, cluster);
  for (const job of (await listDrillObjects<Job>(context, JOBS)).filter(isNew)) await finishJob(context, job);
  // The API server keeps a deleted claim until a controller confirms that no Pod uses it.
  for (const {
    metadata: { namespace, name, deletionTimestamp },
  } of await listDrillObjects(context, VOLUME_CLAIMS)) {
    if (deletionTimestamp)
      await sendRequest(context, 'PATCH', buildResourcePath(VOLUME_CLAIMS, namespace, name), {
        metadata: { finalizers: null },
      });
  }
}

/** Reconciles once a second until `signal` aborts. Rejects if the API server returns an error or is unreachable. */
export async function runFakeDrillControllers(
  context: FakeControllerContext,
  signal: AbortSignal,
): Promise<void> {
  while (await sleep(context.clock, SECOND, signal)) await reconcileDrillObjects(context);
}
