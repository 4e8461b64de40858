/** The ManagerCluster kind: its CRD, validation rules and warnings. */
import { CLUSTER_ANNOTATIONS } from '../../api/annotations.ts';
import {
  buildColumn,
  buildConditionColumn,
  buildConditionPath,
  buildWideColumn,
  type CrdDetails,
} from '../../api/api-kind.ts';
import type { ValidationRules } from '../../api/rules.ts';
import { getRecordAt } from '../../api/schema-validation.ts';
import type { ClusterKind } from '../../observer/desired/source-kind.ts';
import { asString, type JsonObject } from '../../util/json.ts';
import { quote } from '../../util/text.ts';
import { getSpecDeletionPolicy } from '../change-warnings.ts';
import { translateSharedFields } from '../cluster-fields.ts';
import { defineKind } from '../define-kind.ts';
import {
  MANAGER_CLUSTERS,
  type ManagerCluster,
  managerClusterSpec,
  managerClusterStatusSchema,
} from './schema.ts';
import { managerClusterStatus } from './status.ts';
import { getManagerClusterName, listManagerClusterSecrets, translateManagerCluster } from './translate.ts';

const managerClusterCrd: CrdDetails = {
  shortName: 'mcluster',
  description: 'Registers a ScyllaDB cluster, in Kubernetes or outside it, with Scylla Manager.',
  spec: { description: 'How Manager reaches the cluster.' },
  status: managerClusterStatusSchema,
  columns: [
    buildColumn('Host', '.spec.host'),
    buildConditionColumn('Ready'),
    buildConditionColumn('Reachable'),
    buildColumn('Up', '.status.nodesUp', 'integer'),
    buildColumn('Nodes', '.status.nodesTotal', 'integer'),
    buildColumn('Suspended', '.status.suspended', 'boolean'),
    buildWideColumn('ID', '.status.clusterId'),
    buildWideColumn('Reason', buildConditionPath('Ready', 'reason')),
  ],
};

const validateManagerCluster: ValidationRules = (spec, { errors }, namespace) => {
  const name = asString(spec.name);
  if (namespace && name.includes('/') && !name.startsWith(`${namespace}/`)) {
    const message = `${quote(name)} has a slash, so it must begin with ${quote(`${namespace}/`)}, this object's namespace`;
    errors.push({ path: ['spec', 'name'], message });
  }
};

function getManagerClusterWarnings(old: JsonObject, next: JsonObject | undefined): string[] {
  if (!next) {
    return getSpecDeletionPolicy(old) === 'Retain'
      ? []
      : ['the backups declared for this cluster will stop; the snapshots already taken are kept'];
  }
  const [from, to] = [old, next].map((cluster) => quote(String(getRecordAt(cluster, 'spec').host)));
  if (from === to) return [];
  return [
    `spec.host goes from ${from} to ${to}; if that is another database, its backups will purge this one's ` +
      'snapshots, so give it a ManagerCluster of its own',
  ];
}

const traits = {
  manyTasks: false,
  databaseDiesWithObject: false,
  operatorMayManage: false,
  deletionIsUrgent: false,
};

export const managerClusterKind = defineKind<ClusterKind<ManagerCluster>>({
  role: 'cluster',
  resource: MANAGER_CLUSTERS,
  crd: managerClusterCrd,
  spec: managerClusterSpec,
  rules: validateManagerCluster,
  annotations: [...CLUSTER_ANNOTATIONS, 'adopt'],
  getChangeWarnings: getManagerClusterWarnings,
  traits,
  getSpecSettings: ({ spec }) => translateSharedFields(spec),
  status: managerClusterStatus,
  getManagerName: getManagerClusterName,
  getSecretNames: listManagerClusterSecrets,
  isOperatorManaged: () => false,
  translate: translateManagerCluster,
});
