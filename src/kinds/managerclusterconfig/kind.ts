import { isDeepStrictEqual } from 'node:util';
import {
  buildColumn,
  buildConditionColumn,
  buildConditionPath,
  buildWideColumn,
  type CrdDetails,
} from '../../api/api-kind.ts';
import type { FieldProblem } from '../../api/names.ts';
import type { ValidationRules } from '../../api/rules.ts';
import { getRecordAt } from '../../api/schema-validation.ts';
import { DELETION_PURGE_WARNING } from '../../backup/purge.ts';
import type { ConfigKind } from '../../observer/desired/source-kind.ts';
import { asString, type JsonObject } from '../../util/json.ts';
import { formatImmutableMessage, getSpecDeletionPolicy, isChangedToDelete } from '../change-warnings.ts';
import { defineKind } from '../define-kind.ts';
import { SCYLLA_CLUSTERS } from '../scyllacluster/schema.ts';
import {
  MANAGER_CLUSTER_CONFIGS,
  type ManagerClusterConfig,
  managerClusterConfigSpec,
  managerClusterConfigStatusSchema,
} from './schema.ts';
import { managerClusterConfigStatus } from './status.ts';
import { CONFIG_ANNOTATIONS, translateManagerClusterConfig } from './translate.ts';

const managerClusterConfigCrd: CrdDetails = {
  shortName: 'mconfig',
  description:
    'Settings, requests and policy labels for a cluster that scylla-operator owns. Editing them restarts no Pod.',
  spec: { description: "The cluster's settings. They take precedence over its annotations." },
  status: managerClusterConfigStatusSchema,
  columns: [
    buildColumn('Cluster', '.spec.clusterRef.name'),
    buildConditionColumn('Ready'),
    buildColumn('Reason', buildConditionPath('Ready', 'reason')),
    buildColumn('Suspended', '.status.suspended', 'boolean'),
    buildWideColumn('ID', '.status.clusterId'),
  ],
};

const validateManagerClusterConfig: ValidationRules = (spec, { warnings }, _namespace, validationContext) => {
  const clusterKind = asString(getRecordAt(spec, 'clusterRef').kind);
  const isScyllaDbKind = clusterKind.startsWith('ScyllaDB');
  const isOperatorInCharge = isScyllaDbKind || validationContext?.operatorInCharge;
  const addWarning = (field: string, message: string): void => {
    if (spec[field] !== undefined) warnings.push({ path: ['spec', field], message });
  };
  if (isScyllaDbKind) addWarning('register', `does nothing for a ${clusterKind}; use backupsRequired`);
  if (isOperatorInCharge)
    addWarning('deletionPolicy', 'does nothing while scylla-operator 1.18 or later syncs this cluster');
  if (isOperatorInCharge === false && spec.register === false) {
    for (const field of ['cqlCredentialsSecretRef', 'alternatorCredentialsSecretRef'])
      addWarning(field, 'does nothing while spec.register is false');
  }
};

function getChangeWarnings(old: JsonObject, next: JsonObject | undefined): string[] {
  const [oldSpec, nextSpec] = [getRecordAt(old, 'spec'), getRecordAt(next, 'spec')];
  const [oldPolicy, nextPolicy] = [old, next ?? {}].map(getSpecDeletionPolicy);
  const isRegisteredHere = getRecordAt(oldSpec, 'clusterRef').kind === SCYLLA_CLUSTERS.kind;
  const hasLabels = Object.keys(getRecordAt(old, 'metadata', 'labels')).length > 0;
  const warnings = [
    !next &&
      hasLabels &&
      'its cluster loses these labels, so the policies that select it by them will retire its backups',
    nextSpec.scratch === true &&
      oldSpec.scratch !== true &&
      'a drill may now empty this cluster, and every policy will retire its backups',
    isRegisteredHere &&
      nextSpec.register === false &&
      oldSpec.register !== false &&
      nextPolicy !== 'Retain' &&
      'the backups of this cluster will stop; the snapshots already taken are kept',
    isRegisteredHere &&
      isChangedToDelete(oldPolicy, nextPolicy) &&
      `a backup that this cluster no longer declares will now be deleted from Manager; ${DELETION_PURGE_WARNING}`,
  ];
  return warnings.filter((warning) => warning !== false);
}

function findImmutableChange(
  live: ManagerClusterConfig,
  updated: ManagerClusterConfig,
): FieldProblem | undefined {
  return isDeepStrictEqual(live.spec.clusterRef, updated.spec.clusterRef)
    ? undefined
    : { path: ['spec', 'clusterRef'], message: formatImmutableMessage(MANAGER_CLUSTER_CONFIGS) };
}

export const managerClusterConfigKind = defineKind<ConfigKind<ManagerClusterConfig>>({
  role: 'config',
  resource: MANAGER_CLUSTER_CONFIGS,
  crd: managerClusterConfigCrd,
  spec: managerClusterConfigSpec,
  rules: validateManagerClusterConfig,
  annotations: CONFIG_ANNOTATIONS,
  getChangeWarnings,
  findImmutableChange,
  traits: {
    manyTasks: false,
    databaseDiesWithObject: false,
    operatorMayManage: false,
    deletionIsUrgent: false,
  },
  status: managerClusterConfigStatus,
  getClusterRef: ({ spec }) => spec.clusterRef,
  translate: translateManagerClusterConfig,
});
