/** Resolves the snapshot of a requested ManagerRestore, and computes the daemon's plan for it. */
import { isDeepStrictEqual } from 'node:util';
import { readAnnotations } from '../../api/annotations.ts';
import type { ValidationResult } from '../../api/rules.ts';
import {
  MANAGER_RESTORES,
  type ManagerRestore,
  type ManagerRestoreSpec,
} from '../../kinds/managerrestore/schema.ts';
import { translateManagerRestore } from '../../kinds/managerrestore/translate.ts';
import { validateObject } from '../../kinds/registry.ts';
import type {
  DesiredRestore,
  FoundSnapshot,
  Plan,
  RestoreSpec,
  SearchFailureKind,
} from '../../model/index.ts';
import { describeOwner } from '../../model/names.ts';
import type { SourceObject } from '../../observer/desired/source.ts';
import { observeAndPlan } from '../../observer/observed/observed-state.ts';
import { formatTimestamp } from '../../util/time.ts';
import { getClusterBuckets, type ResolvedCluster, type ClusterMatch } from '../resolve-cluster.ts';
import {
  type PreviewContext,
  previewRestore,
  type RestorePreview,
  searchRestoreSnapshot,
} from './preview.ts';

/** With the timestamp suffix, the name still fits in a label value. */
const MAX_NAME_PREFIX_LENGTH = 40;

type ClusterRef = ManagerRestoreSpec['clusterRef'];

/** Exactly one of `latest`, `before` and `tag` chooses the snapshot. Times are milliseconds since the epoch. */
export interface RestoreRequest {
  readonly content: NonNullable<ManagerRestoreSpec['content']>;
  /** The snapshot's source. */
  readonly from: ClusterMatch | undefined;
  readonly latest: boolean;
  readonly before: number | undefined;
  readonly tag: string | undefined;
  readonly keyspace: readonly string[] | undefined;
  readonly location: readonly string[] | undefined;
  readonly method?: string;
  readonly dcMapping?: ReadonlyMap<string, string>;
  readonly notAfter: number;
}

/** The spec's schema checks the kind. */
const toClusterRef = ({ kind, metadata }: SourceObject): ClusterRef => ({
  kind: kind as ClusterRef['kind'],
  name: metadata.name,
});

function buildRestoreSource(
  { object }: ResolvedCluster,
  { from }: RestoreRequest,
): ManagerRestoreSpec['source'] {
  if (from === undefined) return { clusterRef: toClusterRef(object) };
  return from.object ? { clusterRef: toClusterRef(from.object) } : { clusterId: from.clusterId };
}

export const truncateNamePrefix = (cluster: string): string =>
  cluster.slice(0, MAX_NAME_PREFIX_LENGTH).replace(/[.-]+$/, '');

/** Such as `prod-20260305-140000`. */
function buildRestoreName(cluster: string, now: number): string {
  const time = formatTimestamp(now).replace(/[-:Z]/g, '').replace('T', '-');
  return `${truncateNamePrefix(cluster)}-${time}`;
}

/** Builds a ManagerRestore from a `RestoreRequest`. Its snapshot may still be selected by time. */
export function buildRestoreManifest(
  resolvedCluster: ResolvedCluster,
  request: RestoreRequest,
  now: number,
): ValidationResult & { readonly restore: ManagerRestore } {
  const { content, latest, before, tag, keyspace, location, method, dcMapping, notAfter } = request;
  const { namespace, name } = resolvedCluster.object.metadata;
  const restore = {
    apiVersion: MANAGER_RESTORES.apiVersion,
    kind: MANAGER_RESTORES.kind,
    metadata: { namespace, name: buildRestoreName(name, now) },
    spec: {
      clusterRef: toClusterRef(resolvedCluster.object),
      content,
      source: buildRestoreSource(resolvedCluster, request),
      ...(latest && { snapshot: { latest } }),
      ...(before !== undefined && { snapshot: { before: formatTimestamp(before) } }),
      ...(tag && { snapshotTag: tag }),
      ...(keyspace && { keyspace: [...keyspace] }),
      ...(location && { location: [...location] }),
      ...(method && { method }),
      ...(dcMapping && { dcMapping: Object.fromEntries(dcMapping) }),
      notAfter: formatTimestamp(notAfter),
    },
  };
  return { restore, ...validateObject(restore) };
}

/** Placeholder for the UID, which Kubernetes assigns on creation. */
const PLACEHOLDER_UID = 'proposed';

