/** The ownership labels of Manager clusters and tasks. They are a stored format: never change one. */
import { OPERATOR_HASH, OPERATOR_OWNER, OPERATOR_OWNER_KIND } from '../api/names.ts';
import type {
  DeletionPolicy,
  KindTraits,
  Labels,
  ObservedCluster,
  ObservedTask,
  OwnerRef,
} from '../model/index.ts';
import { getTaskType } from '../tasktypes/lookup.ts';

export { OPERATOR_HASH, OPERATOR_OWNER };

const PREFIX = 'manager-controller.io/';
export const LABELS = {
  instance: `${PREFIX}instance`,
  /** `Kind/namespace/name/uid`. */
  owner: `${PREFIX}owner`,
  /** Absent for the default. */
  deletionPolicy: `${PREFIX}deletion-policy`,
  specHash: `${PREFIX}spec-hash`,
  /** When the task got its present schedule. Manager keeps no creation time. */
  scheduledSince: `${PREFIX}scheduled-since`,
  /** The keys that came from `extraProperties`, as JSON, so that one dropped from there is removed. */
  extraProperties: `${PREFIX}extra-properties`,
  /** `true` if `spec.suspend` requested the suspension, and may end it. See also `hasSuspensionLabel`. */
  suspended: `${PREFIX}suspended`,
  /** Written by version 0.2.0 for `suspend-until`. `uid/time`: the annotated object, and when the suspension began. */
  timedSuspension: `${PREFIX}timed-suspension`,
  /** A one-shot task that an update left unscheduled, and so has to be started. */
  startPending: `${PREFIX}start-owed`,
  /** A backup's retention as the spec last gave it, then that spec's hash. */
  specRetention: `${PREFIX}spec-retention`,
  /** The retention and schedule that the purge gate last allowed. `written-settings.ts` has the format. */
  writtenSettings: `${PREFIX}written-settings`,
  /** While a backup's new schedule is blocked, the retention count that the old one ran with. */
  baselineCount: `${PREFIX}baseline-count`,
  /** The last `confirm-purge` digest that an update used. The next digest covers it, so each acts once. */
  confirmedPurge: `${PREFIX}confirmed-purge`,
  /** The run that began before this backup's retention was raised, and so has to be restarted. */
  restartPending: `${PREFIX}restart-pending`,
  /** The controller set `continue: false`, because the cluster has another backup. */
  noResume: `${PREFIX}no-resume`,
  /** The controller raised a retention that kept one snapshot. `spare-retention.ts` has the format. */
  spareRetention: `${PREFIX}spare-retention`,
  /** The seconds by which the controller delayed a backup's cron, so that its tags differ from other clusters'. */
  startDelay: `${PREFIX}start-delay`,
  /** What a backup or repair covered before its last edits. `scope-history.ts` has the format. */
  scopeHistory: `${PREFIX}scope-history`,
  /** The adopt annotations that have acted on it, each as `uid/attempt`. */
  adoptions: `${PREFIX}adoptions`,
  /** On a cluster that scylla-operator registers, the UID of the object whose credentials we added. */
  credentialsOwner: `${PREFIX}credentials-owner`,
  /** On a cluster that was retired before Manager 3.11, the comma-separated IDs of its unmanaged backups. */
  retiredBackups: `${PREFIX}retired-backups`,
  restoreStep: `${PREFIX}restore-step`,
  /** A restore into a drill's scratch cluster. */
  drill: `${PREFIX}drill`,
  /** A cluster whose object is annotated as scratch. The circuit breaker needs this after the object is deleted. */
  scratch: `${PREFIX}scratch`,
  /** A backup's holds, and the retention that returns when they end. `holds/pin.ts` has the format. */
  snapshotHolds: `${PREFIX}snapshot-holds`,
  /** On a parked backup of scylla-operator, the installation that parked it. No other one resumes it. */
  parkedBy: `${PREFIX}parked-by`,
  /** On a backup, the last anomaly that a user confirmed. */
  anomalyConfirmed: `${PREFIX}anomaly-confirmed`,
  /** A backup that release 0.2.0 disabled for a restore. It is only read. */
  heldForRestore: `${PREFIX}held-for-restore`,
  cql: `${PREFIX}cql-credentials`,
  certificate: `${PREFIX}client-certificate`,
  alternator: `${PREFIX}alternator-credentials`,
} as const;

/** The labels of a resume task: the fields of a `SuspensionRecord`. */
export const SUSPENSION_LABELS = {
  state: `${PREFIX}suspension-state`,
  since: `${PREFIX}suspension-since`,
  until: `${PREFIX}suspension-until`,
  owner: `${PREFIX}suspension-owner`,
  /** `uid/time`. */
  override: `${PREFIX}suspension-override`,
} as const;

