/** Builds and identifies a policy's children, the ManagerTasks that it creates. */
import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { ClusterRef } from '../../api/fields.ts';
import { CHILD_METADATA, GROUP } from '../../api/names.ts';
import type { KubeObject, OwnerReference } from '../../clientset/types.ts';
import { formatTimestamp } from '../../util/time.ts';
import { MANAGER_TASKS, type ManagerTask } from '../managertask/schema.ts';
import { getSpecTaskType } from '../managertask/translate.ts';
import { expandTemplate, MANAGER_POLICIES, type ManagerPolicy, type TaskTemplate } from './schema.ts';
import { carryRetention, expandTiers, type TemplateTask } from './tiers.ts';

export const POLICY_LABEL = `${GROUP}/policy`;
/** The longest value of a label. Children keep to it too, so that tools can put their names in one. */
const MAX_LABEL_LENGTH = 63;

export interface ClusterName {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
}

export const toClusterName = ({
  kind = '',
  metadata: { namespace = '', name },
}: KubeObject): ClusterName => ({
  kind,
  namespace,
  name,
});

export const getTaskCluster = ({ metadata: { namespace = '' }, spec }: ManagerTask): ClusterName => ({
  ...spec.clusterRef,
  namespace,
});

/** This algorithm is a stored format: changing it would replace every child. */
function withDigest(prefix: string, identity: readonly string[]): string {
  const digest = hash('sha256', identity.join('/')).slice(0, 8);
  return `${prefix.slice(0, MAX_LABEL_LENGTH - digest.length - 1).replace(/[.-]+$/, '')}-${digest}`;
}

/** Whether the name of a task that no policy controls could collide with that of a child. */
export const canCollideWithChild = (task: KubeObject): boolean =>
  !getOwningPolicy(task) && /-[0-9a-f]{8}$/.test(task.metadata.name);

export const toPolicyLabel = (policy: string): string =>
  policy.length > MAX_LABEL_LENGTH ? withDigest(policy, [policy]) : policy;

/** A merge patch cannot store null, so a desired spec that contains one would never converge. */
const dropNulls = <T>(value: T): T =>
  JSON.parse(JSON.stringify(value, (_, item: unknown) => item ?? undefined)) as T;

/** One child for each tier of `template`, or a single one if it has no tiers. */
export function buildChildTasks(
  policy: ManagerPolicy,
  cluster: ClusterName,
  template: TaskTemplate,
): ManagerTask[] {
  const { name: owner, uid = '' } = policy.metadata;
  const { apiVersion, kind } = MANAGER_POLICIES;
  const clusterRef = { kind: cluster.kind, name: cluster.name } as ClusterRef;
  const names = { namespace: cluster.namespace, cluster: cluster.name };
  return expandTiers(expandTemplate(template, cluster), names).map(({ spec: taskSpec, tier }) => {
    const spec = dropNulls({ ...taskSpec, clusterRef });
    // A ManagerTask's cluster and type cannot be changed, so both are part of what its name stands for.
    const identity = [owner, cluster.kind, cluster.name, getSpecTaskType(spec), spec.name];
    return {
      apiVersion: MANAGER_TASKS.apiVersion,
      kind: MANAGER_TASKS.kind,
      metadata: {
        namespace: cluster.namespace,
        name: withDigest(`${owner}-${cluster.name}-${spec.name}`, identity),
        labels: {
          [POLICY_LABEL]: toPolicyLabel(owner),
          ...(tier && { [CHILD_METADATA.tier]: tier, [CHILD_METADATA.template]: template.name }),
        },
        ownerReferences: [{ apiVersion, kind, name: owner, uid, controller: true }],
      },
      spec,
    };
  });
}

export const withAnnotation = (task: ManagerTask, key: string, value: string | undefined): ManagerTask =>
  value
    ? { ...task, metadata: { ...task.metadata, annotations: { ...task.metadata.annotations, [key]: value } } }
    : task;

