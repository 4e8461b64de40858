/** The declarations of the snapshot scenario, as the Kubernetes objects that a user would apply. */
import type { KubeObject } from '../../../src/clientset/types.ts';
import type { ObjectRef } from '../history.ts';
import { getResource, getSecretRef, LOCATION, type Manifest } from '../manifests.ts';
import type { BackupDeclaration } from './declarations.ts';

export interface ClusterDeclaration {
  readonly cluster: ObjectRef;
  readonly host: string;
  /** The value of the label that policies select. */
  readonly tier: string;
  readonly snapshotHolds: readonly object[];
}

const buildClusterRef = ({ kind, name }: ObjectRef): object => ({ kind, name });

export function buildObject(kind: string, metadata: KubeObject['metadata'], spec: object): Manifest {
  return { apiVersion: getResource({ kind }).apiVersion, kind, metadata, spec };
}

function buildBackupFields({
  cron,
  serial,
  isSuspended,
  retention,
  retentionDays,
}: BackupDeclaration): object {
  return {
    schedule: { cron, numRetries: serial },
    suspend: isSuspended,
    backup: { location: [LOCATION], retention, retentionDays },
  };
}

/** A ManagerCluster, or the ManagerClusterConfig of a ScyllaCluster. */
export function buildClusterSettings({ cluster, host, tier, snapshotHolds }: ClusterDeclaration): Manifest {
  const metadata = { namespace: cluster.namespace, name: cluster.name, labels: { tier } };
  if (cluster.kind === 'ScyllaCluster')
    return buildObject('ManagerClusterConfig', metadata, {
      clusterRef: buildClusterRef(cluster),
      snapshotHolds,
    });
  const authTokenSecretRef = { name: getSecretRef(cluster).name };
  return buildObject('ManagerCluster', metadata, { host, authTokenSecretRef, snapshotHolds });
}

export function buildScyllaCluster(
  { namespace, name }: ObjectRef,
  entries: readonly BackupDeclaration[],
): Manifest {
  const backups = entries.map((entry) => ({
    name: entry.name,
    cron: entry.cron,
    numRetries: entry.serial,
    location: [LOCATION],
    retention: entry.retention,
  }));
  return buildObject('ScyllaCluster', { namespace, name }, { backups });
}

export function buildManagerTask(
  cluster: ObjectRef,
  backup: BackupDeclaration,
  deletionPolicy?: string,
): Manifest {
  return buildObject(
    'ManagerTask',
    { namespace: cluster.namespace, name: backup.name },
    { clusterRef: buildClusterRef(cluster), deletionPolicy, ...buildBackupFields(backup) },
  );
}

export function buildPolicy(backup: BackupDeclaration, labelValues: readonly string[]): Manifest {
  return buildObject(
    'ManagerPolicy',
    { name: backup.owner },
    {
      clusterSelector: { matchExpressions: [{ key: 'tier', operator: 'In', values: labelValues }] },
      tasks: [{ name: backup.name, tiers: backup.tiers, ...buildBackupFields(backup) }],
    },
  );
}

export function buildRestore(cluster: ObjectRef, name: string, snapshotTag: string): Manifest {
  return buildObject(
    'ManagerRestore',
    { namespace: cluster.namespace, name },
    {
      clusterRef: buildClusterRef(cluster),
      content: 'Tables',
      location: [LOCATION],
      snapshotTag,
      numRetries: 0,
      notAfter: '2099-01-01T00:00:00Z',
    },
  );
}
