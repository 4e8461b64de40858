/**
 * Decides which object owns a cluster in Manager, by what is registered under the desired name:
 *
 * - nothing: register
 * - this object's UID (under any name): manage
 * - the ID in its adopt annotation, owned by no existing object: adopt once, given the same namespace or token
 * - an earlier object of the same name, whose database was deleted with it: retire that registration, and get a new ID
 *   (with only operator 1.17's labels, that needs the proof in `succession.ts`)
 * - an earlier object of the same name and host: adopt
 * - anything else: conflict
 */
import { ANNOTATIONS, OPERATOR_OWNER_KIND } from '../api/names.ts';
import type {
  ClusterRegistration,
  DesiredCluster,
  Labels,
  ObservedCluster,
  Owner,
  OwnerRef,
  PlanInput,
} from '../model/index.ts';
import { buildAnnotateCommand, describeOwner } from '../model/names.ts';
import { getClusterOwner, getClusterOwnerUid, isSameObjectName, LABELS, OPERATOR_OWNER } from './labels.ts';
import { isProvenSuccessor } from './succession.ts';

/** Far more than can be live at once, and few enough to keep the label short. */
const MAX_RECORDED_REQUESTS = 8;

interface Adopter {
  readonly owner: OwnerRef;
  readonly adopt?: string;
  readonly adoptAttempt?: number;
}

interface AdoptionTarget {
  readonly id: string;
  readonly labels: Labels;
}

const parseUsedRequests = (labels: Labels): string[] => labels[LABELS.adoptions]?.split(' ') ?? [];
const formatAdoptRequest = ({ owner, adoptAttempt = 1 }: Adopter): string => `${owner.uid}/${adoptAttempt}`;

/**
 * An adopt annotation applies once. Each of two installations treats the other's object as missing, so repeated
 * adoption would move a cluster or task between them indefinitely. A label on the target lists the used requests, and
 * is preserved across owners.
 */
const hasAdoptedBefore = (adopter: Adopter, { id, labels }: AdoptionTarget): boolean =>
  adopter.adopt === id && parseUsedRequests(labels).includes(formatAdoptRequest(adopter));

export const hasAdoptRequest = (adopter: Adopter, target: AdoptionTarget): boolean =>
  adopter.adopt === target.id && !hasAdoptedBefore(adopter, target);

/** Whether any object has adopted the target with this value of the annotation. */
const isAttemptUsed = (labels: Labels, adoptAttempt = 1): boolean =>
  parseUsedRequests(labels).some((request) => request.endsWith(`/${adoptAttempt}`));

/**
 * For a cluster, a value applies once whichever object presents it. Otherwise a value that stays in a manifest would
 * give the old ID to each new database that is created from it.
 */
const hasClusterAdoptRequest = ({ adopt, adoptAttempt }: Adopter, { id, labels }: AdoptionTarget): boolean =>
  adopt === id && !isAttemptUsed(labels, adoptAttempt);

/** The label's value after the adopter's next write to the target. */
export function buildAdoptionsLabel(
  adopter: Adopter,
  target: AdoptionTarget | undefined,
): string | undefined {
  if (!target || !hasAdoptRequest(adopter, target)) return target?.labels[LABELS.adoptions];
  return [...parseUsedRequests(target.labels), formatAdoptRequest(adopter)]
    .slice(-MAX_RECORDED_REQUESTS)
    .join(' ');
}

/** The command that adopts the target, with a value that has not been used yet. */
export function buildNextAdoptCommand(
  { owner, configRef }: Adopter & Pick<DesiredCluster, 'configRef'>,
  { id, labels }: AdoptionTarget,
): string {
  let adoptAttempt = 1;
  while (isAttemptUsed(labels, adoptAttempt)) adoptAttempt++;
  return buildAnnotateCommand(
    { owner, configRef },
    ANNOTATIONS.adopt,
    adoptAttempt === 1 ? id : `${id}/${adoptAttempt}`,
  );
}

export type OwnershipDecision =
  | { readonly kind: 'manage' | 'adopt' }
  | { readonly kind: 'replace'; readonly previousOwner: OwnerRef }
  | { readonly kind: 'conflict'; readonly message: string; readonly mayBeSuccessor?: boolean };

export interface ClusterLookup {
  /** The cluster listed under the name being reconciled. */
  readonly named: ObservedCluster | undefined;
  getByOwner(uid: string): ObservedCluster | undefined;
  getById(id: string): ObservedCluster | undefined;
}

/** Orders older objects first, and breaks ties by UID. */
export function compareByAge(a: { owner: Owner }, b: { owner: Owner }): number {
  return (
    a.owner.createdAt - b.owner.createdAt ||
    (a.owner.uid < b.owner.uid ? -1 : Number(a.owner.uid > b.owner.uid))
  );
}

/** A name with a slash is reserved for the namespace that it begins with. */
export function isNameAllowed(namespace: string, name: string): boolean {
  return !name.includes('/') || name.startsWith(`${namespace}/`);
}

export const canClaimName = ({ name, owner }: DesiredCluster): boolean =>
  isNameAllowed(owner.namespace, name);

/**
 * The cluster that a reconcile targets. Lookup by owner UID precedes lookup by name, so that a cluster that was renamed
 * in Manager is renamed back instead of registered again.
 */
