/**
 * ScyllaDBDatacenter and ScyllaDBCluster, which differ only in their names as far as Manager is concerned. The
 * translation follows the operator's `globalscylladbmanager` and `scylladbmanagerclusterregistration`, 1.18.0 to
 * 1.24.0.
 */
import * as z from 'zod/mini';
import { CLUSTER_ANNOTATIONS } from '../../api/annotations.ts';
import { getRecordAt } from '../../api/schema-validation.ts';
import type { Resource } from '../../clientset/types.ts';
import { getRevisionFields } from '../../model/cluster-settings.ts';
import type { DesiredCluster } from '../../model/index.ts';
import type { CredentialReader } from '../../observer/desired/credential-reader.ts';
import type { ClusterKind } from '../../observer/desired/source-kind.ts';
import { createInvalidSpec, type ValidatedCluster } from '../../observer/desired/source.ts';
import { computeDigest } from '../../util/digest.ts';
import type { JsonObject } from '../../util/json.ts';
import { OPERATOR_REMOVAL_WARNING } from '../change-warnings.ts';
import { defineKind } from '../define-kind.ts';
import {
  CREDENTIAL_ANNOTATIONS,
  findParentCluster,
  resolveSupplementalCredentials,
  UNMANAGED_REGISTRATION,
} from '../operator-objects.ts';
import { getPodRestartWarnings } from '../pod-restart.ts';
import { isRollingOut } from '../scyllacluster/schema.ts';
import {
  NAME_OVERRIDE,
  REGISTER_LABEL,
  SCYLLADB_CLUSTERS,
  SCYLLADB_DATACENTERS,
  type ScyllaDbObject,
} from './schema.ts';

/** Empty for a child of another cluster object, since the cluster in Manager is the parent's. */
function getScyllaDbName({ kind, metadata, spec }: ScyllaDbObject): string {
  if (findParentCluster(metadata)) return '';
  const override = spec?.nameOverride ?? metadata.annotations?.[NAME_OVERRIDE];
  return override ?? `${metadata.namespace}/${kind}/${metadata.name}`;
}

function getUnregisteredReason({ metadata }: ScyllaDbObject): string | undefined {
  const parent = findParentCluster(metadata);
  if (parent) return `is a part of ${parent}: refer to that instead`;
  if (metadata.labels?.[REGISTER_LABEL] === 'true') return undefined;
  return `is not registered in Manager: scylla-operator 1.18 or later does that once it has the label ${REGISTER_LABEL}=true`;
}

async function translateScyllaDb(
  object: ScyllaDbObject,
  validated: ValidatedCluster,
  reader: CredentialReader,
): Promise<DesiredCluster> {
  const { owner, settings, errors } = validated;
  const name = getScyllaDbName(object);
  const isPart = findParentCluster(object.metadata) !== undefined;
  const registration = errors.length > 0 ? createInvalidSpec(errors) : UNMANAGED_REGISTRATION;
  const credentials = isPart ? undefined : await resolveSupplementalCredentials(object, validated, reader);
  return {
    id: owner.uid,
    title: `cluster ${JSON.stringify(name || `${owner.namespace}/${owner.name}`)}`,
    owner,
    revision: computeDigest([registration, credentials, getRevisionFields(settings)]),
    name,
    mode: isPart ? 'ignore' : 'observe',
    unregisteredReason: getUnregisteredReason(object),
    registration,
    credentials,
    tasks: [],
    restores: [],
    rollingOut: object.rollingOut,
  };
}

function trimScyllaDbObject(object: ScyllaDbObject): ScyllaDbObject {
  const { apiVersion, kind, metadata } = object;
  const spec = { nameOverride: metadata.annotations?.[NAME_OVERRIDE] };
  return { apiVersion, kind, metadata, spec, rollingOut: isRollingOut(object) || undefined };
}

function getChangeWarnings(old: JsonObject, next: JsonObject | undefined): string[] {
  const isRegistered = (object: JsonObject | undefined): boolean =>
    getRecordAt(object, 'metadata', 'labels')[REGISTER_LABEL] === 'true';
  return [
    ...(isRegistered(old) && !isRegistered(next) ? [OPERATOR_REMOVAL_WARNING] : []),
    ...(next ? getPodRestartWarnings(old, next) : []),
  ];
}

const defineScyllaDbKind = (resource: Resource<ScyllaDbObject>): ClusterKind<ScyllaDbObject> =>
  defineKind<ClusterKind<ScyllaDbObject>>({
    role: 'cluster',
    resource,
    crd: undefined,
    spec: z.object({}),
    rules: () => undefined,
    annotations: [...CLUSTER_ANNOTATIONS, ...CREDENTIAL_ANNOTATIONS],
    getChangeWarnings,
    traits: {
      manyTasks: false,
      databaseDiesWithObject: true,
      operatorMayManage: true,
      deletionIsUrgent: false,
    },
    onlyObserved: true,
    isPart: ({ metadata }) => findParentCluster(metadata) !== undefined,
    trim: trimScyllaDbObject,
    // The operator owns their entire status.
    status: { buildStatus: () => undefined, parseStatus: () => ({}), ownFields: [] },
    getManagerName: getScyllaDbName,
    getSecretNames: () => [],
    isOperatorManaged: () => true,
    translate: translateScyllaDb,
  });

export const scyllaDbDatacenterKind = defineScyllaDbKind(SCYLLADB_DATACENTERS);
export const scyllaDbClusterKind = defineScyllaDbKind(SCYLLADB_CLUSTERS);
