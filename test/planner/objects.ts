/** Builders of what the planner sees. Each gives a plain, healthy value that a test overrides. */
import { KIND_TRAITS } from '../../src/kinds/registry.ts';
import { buildOwnerLabels, LABELS, OPERATOR_HASH, OPERATOR_OWNER } from '../../src/planner/labels.ts';
import { DAY, MINUTE } from '../../src/util/time.ts';

/** A Thursday. */
export const NOW = Date.parse('2026-01-15T12:00:00Z');
export const INSTANCE = 'this-instance';
export const NONE = { text: '', ms: 0 };
export const EVERY_DAY = { text: '24h', ms: DAY };

export const buildResolved = (value) => ({ known: true, value });
export const buildUnresolved = (reason = 'InvalidSpec') => ({
  known: false,
  reason,
  message: 'it cannot be read',
});

export const buildOwner = (kind, name, more = {}) => ({
  kind,
  namespace: 'ns',
  name,
  uid: `uid-${kind}-${name}`,
  createdAt: NOW - 100 * DAY,
  paused: false,
  ...more,
});
export const SCYLLA = buildOwner('ScyllaCluster', 'db');
export const VMS = buildOwner('ManagerCluster', 'db');
/** An object of the same kind and name that came before. */
export const buildPreviousOwner = (of) => ({ ...of, uid: `old-${of.uid}` });

const buildActionTarget = (of, id = of.uid) => ({ id, title: id, owner: of, revision: '1' });
const buildSpecHash = (of, value) => ({
  label: of.kind === 'ScyllaCluster' ? OPERATOR_HASH : LABELS.specHash,
  value: JSON.stringify(value),
});

export function buildDesiredCluster(of = SCYLLA, { registration = {}, ...more } = {}) {
  const value = {
    host: 'db.example',
    port: of.kind === 'ScyllaCluster' ? undefined : 0,
    authToken: 'secret-token',
    forceTlsDisabled: true,
    forceNonSslSessionPort: true,
    credentials: {},
    ...registration,
  };
  const specHash = buildSpecHash(of, [value.host, value.port, value.authToken.length]);
  return {
    ...buildActionTarget(of),
    name: `${of.namespace}/${of.name}`,
    mode: 'manage',
    registration: registration.known === false ? registration : buildResolved({ ...value, specHash }),
    tasks: [],
    restores: [],
    ...more,
  };
}

/** Builds the cluster as this instance would have registered it for the desired cluster. */
export function buildObservedCluster({ owner: of, name, registration }, { labels, ...more } = {}) {
  const { specHash, port, credentials, ...fields } = registration.value;
  const credentialKinds = Object.keys(credentials);
  const scylla = of.kind === 'ScyllaCluster';
  return {
    id: 'cluster-1',
    name,
    port: port ?? 0,
    ...fields,
    credentials: Object.fromEntries(credentialKinds.map((kind) => [kind, true])),
    operatorHashVersion: scylla ? '1.17' : undefined,
    labels: {
      ...buildOwnerLabels(of, INSTANCE),
      ...(scylla && { [OPERATOR_OWNER]: of.uid }),
      [specHash.label]: specHash.value,
      ...Object.fromEntries(credentialKinds.map((kind) => [LABELS[kind], credentials[kind].fingerprint])),
      ...labels,
    },
    ...more,
  };
}

export const omitKeys = (labels, ...keys) =>
  Object.fromEntries(Object.entries(labels).filter(([key]) => !keys.includes(key)));

/** A cluster or task as operator 1.17 would have written it. */
export const toInherited = (it) => ({ ...it, labels: omitKeys(it.labels, LABELS.owner, LABELS.instance) });
export const toUnmanaged = (it) => ({
  ...it,
  labels: {},
  ...('operatorHashVersion' in it && { operatorHashVersion: undefined }),
});
export const toOperatorOwned = (it) => ({
  ...it,
  labels: { [OPERATOR_OWNER]: 'uid-of-a-1.18-kind', [OPERATOR_HASH]: 'hash-of-a-request' },
  ...('operatorHashVersion' in it && { operatorHashVersion: '1.18' }),
});

