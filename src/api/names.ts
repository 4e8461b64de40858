/** The API group, the annotations and labels, and the field paths of validation problems. */
export const GROUP = 'manager-controller.io';
export const API_VERSION = `${GROUP}/v1alpha1`;

export const ANNOTATIONS = {
  adopt: `${GROUP}/adopt`,
  paused: `${GROUP}/paused`,
  deletionPolicy: `${GROUP}/deletion-policy`,
  pollInterval: `${GROUP}/poll-interval`,
  reconcileRequestedAt: `${GROUP}/reconcile-requested-at`,
  runRequestedAt: `${GROUP}/run-requested-at`,
  confirmDeletions: `${GROUP}/confirm-deletions`,
  confirmPurge: `${GROUP}/confirm-purge`,
  cqlCredentialsSecret: `${GROUP}/cql-credentials-secret`,
  alternatorCredentialsSecret: `${GROUP}/alternator-credentials-secret`,
  register: `${GROUP}/register`,
  suspendUntil: `${GROUP}/suspend-until`,
  backups: `${GROUP}/backups`,
  gcGrace: `${GROUP}/gc-grace`,
  scratch: `${GROUP}/scratch`,
} as const;

export const DELETION_POLICIES = ['Disable', 'Delete', 'Retain'] as const;
export type DeletionPolicy = (typeof DELETION_POLICIES)[number];

/** A field path from the object's root. */
export type FieldPath = readonly (string | number)[];

export interface FieldProblem {
  readonly path: FieldPath;
  readonly message: string;
}

export function formatFieldPath(path: FieldPath): string {
  const segments = path.map((segment) =>
    typeof segment === 'string' && /^[\w-]+$/.test(segment) ? `.${segment}` : `[${JSON.stringify(segment)}]`,
  );
  return segments.join('').replace(/^\./, '');
}

export function formatFieldProblem({ path, message }: FieldProblem): string {
  return path.length === 0 ? message : `${formatFieldPath(path)}: ${message}`;
}

export const UUID_NAME_MESSAGE = 'must not look like a UUID, which Manager would take for an ID';

/** Manager parses a name of this form as an ID, regardless of hyphen positions. */
export const isUuidLike = (text: string): boolean => /^(-*[0-9a-f]{2}){16}-*$/i.test(text);

/** What a policy records on its children, apart from its own name. */
export const CHILD_METADATA = {
  /** Labels of a backup tier: which one it is, and its template's name. */
  tier: `${GROUP}/tier`,
  template: `${GROUP}/template`,
  /** An annotation: the child has a longer retention than its template while it has a snapshot from this time or earlier. */
  retentionCarriedThrough: `${GROUP}/retention-carried-through`,
  /** An annotation: the children of other policies that declare the same task, separated by commas. */
  overlapsWith: `${GROUP}/overlaps-with`,
} as const;

/** On every object that a drill creates. Its value is the drill's name. */
export const DRILL_LABEL = `${GROUP}/drill`;

// The labels that scylla-operator puts on clusters and tasks in Manager.

/**
 * Operator 1.18 and later refuse a task with another owner. This label is set on the tasks of this controller's kinds,
 * so that the operator leaves them unchanged, and never on the task of a ScyllaCluster entry, which the operator must
 * be able to adopt.
 */
export const OPERATOR_OWNER = 'scylla-operator.scylladb.com/owner-uid';
export const OPERATOR_HASH = 'scylla-operator.scylladb.com/managed-hash';

/** With this annotation set to "true" on a ScyllaCluster, operator 1.18 and later do not register it in Manager. */
export const OPERATOR_OPT_OUT = 'scylla-operator.scylladb.com/disable-global-scylladb-manager-integration';

/** Operator 1.17 labels a cluster with a bare UID, which is always that of an object of this kind. */
export const OPERATOR_OWNER_KIND = 'ScyllaCluster';

/**
 * Marks a ManagerRestore that `recovery run` created. Its value is the host ID of one of the target's nodes, which shows
 * whether the restored database still exists.
 */
export const RECOVERY_LABEL = `${GROUP}/recovery`;
