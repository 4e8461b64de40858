import * as z from 'zod/mini';
import { parseInterval } from '../../api/annotations.ts';
import {
  buildCelRules,
  clusterRefFields,
  commonStatusFields,
  createStringSchema,
  optional,
  required,
} from '../../api/fields.ts';
import { API_VERSION } from '../../api/names.ts';
import type { KubeObject, Resource } from '../../clientset/types.ts';
import { createDeletionPolicyField, sharedClusterFields, suspensionStatusFields } from '../cluster-fields.ts';
import { holdsStatusField, snapshotHoldsField } from '../snapshot-holds.ts';

export const managerClusterConfigSpec = z.object({
  clusterRef: required(
    z.object({
      ...clusterRefFields,
      kind: required(
        z.enum(['ScyllaCluster', 'ScyllaDBDatacenter', 'ScyllaDBCluster']),
        'The kind of the cluster object. A ManagerCluster carries its own settings.',
      ),
    }),
    'The cluster that these settings are for. Cannot be changed.',
    buildCelRules(['self == oldSelf', 'clusterRef cannot be changed; create another ManagerClusterConfig']),
  ),
  ...sharedClusterFields,
  deletionPolicy: createDeletionPolicyField(
    'What happens in Manager after the cluster, or one of its entries, is deleted. If unset, the cluster is ' +
      'deregistered and a removed backup is disabled. Has no effect under scylla-operator 1.18 or later.',
  ),
  register: optional(
    z.boolean(),
    'False keeps a ScyllaCluster out of Manager. Under scylla-operator 1.18 or later, which registers it regardless, it only exempts it from needing backups and repairs.',
  ),
  gcGrace: optional(
    createStringSchema(parseInterval),
    'The smallest gc_grace_seconds of its tables, such as "20d". If unset, it is read from the latest snapshot.',
  ),
  scratch: optional(
    z.boolean(),
    'True if its data is disposable: a drill may empty it, no policy selects it, and it needs no backup.',
  ),
  snapshotHolds: snapshotHoldsField,
  backupsRequired: optional(z.boolean(), 'False exempts the cluster from the alert that it has no backup.'),
});

export const managerClusterConfigStatusSchema = z.object({
  ...commonStatusFields,
  ...suspensionStatusFields,
  snapshotHolds: holdsStatusField,
});

export type ManagerClusterConfigStatus = z.infer<typeof managerClusterConfigStatusSchema>;

export interface ManagerClusterConfig extends KubeObject {
  readonly kind: string;
  readonly spec: z.infer<typeof managerClusterConfigSpec>;
  readonly status?: ManagerClusterConfigStatus;
}

export const MANAGER_CLUSTER_CONFIGS: Resource<ManagerClusterConfig> = {
  apiVersion: API_VERSION,
  kind: 'ManagerClusterConfig',
  plural: 'managerclusterconfigs',
};