export interface RestoreProposal {
  readonly manifest: ManagerRestore;
  readonly preview: RestorePreview;
  /**
   * Messages about what it would wait for, which task it would resume, and which backups it would place a snapshot hold
   * on.
   */
  readonly outlook: readonly string[];
  /** A reason not to create it, in addition to `preview.problems`. */
  readonly rejectionReason: string | undefined;
}

export interface SnapshotSearchFailure {
  readonly failureKind: SearchFailureKind;
  readonly message: string;
}

function translateProposedRestore(
  manifest: ManagerRestore,
  now: number,
): { restore: DesiredRestore; spec: RestoreSpec } {
  const { namespace = '', name } = manifest.metadata;
  const owner = {
    kind: MANAGER_RESTORES.kind,
    namespace,
    name,
    uid: PLACEHOLDER_UID,
    createdAt: now,
    paused: false,
  };
  const annotations = readAnnotations(manifest.metadata).values;
  const restore = translateManagerRestore(manifest, { owner, annotations, errors: [], warnings: [] });
  if (!restore.spec.known) throw new Error(restore.spec.message);
  return { restore, spec: restore.spec.value };
}

function describeExpectedEffects({ actions, blockedActions, notes }: Plan, { id }: DesiredRestore): string[] {
  return [
    ...blockedActions
      .filter(({ subject }) => subject.id === id)
      .map(({ reason, message }) => `It will wait (${reason}): ${message}`),
    ...actions
      .filter(({ kind, subject }) => kind === 'resumeRestore' && subject.id === id)
      .map(({ why: explanation }) => `It makes no new task: ${explanation}`),
    ...actions
      .filter(({ reason }) => reason === 'BackupHeld')
      .map(
        ({ subject }) =>
          `Until it is complete, ${subject.title} is held: it still runs, and purges none of its snapshots`,
      ),
    ...notes
      .filter(({ reason }) => reason === 'CannotHoldBackup')
      .map(({ subject, message }) => `Beware of ${subject.title}: ${message}`),
  ];
}

/** A user whose `--wait` was interrupted may repeat the command, which would load all data twice. */
function isDuplicateRestore(other: DesiredRestore, spec: RestoreSpec, { tag }: FoundSnapshot): boolean {
  if (other.record.outcome || !other.spec.known) return false;
  const getScope = ({ steps }: RestoreSpec): unknown =>
    steps.map(({ content, properties }) => [content, properties.keyspace]);
  const { selector } = other.spec.value;
  const otherTag = selector.kind === 'tag' ? selector.tag : other.record.snapshot?.tag;
  return otherTag === tag && isDeepStrictEqual(getScope(other.spec.value), getScope(spec));
}

/** `requestedRestore` must be valid, and may still select its snapshot by time. Performs no writes. */
export async function proposeRestore(
  context: PreviewContext,
  resolvedCluster: ResolvedCluster,
  requestedRestore: ManagerRestore,
): Promise<RestoreProposal | SnapshotSearchFailure> {
  const { fleet, signal } = context;
  const { clusterId: targetId } = getClusterBuckets(resolvedCluster);
  const { restore, spec } = translateProposedRestore(requestedRestore, fleet.clock.now());
  const result = await searchRestoreSnapshot(context, restore.owner.namespace, targetId, spec);
  if ('reason' in result) return { failureKind: 'none', message: result.message };
  if (result.kind !== 'found') return { failureKind: result.kind, message: result.message };

  const { snapshot } = result;
  const { reconcileInput, plan } = resolvedCluster.plannedState;
  const desiredClusters = reconcileInput.desired.desiredClusters.map((item) =>
    item.id === plan.owningCluster?.id ? { ...item, restores: [...item.restores, restore] } : item,
  );
  const searches = new Map([[restore.id, result]]);
  const plannedState = await observeAndPlan(
    { ...reconcileInput, desired: { ...reconcileInput.desired, desiredClusters } },
    fleet,
    { searches },
    signal,
  );
  const duplicate = plan.owningCluster?.restores.find((other) => isDuplicateRestore(other, spec, snapshot));
  const resolvedFields = {
    snapshot: undefined,
    snapshotTag: snapshot.tag,
    source: { clusterId: snapshot.clusterId },
    location: [...snapshot.location],
  };
  return {
    manifest: { ...requestedRestore, spec: { ...requestedRestore.spec, ...resolvedFields } },
    preview: await previewRestore(context, plannedState, targetId, spec, snapshot),
    outlook: describeExpectedEffects(plannedState.plan, restore),
    rejectionReason: duplicate
      ? `${describeOwner(duplicate.owner)} is the same restore, and has not ended; follow that one, or delete it first`
      : plannedState.plan.restores.get(restore.id)?.outcome?.message,
  };
}