/** Returns `desired` with the retention that the snapshots from before a change of tiers need, until they expire. */
export function withCarriedRetention(
  desired: ManagerTask,
  existing: ManagerTask | undefined,
  now: number | undefined,
): ManagerTask {
  if (!existing) return desired;
  const { metadata, status } = existing;
  const key = CHILD_METADATA.retentionCarriedThrough;
  const carriedThrough = metadata.annotations?.[key];
  const isCarrying = carriedThrough !== undefined;
  // If either time is unknown, the comparison is false, and the retention stays.
  const hasExpired = Date.parse(status?.snapshots?.oldest ?? '') > Date.parse(carriedThrough ?? '');
  const toTemplateTask = ({ metadata: { labels }, spec }: ManagerTask): TemplateTask => ({
    spec: { name: '', ...spec },
    tier: labels?.[CHILD_METADATA.tier],
  });
  const carried = carryRetention(
    toTemplateTask(existing),
    toTemplateTask(desired),
    isCarrying && !hasExpired,
  );
  if (!carried) return desired;
  // `status.lastSuccess` would omit a run in progress, and those that ended while no controller ran.
  const through = isCarrying && !hasExpired ? carriedThrough : formatTimestamp(now);
  return withAnnotation({ ...desired, spec: dropNulls({ ...desired.spec, ...carried }) }, key, through);
}

const getControllerRef = ({ metadata }: KubeObject): OwnerReference | undefined =>
  metadata.ownerReferences?.find(({ controller }) => controller);

/** The name of the policy that controls the task, if one does. */
export function getOwningPolicy(task: KubeObject): string | undefined {
  const owner = getControllerRef(task);
  return owner?.kind === MANAGER_POLICIES.kind && owner.apiVersion.startsWith(`${GROUP}/`)
    ? owner.name
    : undefined;
}

/**
 * Whether `existing`, which has the name of the child `desired`, was created by a policy of the same name. `kubectl
 * delete --cascade=orphan` and a Velero restore remove a child's owner reference, but keep its label.
 */
export function isChild(existing: ManagerTask, desired: ManagerTask): boolean {
  if (getControllerRef(existing)) return getOwningPolicy(existing) === getOwningPolicy(desired);
  return existing.metadata.labels?.[POLICY_LABEL] === desired.metadata.labels?.[POLICY_LABEL];
}

/** The keys of a child's labels and annotations that its policy owns. All others are the user's. */
const OWNED_KEYS: readonly string[] = [POLICY_LABEL, ...Object.values(CHILD_METADATA)];

/** Whether a child needs no write. */
export const isUpToDate = (existing: ManagerTask, desired: ManagerTask): boolean =>
  isDeepStrictEqual(existing.spec, desired.spec) &&
  getControllerRef(existing)?.uid === getControllerRef(desired)?.uid &&
  (['labels', 'annotations'] as const).every((field) =>
    OWNED_KEYS.every((key) => existing.metadata[field]?.[key] === desired.metadata[field]?.[key]),
  );

/** Returns `existing` with the spec, owner and policy-owned metadata of `desired`. */
export function buildUpdatedChild(existing: ManagerTask, desired: ManagerTask): ManagerTask {
  const mergeEntries = (field: 'labels' | 'annotations'): Record<string, string> => ({
    ...Object.fromEntries(
      Object.entries(existing.metadata[field] ?? {}).filter(([key]) => !OWNED_KEYS.includes(key)),
    ),
    ...desired.metadata[field],
  });
  const others = (existing.metadata.ownerReferences ?? []).filter(({ controller }) => !controller);
  const metadata = {
    ...existing.metadata,
    labels: mergeEntries('labels'),
    annotations: mergeEntries('annotations'),
    ownerReferences: [...others, ...(desired.metadata.ownerReferences ?? [])],
  };
  return { ...existing, metadata, spec: desired.spec };
}
