/**
 * Selects the clusters and tasks to import. Ownership is determined only from Manager labels, so Kubernetes is not
 * read.
 */
import { type ClusterRef, clusterRefFields } from '../../api/fields.ts';
import type { KubeObject, Secret } from '../../clientset/types.ts';
import type { ManagerClient } from '../../managerclient/client.ts';
import type { ObservedCluster, ObservedTask, TaskListing } from '../../model/index.ts';
import { formatTaskTitle } from '../../model/names.ts';
import { listStoredHolds, unpinTask } from '../../planner/holds/pin.ts';
import {
  getClusterOwner,
  LABELS,
  OPERATOR_HASH,
  OPERATOR_OWNER,
  parseOwnerLabel,
} from '../../planner/labels.ts';
import { getTaskType } from '../../tasktypes/lookup.ts';
import type { Clock } from '../../util/clock.ts';
import { mapParallel } from '../../util/concurrency.ts';
import { compareStrings } from '../../util/format.ts';
import { containsToken, getErrorMessage } from '../../util/text.ts';
import { listTasks, loadClusterCache } from '../manager-reads.ts';
import { getValidClusterNamespace } from '../object-filter.ts';
import {
  buildClusterManifest,
  buildTaskManifest,
  buildTokenSecret,
  getResumeWarnings,
  getVersionWarnings,
} from './build-manifests.ts';
import { importSchedule } from './import-schedule.ts';
import { NameAllocator, slugify } from './name-allocator.ts';

export interface ClusterWithTasks extends TaskListing {
  readonly cluster: ObservedCluster;
}

export interface ManagerContents {
  readonly version: string;
  readonly clusters: readonly ClusterWithTasks[];
}

export interface ImportPlan {
  /** In dependency order: each object precedes those that refer to it. */
  readonly objects: (KubeObject | Secret)[];
  readonly warnings: string[];
  /** How many clusters and tasks have an owner already. */
  managedCount: number;
}

export interface ImportOptions {
  /** For the clusters whose names imply none. */
  readonly namespace: string | undefined;
  /** If false, the manifests are meant to be committed, so none may contain a token. */
  readonly includeSecrets: boolean;
}

/** Applying a manifest with a redacted token would overwrite the real value in Manager. */
const CONTAINS_TOKEN_MESSAGE =
  'one of its values looks like an agent token; remove that in Manager, or print it with --include-secrets';

interface ClusterObject {
  readonly namespace: string | undefined;
  readonly ref: ClusterRef;
}

const isOwned = ({ labels }: ObservedCluster | ObservedTask): boolean =>
  LABELS.owner in labels || OPERATOR_OWNER in labels;
const formatClusterTitle = ({ name, id }: ObservedCluster): string =>
  name ? `cluster ${JSON.stringify(name)}` : `nameless cluster ${id}`;

/**
 * The object that owns a cluster, if a `clusterRef` can name its kind. Operator 1.18 names a cluster after its
 * ScyllaCluster just as 1.17 does, so its clusters are read as if 1.17 had written them.
 */
function findOwnerObject(cluster: ObservedCluster): ClusterObject | undefined {
  const owner = getClusterOwner({ ...cluster, operatorHashVersion: undefined });
  const kind = clusterRefFields.kind.safeParse(owner?.kind);
  return owner && kind.success
    ? { namespace: owner.namespace, ref: { kind: kind.data, name: owner.name } }
    : undefined;
}

