/**
 * Checks the tasks that a set of manifests declares for each cluster: policy expansion, schedule rules, task counts and
 * upcoming runs.
 */
import { computeFirstRuns, type DeclaredSchedule, findApiKind, toTiming } from '../api/api-kind.ts';
import { CHILD_METADATA, type FieldPath } from '../api/names.ts';
import { type KubeObject, NAMESPACES } from '../clientset/types.ts';
import { createSettingsLookup } from '../kinds/managerclusterconfig/lookup.ts';
import type { ManagerClusterConfig } from '../kinds/managerclusterconfig/schema.ts';
import { planAllChildChanges } from '../kinds/managerpolicy/changes.ts';
import { getOwningPolicy } from '../kinds/managerpolicy/children.ts';
import { findExpansionError, MAX_TASKS_PER_CLUSTER } from '../kinds/managerpolicy/expansion-limit.ts';
import { MANAGER_POLICIES, type ManagerPolicy } from '../kinds/managerpolicy/schema.ts';
import { API_KINDS, SOURCE_KINDS } from '../kinds/registry.ts';
import type { ClusterSettings } from '../model/cluster-settings.ts';
import type { SourceObject } from '../observer/desired/source.ts';
import { formatTiming } from '../schedule/activation.ts';
import { hasHash } from '../schedule/hashed-cron.ts';
import { type ClusterMember, getScheduleWarnings } from '../tasktypes/schedule-rules.ts';
import { formatTimestamp, SECOND } from '../util/time.ts';
import { listConfigManifests } from './configs.ts';
import { flatMapWithYield } from './event-loop.ts';
import { type LocatedProblem, locateProblem, type Manifest } from './read.ts';

const listConfigs = (manifests: readonly Manifest[]): ManagerClusterConfig[] =>
  listConfigManifests(manifests).map(({ object }) => object);

/**
 * Computes the ManagerTasks that the policies in a set of manifests would create for the clusters in that set. Each
 * task is located at the lines of its template. A cluster whose manifest has no namespace gets no tasks. Past a limit on
 * expansion, there is an error and no task.
 */
export function expandPolicyManifests(manifests: readonly Manifest[]): {
  tasks: Manifest[];
  errors: LocatedProblem[];
} {
  const filterByKind = (...kinds: string[]): Manifest[] =>
    manifests.filter(({ object }) => kinds.includes(object.kind ?? ''));
  const getObjects = (subset: readonly Manifest[]): KubeObject[] => subset.map(({ object }) => object);
  const policies = new Map(
    filterByKind(MANAGER_POLICIES.kind).map((item) => [item.object.metadata.name, item]),
  );
  if (policies.size === 0) return { tasks: [], errors: [] };
  const kinds = Object.keys(SOURCE_KINDS).filter((kind) => SOURCE_KINDS[kind]?.role === 'cluster');
  const lists = {
    policies: getObjects([...policies.values()]) as ManagerPolicy[],
    namespaces: getObjects(filterByKind(NAMESPACES.kind)),
    clusters: getObjects(filterByKind(...kinds)).filter(
      ({ metadata }) => metadata.namespace && metadata.name,
    ),
    tasks: [],
    getSettings: createSettingsLookup(listConfigs(manifests)),
  };
  const error = findExpansionError(lists);
  const excessPolicy = error && policies.get(error.policy.metadata.name);
  if (excessPolicy)
    return {
      tasks: [],
      errors: [locateProblem(excessPolicy, 'error', { path: [], message: error.message })],
    };
  const tasks = planAllChildChanges(lists, kinds).flatMap(({ policy, task }) => {
    const parent = policies.get(policy);
    if (!parent) return [];
    const template = task.metadata.labels?.[CHILD_METADATA.template] ?? task.spec.name;
    const index = (parent.object as ManagerPolicy).spec.tasks.findIndex(({ name }) => name === template);
    return {
      object: task,
      label: `${task.kind} ${task.metadata.namespace}/${task.metadata.name}`,
      file: parent.file,
      getLine: (path: FieldPath) => parent.getLine(['spec', 'tasks', index, ...path.slice(1)]),
    };
  });
  return { tasks, errors: [] };
}

/** Returns `kind/namespace/name` of the cluster object that `object` is or refers to. */
function getManifestClusterKey(object: KubeObject & { readonly kind: string }): string {
  const source = SOURCE_KINDS[object.kind];
  const { name, namespace = '' } = object.metadata;
  const ref =
    source && source.role !== 'cluster' ? source.getClusterRef(object) : { kind: object.kind, name };
  return `${ref.kind}/${namespace}/${ref.name}`;
}

function getMemberSettings(
  object: KubeObject,
  getSettings: (cluster: KubeObject) => ClusterSettings,
): ClusterSettings | undefined {
  const source = SOURCE_KINDS[object.kind ?? ''];
  if (source?.role === 'cluster') return getSettings(object);
  if (source?.role !== 'config') return undefined;
  // The cluster's own manifest may be in another repository.
  const { kind, name } = source.getClusterRef(object as SourceObject);
  return getSettings({ kind, metadata: { namespace: object.metadata.namespace, name } });
}