const OWN_LABEL_KEYS = new Set<string>([...Object.values(LABELS), OPERATOR_OWNER, OPERATOR_HASH]);
// No spec can rebuild these labels, so every write preserves them.
OWN_LABEL_KEYS.delete(LABELS.retiredBackups);
OWN_LABEL_KEYS.delete(LABELS.anomalyConfirmed);
/** Anyone may edit a label, and its parts go into requests to Kubernetes. */
const NAME_PATTERN = '([a-z0-9][a-z0-9.-]*)';
const OWNER_LABEL = new RegExp(`^([A-Z][A-Za-z0-9]*)/${NAME_PATTERN}/${NAME_PATTERN}/([^/]+)$`);
const CLUSTER_NAME = new RegExp(`^${NAME_PATTERN}/${NAME_PATTERN}$`);

/** Replaces all of our labels in `existing` with `ownLabels`. Entries whose value is undefined are omitted. */
export function replaceOwnLabels(
  existing: Labels,
  ownLabels: Readonly<Record<string, string | undefined>>,
): Labels {
  const foreignEntries = Object.entries(existing).filter(([key]) => !OWN_LABEL_KEYS.has(key));
  return withLabels(Object.fromEntries(foreignEntries), ownLabels);
}

/** Returns `existing` with `changes` applied. A value of undefined removes the label. */
export function withLabels(existing: Labels, changes: Readonly<Record<string, string | undefined>>): Labels {
  const entries = Object.entries({ ...existing, ...changes });
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== undefined));
}

export function buildOwnerLabels({ kind, namespace, name, uid }: OwnerRef, instance: string): Labels {
  return { [LABELS.instance]: instance, [LABELS.owner]: `${kind}/${namespace}/${name}/${uid}` };
}

export function parseOwnerLabel(labels: Labels): OwnerRef | undefined {
  const [, kind, namespace, name, uid] = OWNER_LABEL.exec(labels[LABELS.owner] ?? '') ?? [];
  return kind && namespace && name && uid ? { kind, namespace, name, uid } : undefined;
}

export function getClusterOwnerUid({ labels }: ObservedCluster): string | undefined {
  return parseOwnerLabel(labels)?.uid ?? labels[OPERATOR_OWNER];
}

/**
 * Operator 1.17 stores only a UID, so the owner's name comes from the cluster's name in Manager. Operator 1.18 and
 * later store the UID of their own registration object, which is not an owner for this controller.
 */
export function getClusterOwner(cluster: ObservedCluster): OwnerRef | undefined {
  if (cluster.operatorHashVersion === '1.18') return undefined;
  const labelledOwner = parseOwnerLabel(cluster.labels);
  if (labelledOwner) return labelledOwner;
  const uid = cluster.labels[OPERATOR_OWNER];
  const [, namespace, name] = CLUSTER_NAME.exec(cluster.name) ?? [];
  return uid && namespace && name ? { kind: OPERATOR_OWNER_KIND, namespace, name, uid } : undefined;
}

/** A name in Manager that has a slash is reserved for the namespace that it begins with. */
export const getNameNamespace = (name: string): string | undefined => name.split('/', 2).at(-2);

/** The namespace that a cluster in Manager belongs to, if any. */
export const getClusterNamespace = (cluster: ObservedCluster): string | undefined =>
  getClusterOwner(cluster)?.namespace ?? getNameNamespace(cluster.name);

/** Whether operator 1.17 wrote the task for an entry, and we have not written it since. */
export function isInherited({ labels }: ObservedTask): boolean {
  return OPERATOR_HASH in labels && !(OPERATOR_OWNER in labels) && !(LABELS.owner in labels);
}

/** Whether operator 1.18 or later wrote the task. Where we write the same label, it repeats our own. */
export function isOperatorTask({ labels }: ObservedTask): boolean {
  return OPERATOR_OWNER in labels && labels[OPERATOR_OWNER] !== parseOwnerLabel(labels)?.uid;
}

/** An unrecognised value is treated as `Retain`, which writes nothing. */
export function parsePolicyLabel(labels: Labels): DeletionPolicy | undefined {
  const policy = labels[LABELS.deletionPolicy];
  return policy === undefined || policy === 'Disable' || policy === 'Delete' ? policy : 'Retain';
}

export function getDefaultTaskPolicy(type: string): DeletionPolicy {
  return getTaskType(type).defaultDeletionPolicy;
}

/** A database that outlives its object still needs its cluster ID, under which its snapshots are stored. */
export function getDefaultClusterPolicy(
  traits: Pick<KindTraits, 'databaseDiesWithObject'> | undefined,
): DeletionPolicy {
  return traits?.databaseDiesWithObject ? 'Delete' : 'Disable';
}

export function isSameObjectName(a: OwnerRef, b: OwnerRef): boolean {
  return a.kind === b.kind && a.namespace === b.namespace && a.name === b.name;
}