export function planImport(
  { clusters, version }: ManagerContents,
  { namespace: defaultNamespace, includeSecrets }: ImportOptions,
  now: number,
): ImportPlan {
  const result: ImportPlan = { objects: [], warnings: [], managedCount: 0 };
  const { objects, warnings } = result;
  const names = new NameAllocator();
  // Applying a manifest replaces any object of that name, so the owner names in Manager's labels are reserved.
  for (const { labels } of clusters.flatMap(({ cluster, tasks }) => [cluster, ...tasks])) {
    const owner = parseOwnerLabel(labels);
    if (owner) names.reserve(owner.kind, owner.namespace, owner.name);
  }

  function addCluster({ cluster, suspended, tasks }: ClusterWithTasks): ClusterObject | undefined {
    const warnSkipped = (explanation: string): undefined =>
      void warnings.push(`${formatClusterTitle(cluster)} and its tasks are left out: ${explanation}`);
    const impliedNamespace = getValidClusterNamespace(cluster);
    if (cluster.name.includes('/') && impliedNamespace === undefined) {
      return warnSkipped(
        `what comes before a slash must be a namespace; rename it with: sctool cluster update -c ${cluster.id} --name NAME`,
      );
    }
    const namespace = impliedNamespace ?? defaultNamespace;
    const text = slugify(cluster.name.slice(cluster.name.indexOf('/') + 1)) || 'cluster';
    const name = names.allocate('ManagerCluster', namespace, text, cluster.id);
    const manifest = buildClusterManifest(cluster, { name, namespace }, tasks.flatMap(listStoredHolds));
    if (!manifest.ok) return warnSkipped(manifest.error);
    if (!includeSecrets && containsToken(manifest.value)) return warnSkipped(CONTAINS_TOKEN_MESSAGE);
    const secret = buildTokenSecret(cluster, { name, namespace });
    objects.push(...(secret ? [secret] : []), manifest.value);
    // A `suspend` task may have suspended it temporarily. `spec.suspend` would be permanent, so it is omitted.
    if (suspended)
      warnings.push(
        `${formatClusterTitle(cluster)} is suspended, and stays so until it is resumed in Manager`,
      );
    return { namespace, ref: { kind: 'ManagerCluster', name } };
  }

  function addTask(
    task: ObservedTask,
    { cluster, tasks }: ClusterWithTasks,
    object: ClusterObject | undefined,
  ): void {
    const warnSkipped = (explanation: string): void =>
      void warnings.push(
        `${formatTaskTitle(task)} of ${formatClusterTitle(cluster)} is left out: ${explanation}`,
      );
    if (!object) return warnSkipped('its cluster has an owner that no ManagerTask can refer to');
    const { namespace, ref } = object;
    const text = `${ref.name} ${slugify(task.name) || task.type}`;
    const { schedule, warnings: caveats } = importSchedule(task, now);
    const manifest = buildTaskManifest(
      task,
      { name: names.allocate('ManagerTask', namespace, text, task.id), namespace },
      ref,
      schedule,
    );
    if (!manifest.ok) return warnSkipped(manifest.error);
    if (!includeSecrets && containsToken(manifest.value)) return warnSkipped(CONTAINS_TOKEN_MESSAGE);
    objects.push(manifest.value);
    for (const warning of [
      ...caveats,
      ...getVersionWarnings(version, task),
      ...getResumeWarnings(task, tasks),
    ])
      warnings.push(`${formatTaskTitle(task)} of ${formatClusterTitle(cluster)} ${warning}`);
  }

  const compareByNameAndId = (a: { name: string; id: string }, b: typeof a): number =>
    compareStrings(a.name, b.name) || compareStrings(a.id, b.id);
  for (const withTasks of clusters.toSorted((a, b) => compareByNameAndId(a.cluster, b.cluster))) {
    const { cluster } = withTasks;
    const owned = isOwned(cluster);
    const object = owned ? findOwnerObject(cluster) : addCluster(withTasks);
    if (owned) result.managedCount += 1;
    else if (!object) continue;
    for (const task of withTasks.tasks
      .filter(({ type }) => !getTaskType(type).ignoredByImport)
      .sort(compareByNameAndId)) {
      if (isOwned(task) || (owned && OPERATOR_HASH in task.labels)) result.managedCount += 1;
      else addTask(unpinTask(task), withTasks, object);
    }
  }
  return result;
}

/** Every cluster in Manager, with its tasks. */
export async function readManagerContents(
  manager: ManagerClient,
  { clock, signal }: { clock: Clock; signal: AbortSignal },
): Promise<ManagerContents> {
  const clusterCache = await loadClusterCache(manager, { clock, signal });
  const clusters = await mapParallel(clusterCache.list(), async (cluster) => {
    // One failed list fails the import: a cluster printed without its tasks would look complete.
    const taskListing = await listTasks(manager, cluster.id, signal).catch((error: unknown) => {
      signal.throwIfAborted();
      throw new Error(`cannot read cluster ${cluster.name || cluster.id}: ${getErrorMessage(error)}`);
    });
    return taskListing ? [{ cluster, ...taskListing }] : [];
  });
  return { version: clusterCache.version, clusters: clusters.flat() };
}
