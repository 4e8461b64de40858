/**
 * scylla-operator writes the task of a ScyllaDBManagerTask, and the controller monitors and protects it. This follows
 * the operator's `scylladbmanagertask` controller at 1.24.0.
 */
import { parseStartDate } from '../../api/values.ts';
import { type DesiredTask, type TaskSpec, ZERO_DURATION } from '../../model/index.ts';
import { formatTaskTitle } from '../../model/names.ts';
import type { AttachedKind } from '../../observer/desired/source-kind.ts';
import {
  createInvalidSpec,
  createResolved,
  unwrapValidated,
  type ValidatedSource,
} from '../../observer/desired/source.ts';
import { OPERATOR_HASH } from '../../planner/labels.ts';
import { toProperties } from '../../tasktypes/properties.ts';
import { computeDigest } from '../../util/digest.ts';
import { asString, filterRecords } from '../../util/json.ts';
import { defineKind } from '../define-kind.ts';
import { SCYLLA_CLUSTERS, unescapeGlob } from '../scyllacluster/schema.ts';
import { SCYLLADB_DATACENTERS } from '../scylladb/schema.ts';
import {
  SCYLLADB_MANAGER_TASKS,
  type ScyllaDbManagerTask,
  scyllaDbManagerTaskSpec,
  TASK_NAME_OVERRIDE,
} from './schema.ts';

/** The operator creates one for each entry of a ScyllaCluster. The entry itself represents that task. */
const isCreatedForEntry = ({ metadata }: ScyllaDbManagerTask): boolean =>
  metadata.ownerReferences?.some(({ kind, controller }) => controller && kind === SCYLLA_CLUSTERS.kind) ??
  false;

function trimTask(object: ScyllaDbManagerTask): ScyllaDbManagerTask {
  const { apiVersion, kind, metadata, spec, status } = object;
  if (isCreatedForEntry(object))
    return { apiVersion, kind, metadata, spec: { scyllaDBClusterRef: spec?.scyllaDBClusterRef } };
  const degraded = filterRecords(status?.conditions).find(
    (condition) => condition.type === 'Degraded' && condition.status === 'True',
  );
  return {
    apiVersion,
    kind,
    metadata,
    spec: { ...spec, nameOverride: metadata.annotations?.[TASK_NAME_OVERRIDE] },
    status: { error: degraded && (asString(degraded.message) || asString(degraded.reason)) },
  };
}

/** For a repair, it has only the fields that determine its deadlines. */
function toTaskSpec(type: 'backup' | 'repair', { spec }: ScyllaDbManagerTask): TaskSpec {
  const { cron = '', startDate, numRetries = 0, dc, keyspace, ...options } = spec?.[type] ?? {};
  const { location, retention, rateLimit, snapshotParallel, uploadParallel } = options;
  const properties = toProperties(type, {
    dc: dc?.map(unescapeGlob),
    keyspace: keyspace?.map(unescapeGlob),
    location,
    retention,
    rateLimit,
    snapshotParallel,
    uploadParallel,
  });
  return {
    enabled: true,
    schedule: {
      cron,
      timezone: '',
      interval: ZERO_DURATION,
      start: startDate === undefined ? undefined : unwrapValidated(parseStartDate(startDate)),
      numRetries,
      window: undefined,
      retryWait: undefined,
    },
    properties,
    expressible: ['dc', 'keyspace', 'location', 'retention'],
    needs: [],
  };
}

function translateTask(object: ScyllaDbManagerTask, { owner, errors }: ValidatedSource): DesiredTask {
  const type = object.spec?.type === 'Repair' ? 'repair' : 'backup';
  const name = object.spec?.nameOverride ?? owner.name;
  const revision = computeDigest(object.spec);
  return {
    id: owner.uid,
    title: formatTaskTitle({ type, name }),
    owner,
    revision,
    type,
    name,
    specHash: { label: OPERATOR_HASH, value: revision },
    spec: errors.length > 0 ? createInvalidSpec(errors) : createResolved(toTaskSpec(type, object)),
    declaredAt: owner.createdAt,
    isOperatorManaged: true,
    operatorRetryWait: object.spec?.[type]?.retryWait,
    operatorError: object.status?.error,
  };
}

const getClusterRef = ({ spec }: ScyllaDbManagerTask): { kind: string; name: string } => ({
  kind: asString(spec?.scyllaDBClusterRef?.kind),
  name: asString(spec?.scyllaDBClusterRef?.name),
});

export const scyllaDbManagerTaskKind = defineKind<AttachedKind<ScyllaDbManagerTask>>({
  role: 'attached',
  resource: SCYLLADB_MANAGER_TASKS,
  crd: undefined,
  spec: scyllaDbManagerTaskSpec,
  rules: () => undefined,
  annotations: [],
  traits: {
    manyTasks: false,
    databaseDiesWithObject: false,
    operatorMayManage: false,
    deletionIsUrgent: false,
  },
  onlyObserved: true,
  isPart: isCreatedForEntry,
  trim: trimTask,
  getDeletionPolicy: () => undefined,
  // The operator owns its entire status.
  status: { buildStatus: () => undefined, parseStatus: () => ({}), ownFields: [] },
  getClusterRef,
  // The datacenter of a ScyllaCluster has that object's name.
  getParentClusterRef(object) {
    const { kind, name } = getClusterRef(object);
    return kind === SCYLLADB_DATACENTERS.kind ? { kind: SCYLLA_CLUSTERS.kind, name } : undefined;
  },
  translate: (object, validated) => ({ tasks: [translateTask(object, validated)], restores: [] }),
});