/** Applies the schedule rules to the manifests of each cluster. */
export async function getManifestScheduleWarnings(
  manifests: readonly Manifest[],
  now: number,
  signal: AbortSignal,
): Promise<LocatedProblem[]> {
  const clusters = new Map<string, Map<string, Manifest & ClusterMember>>();
  const getSettings = createSettingsLookup(listConfigs(manifests));
  for (const manifest of manifests) {
    const kind = findApiKind(API_KINDS, manifest.object);
    if (!kind) continue;
    const cluster = getManifestClusterKey({ ...manifest.object, kind: kind.resource.kind });
    const members = clusters.getOrInsert(cluster, new Map());
    // Of two manifests of one object, the later wins.
    members.set(manifest.label, {
      ...manifest,
      kind,
      settings: getMemberSettings(manifest.object, getSettings),
    });
  }
  const warnings = await flatMapWithYield(
    [...clusters.values()],
    (members) => getScheduleWarnings([...members.values()], now, { offline: true }),
    signal,
  );
  // All children of a policy share its line numbers, so without deduplication a warning would repeat for each cluster.
  const reportedKeys = new Set<string>();
  return warnings.flatMap((warning) => {
    const located = locateProblem(warning.member, 'warning', warning);
    const key = JSON.stringify([located.file, located.line, located.message]);
    const isDuplicate = reportedKeys.has(key) && getOwningPolicy(warning.member.object) !== undefined;
    reportedKeys.add(key);
    return isDuplicate ? [] : located;
  });
}

/**
 * Planning compares each task of a cluster with every other, so its time is quadratic in the task count. Returns one
 * error for each cluster with more than `MAX_TASKS_PER_CLUSTER` tasks and restores, at the manifest that exceeds the
 * limit.
 */
export function validateTaskCounts(manifests: readonly Manifest[]): LocatedProblem[] {
  const counts = new Map<string, number>();
  return manifests.flatMap((manifest) => {
    const kind = findApiKind(API_KINDS, manifest.object);
    const source = kind && SOURCE_KINDS[kind.resource.kind];
    if (!kind || !source) return [];
    const cluster = getManifestClusterKey({ ...manifest.object, kind: kind.resource.kind });
    const previousCount = counts.get(cluster) ?? 0;
    const newCount =
      previousCount + (source.role === 'attached' ? 1 : kind.getSchedules(manifest.object).length);
    counts.set(cluster, newCount);
    const message = `makes its cluster exceed the limit of ${MAX_TASKS_PER_CLUSTER} tasks; plan fewer at once`;
    return previousCount <= MAX_TASKS_PER_CLUSTER && newCount > MAX_TASKS_PER_CLUSTER
      ? locateProblem(manifest, 'error', { path: [], message })
      : [];
  });
}

const UPCOMING_RUN_COUNT = 3;

/** One task of a manifest. `validate -o json` prints it as it is. */
interface UpcomingRuns {
  readonly file: string;
  readonly line: number;
  /** Such as `ManagerTask db/daily`. */
  readonly object: string;
  readonly type: string;
  readonly name: string;
  readonly schedule: string;
  readonly suspended: boolean;
  readonly nextRuns: readonly string[];
  /**
   * Set if the cron has an `H` and the manifests lack a name that is hashed to resolve it. `nextRuns` is then empty.
   */
  readonly unpicked?: true;
}

const getDeclaredSchedules = (object: KubeObject): DeclaredSchedule[] =>
  findApiKind(API_KINDS, object)?.getSchedules(object) ?? [];

function computeNextRuns(
  schedule: DeclaredSchedule['schedule'],
  now: number,
): Pick<UpcomingRuns, 'schedule' | 'nextRuns' | 'unpicked'> {
  const timing = toTiming(schedule, now);
  const unpicked = hasHash(timing.cron) || undefined;
  const runs = unpicked ? [] : computeFirstRuns(timing, now, UPCOMING_RUN_COUNT);
  return { schedule: formatTiming(timing), nextRuns: runs.map((run) => formatTimestamp(run)), unpicked };
}

/** Computes the run times of the tasks in valid manifests, as if they were created now. */
export function computeUpcomingRuns(
  manifests: readonly Manifest[],
  time: number,
  signal: AbortSignal,
): Promise<UpcomingRuns[]> {
  const now = Math.floor(time / SECOND) * SECOND;
  // A policy gives the same schedule to many clusters.
  const runsBySchedule = new Map<string, ReturnType<typeof computeNextRuns>>();
  const listUpcomingRuns = (manifest: Manifest): UpcomingRuns[] =>
    getDeclaredSchedules(manifest.object).map(({ type, name, path, schedule: declared, suspended }) => {
      const { schedule, nextRuns, unpicked } = runsBySchedule.getOrInsertComputed(
        JSON.stringify(declared),
        () => computeNextRuns(declared, now),
      );
      const [file, line, object] = [manifest.file, manifest.getLine(path), manifest.label];
      return {
        file,
        line,
        object,
        type,
        name,
        schedule,
        suspended,
        nextRuns: suspended ? [] : nextRuns,
        unpicked,
      };
    });
  return flatMapWithYield(manifests, listUpcomingRuns, signal);
}