export function buildDesiredTask(
  of,
  type,
  name,
  { enabled = true, schedule, properties, needs = [], ...more } = {},
) {
  const isEntry = of.kind === 'ScyllaCluster';
  const spec = {
    enabled,
    schedule: {
      cron: '0 2 * * *',
      timezone: '',
      interval: NONE,
      start: undefined,
      ...(isEntry && { keepsDate: true }),
      numRetries: 3,
      window: isEntry ? undefined : [],
      retryWait: isEntry ? undefined : NONE,
      ...schedule,
    },
    properties: properties ?? (type === 'backup' ? { location: ['s3:b'], retention: 7 } : {}),
    expressible: ['location', 'keyspace', 'retention', ...(isEntry ? [] : ['retention_days'])],
    needs,
  };
  return {
    ...buildActionTarget(of, isEntry ? `${of.uid}/${type}/${name}` : of.uid),
    type,
    name,
    specHash: buildSpecHash(of, [name, enabled, spec.schedule, spec.properties]),
    spec: buildResolved(spec),
    declaredAt: NOW,
    ...more,
  };
}
export const buildEntryTask = (type, name, more) => buildDesiredTask(SCYLLA, type, name, more);
export const buildManagerTask = (type, name, more) =>
  buildDesiredTask(buildOwner('ManagerTask', name), type, name, more);

/** The task as this instance would have created it ten days ago. */
export function buildObservedTask(
  { owner: of, type, name, spec, specHash },
  { labels, schedule, ...more } = {},
) {
  const { start, keepsDate, window = [], retryWait = NONE, ...fields } = spec.value.schedule;
  const created = NOW - 10 * DAY;
  const sent = start?.kind === 'at' ? start.time : start?.offset ? created + start.offset : undefined;
  return {
    id: `id-${type}-${name}`,
    type,
    name,
    enabled: spec.value.enabled,
    labels: { ...buildOwnerLabels(of, INSTANCE), [specHash.label]: specHash.value, ...labels },
    schedule: { ...fields, window, retryWait, startDate: sent ?? created, ...schedule },
    properties: spec.value.properties,
    cronStart: sent,
    listedCron: '',
    state: 'DONE',
    lastSuccess: undefined,
    lastFailure: undefined,
    nextRun: undefined,
    retryPending: false,
    ...more,
  };
}

export const SNAPSHOT = {
  tag: 'sm_20260114020000UTC',
  takenAt: NOW - DAY,
  clusterId: 'another',
  taskId: 'backup',
  location: ['s3:b'],
};

export function buildDesiredRestore(name, contents = ['Schema', 'Tables'], more = {}) {
  const steps = contents.map((content) => ({
    content,
    properties: { [`restore_${content.toLowerCase()}`]: true },
  }));
  return {
    ...buildActionTarget(buildOwner('ManagerRestore', name)),
    spec: buildResolved({
      steps,
      selector: { kind: 'tag', tag: SNAPSHOT.tag },
      notAfter: Date.UTC(2099, 0),
      numRetries: 3,
      retryWait: NONE,
      needs: [],
    }),
    record: { steps: [], snapshot: SNAPSHOT },
    ...more,
  };
}

export function buildPlanInput({
  desiredClusters = [],
  danglingReferences,
  cluster,
  tasks = [],
  suspension,
  version = '3.12.1',
  ...more
}) {
  return {
    desired: { desiredClusters, danglingReferences },
    observed: { cluster, tasks, suspension, version },
    missing: new Map(),
    now: NOW,
    instance: INSTANCE,
    stateNamespace: 'scylla-manager',
    traits: KIND_TRAITS,
    cleanUpOrphans: true,
    pruneUnmanaged: false,
    gracePeriod: DAY,
    writeTimeout: 2 * MINUTE,
    ...more,
  };
}

/** Builds the input for a registered cluster that declares `desiredTasks` and has `tasks` in Manager. */
export function buildManagedInput(desiredTasks, tasks = [], { owningCluster, of = SCYLLA, ...more } = {}) {
  const desiredClusters = [buildDesiredCluster(of, { tasks: desiredTasks, ...owningCluster })];
  return buildPlanInput({
    desiredClusters,
    cluster: buildObservedCluster(buildDesiredCluster(of)),
    tasks,
    ...more,
  });
}

export const buildMissingOwners = (owners, absence = { since: NOW }) =>
  new Map(owners.map(({ uid }) => [uid, absence]));
export const getActionKinds = ({ actions }) => actions.map(({ kind }) => kind);
export const getReasons = (diagnostics) => diagnostics.map(({ reason }) => reason);
