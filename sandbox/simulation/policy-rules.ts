/**
 * Rules for a ManagerPolicy's children. Each controller write to a child is checked and then recorded in the history,
 * after which every ManagerTask rule applies to the child.
 */
import type { KubeObject, TransportRequest } from '../../src/clientset/types.ts';
import { isSelectedByPolicy, mayLackPolicyLabel } from './config-rules.ts';
import type { SimulationContext, InvariantViolation } from './context.ts';
import {
  type DeclaredKind,
  formatObjectRef,
  isCluster,
  isSameObjectRef,
  type ObjectVersion,
  POLICY_REF,
} from './history.ts';
import { getResource } from './manifests.ts';
import { createViolation, type WriteContext } from './write-context.ts';

interface ChildTask extends KubeObject {
  readonly spec: {
    readonly clusterRef: { readonly kind: DeclaredKind; readonly name: string };
    readonly schedule: { readonly numRetries: number };
  };
  readonly status?: { readonly conditions?: readonly { type: string; status: string }[] };
}

const TASK_ROUTE = /\/namespaces\/([^/]+)\/managertasks(?:\/([^/?]+))?(?:\?.*)?$/;

const isActive = ({ paused, tasks }: ObjectVersion): boolean =>
  !paused && !tasks.some(({ broken }) => broken);

export const isChildWrite = ({ method, path }: TransportRequest): boolean =>
  method !== 'GET' && TASK_ROUTE.test(path);

/** Whether the sender may have observed that no policy declares the child. */
function mayBeUndesired(writeContext: WriteContext, { cluster, tasks: [spec] }: ObjectVersion): boolean {
  const mayBeAbsent = (versions: ObjectVersion[]): boolean =>
    versions.length === 0 || versions.some((candidate) => writeContext.isDeleted(candidate));
  const policies = writeContext.visibleVersions.filter((candidate) => isSameObjectRef(POLICY_REF, candidate));
  const clusters = writeContext.visibleVersions.filter((candidate) => isSameObjectRef(cluster, candidate));
  const unselected =
    mayBeAbsent(clusters) || clusters.some((candidate) => mayLackPolicyLabel(writeContext, candidate));
  return (
    mayBeAbsent(policies) ||
    policies.some(
      (candidate) =>
        isActive(candidate) && (unselected || !candidate.tasks.some(({ name }) => name === spec?.name)),
    )
  );
}

export function checkChildWrite(
  writeContext: WriteContext,
  { method, path, body }: TransportRequest,
): InvariantViolation | undefined {
  const [, namespace = '', name] = TASK_ROUTE.exec(path) ?? [];
  const target = writeContext.history.versions.findLast((candidate) =>
    isSameObjectRef({ kind: 'ManagerTask', namespace, name: name ?? '' }, candidate),
  );
  if (name && !target?.isPolicyChild)
    return createViolation('only managed resources are written', 'no policy created that ManagerTask');
  if (method === 'DELETE' && target) {
    return mayBeUndesired(writeContext, target)
      ? undefined
      : createViolation(
          'an unreadable value is not treated as absent',
          'its policy still declares it, or is paused or invalid',
        );
  }
  const serial = (JSON.parse(body ?? '{}') as { spec?: Partial<ChildTask['spec']> }).spec?.schedule
    ?.numRetries;
  const isDeclared = writeContext.visibleVersions.some(
    (candidate) =>
      isSameObjectRef(POLICY_REF, candidate) &&
      isActive(candidate) &&
      candidate.tasks.some((spec) => spec.serial === (serial ?? spec.serial)),
  );
  return isDeclared
    ? undefined
    : createViolation('writes follow a declaration', 'no valid policy has that template');
}

/** Records the children's current state in the API server in the history. */
export function recordChildren(context: SimulationContext): void {
  const { kube, history, clock, revision } = context;
  const stored = kube.list(getResource({ kind: 'ManagerTask' })) as ChildTask[];
  const children = stored.filter(({ metadata }) => metadata.ownerReferences);
  for (const version of history.listLive().filter(({ isPolicyChild }) => isPolicyChild)) {
    const storedChild = children.find(({ metadata }) => metadata.uid === version.uid);
    if (storedChild?.spec.schedule.numRetries !== version.tasks[0]?.serial) version.until = revision;
    if (!storedChild) history.deletedAt.set(version.uid, clock.monotonic());
  }
  for (const { metadata, spec } of children) {
    const { namespace = '', name, uid = '' } = metadata;
    const objectRef = { kind: 'ManagerTask', namespace, name } as const;
    const template = history.findSpec(spec.schedule.numRetries);
    if (!template || history.findLive(objectRef)) continue;
    const cluster = { kind: spec.clusterRef.kind, namespace, name: spec.clusterRef.name };
    history.add({ ...objectRef, cluster, tasks: [template], isPolicyChild: true }, uid, revision);
    context.incrementCounter('child written');
    context.addTrace(
      'policy',
      `has ${formatObjectRef(objectRef)} #${Number(uid.slice(-6))} at serial ${template.serial}`,
    );
  }
}

/** How the children and the policy's status differ from what they must be once faults have stopped. */
export function* findPolicyDivergences({ kube, history }: SimulationContext): Generator<string, void, void> {
  const policy = history.findLive(POLICY_REF);
  if (policy && !isActive(policy)) return;
  const clusters = history.listLive().filter(isCluster);
  const selected = clusters.filter((cluster) => isSelectedByPolicy(history, cluster));
  const undecided = policy
    ? clusters.filter((cluster) => isSelectedByPolicy(history, cluster) === undefined)
    : [];
  const children = history
    .listLive()
    .filter(
      (child) => child.isPolicyChild && !undecided.some((cluster) => isSameObjectRef(child.cluster, cluster)),
    );
  const templates = policy?.tasks ?? [];
  for (const cluster of selected) {
    for (const { serial, name } of templates) {
      if (
        !children.some(
          (candidate) => isSameObjectRef(candidate.cluster, cluster) && candidate.tasks[0]?.serial === serial,
        )
      )
        yield `${formatObjectRef(cluster)} lacks the policy's ${name} at serial ${serial}`;
    }
  }
  if (children.length > selected.length * templates.length)
    yield `the policy declares only some of ${children.map(formatObjectRef).join(', ')}`;
  if (!policy) return;

  const isReady = (child: ObjectVersion): boolean => {
    const { status } = kube.get(getResource(child), child.namespace, child.name) as ChildTask;
    return status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;
  };
  const ready = selected.filter((cluster) =>
    children.filter((candidate) => isSameObjectRef(candidate.cluster, cluster)).every(isReady),
  );
  const { status } = kube.get(getResource(POLICY_REF), undefined, POLICY_REF.name) as {
    status?: { selected?: number; ready?: number };
  };
  if (status?.selected !== selected.length || status.ready !== ready.length)
    yield `the policy should count ${ready.length} of ${selected.length} clusters ready, and has ${JSON.stringify(status)}`;
}