export function findTargetCluster(
  desiredClusters: readonly DesiredCluster[],
  lookup: ClusterLookup,
): ObservedCluster | undefined {
  const { named } = lookup;
  const managing = desiredClusters
    .filter((item) => item.mode === 'manage' && canClaimName(item))
    .sort(compareByAge);
  if (named && managing.some(({ owner }) => owner.uid === getClusterOwnerUid(named))) return named;
  const ownedCluster = managing.map(({ owner }) => lookup.getByOwner(owner.uid)).find(Boolean);
  const findAdoptionTarget = (item: DesiredCluster): ObservedCluster | undefined => {
    const target = item.adopt ? lookup.getById(item.adopt) : undefined;
    return target && (hasClusterAdoptRequest(item, target) || hasAdoptedBefore(item, target))
      ? target
      : undefined;
  };
  return ownedCluster ?? named ?? managing.map(findAdoptionTarget).find(Boolean);
}

export function ownsCluster(desiredCluster: DesiredCluster, cluster: ObservedCluster): boolean {
  if (desiredCluster.mode === 'manage') return getClusterOwnerUid(cluster) === desiredCluster.owner.uid;
  if (desiredCluster.mode === 'ignore' || cluster.name !== desiredCluster.name) return false;
  if (!(OPERATOR_OWNER in cluster.labels)) return false;
  // Operator 1.18 labels a cluster with the UID of its own registration object, which we cannot match to ours. A
  // cluster that it has not relabelled yet still names an object, and is this one's only if it names this one.
  const hasObjectUid = cluster.operatorHashVersion === '1.17' || LABELS.owner in cluster.labels;
  return (
    cluster.operatorHashVersion === '1.18' ||
    !hasObjectUid ||
    getClusterOwnerUid(cluster) === desiredCluster.owner.uid
  );
}

/** Prefers the current owner, then one with an adopt request, then the oldest. */
export function selectOwner(
  desiredClusters: readonly DesiredCluster[],
  cluster: ObservedCluster | undefined,
): DesiredCluster | undefined {
  const ranked = desiredClusters
    .filter((item) => item.mode !== 'ignore' && canClaimName(item))
    .sort(compareByAge);
  if (!cluster) return ranked[0];
  return (
    ranked.find(({ owner }) => owner.uid === getClusterOwnerUid(cluster)) ??
    ranked.find((desiredCluster) => ownsCluster(desiredCluster, cluster)) ??
    ranked.find((desiredCluster) => hasClusterAdoptRequest(desiredCluster, cluster)) ??
    ranked[0]
  );
}

/** Why this object may not adopt the cluster. If there is no token, the hosts must match instead. */
function findAdoptionError(
  desiredCluster: DesiredCluster,
  desired: ClusterRegistration,
  cluster: ObservedCluster,
): string | undefined {
  if (cluster.name.startsWith(`${desiredCluster.owner.namespace}/`)) return undefined;
  if (cluster.name.includes('/')) return 'its name in Manager belongs to another namespace';
  const sameAccess =
    cluster.authToken === desired.authToken && (desired.authToken !== '' || cluster.host === desired.host);
  return sameAccess ? undefined : "its agent token is not this object's: put the same token in the Secret";
}

export function resolveOwnership(
  desiredCluster: DesiredCluster,
  desired: ClusterRegistration,
  cluster: ObservedCluster,
  input: PlanInput,
): OwnershipDecision {
  if (ownsCluster(desiredCluster, cluster)) return { kind: 'manage' };
  const createConflict = (cause: string, mayBeSuccessor?: boolean): OwnershipDecision => ({
    kind: 'conflict',
    mayBeSuccessor,
    message: `Manager already has ${JSON.stringify(cluster.name)} (ID ${cluster.id}), ${cause}`,
  });

  const previousOwner = getClusterOwner(cluster);
  if (previousOwner && !input.missing.has(previousOwner.uid)) {
    return createConflict(
      `which belongs to ${describeOwner(previousOwner)}: delete that object, or give this one another name`,
    );
  }
  if (cluster.operatorHashVersion === '1.18' && !input.traits[desiredCluster.owner.kind]?.operatorMayManage) {
    return createConflict(
      `which scylla-operator manages: refer to its ${OPERATOR_OWNER_KIND}, or to the scylla-operator object that represents it, instead`,
    );
  }
  if (hasAdoptedBefore(desiredCluster, cluster)) {
    return createConflict(
      `which another owner adopted from this object, possibly in another installation. After that owner has released it, run: ${buildNextAdoptCommand(desiredCluster, cluster)}`,
    );
  }
  if (hasClusterAdoptRequest(desiredCluster, cluster)) {
    const adoptionError = findAdoptionError(desiredCluster, desired, cluster);
    return adoptionError
      ? createConflict(`which cannot be adopted because ${adoptionError}`)
      : { kind: 'adopt' };
  }

  const instance = cluster.labels[LABELS.instance];
  const hasOwnerName = previousOwner !== undefined && isSameObjectName(previousOwner, desiredCluster.owner);
  const mayBeSuccessor = hasOwnerName && instance === undefined && cluster.operatorHashVersion === '1.17';
  const isSuccessor = mayBeSuccessor
    ? isProvenSuccessor(desiredCluster.owner, previousOwner, input)
    : instance === input.instance;
  if (hasOwnerName && isSuccessor) {
    if (input.traits[previousOwner.kind]?.databaseDiesWithObject) return { kind: 'replace', previousOwner };
    if (cluster.host === desired.host) return { kind: 'adopt' };
  }
  return createConflict(
    `which this object did not register. If it is the same database, run: ${buildNextAdoptCommand(desiredCluster, cluster)}` +
      `; if not, run: sctool cluster delete -c ${cluster.id}`,
    mayBeSuccessor,
  );
}
