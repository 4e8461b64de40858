/** scylla-operator's newer kinds. Only their metadata is relevant to Manager. */
import type { KubeObject, Resource } from '../../clientset/types.ts';

export interface ScyllaDbObject extends KubeObject {
  /** Set by trimming, which drops the operator's annotations. It is here so that a change causes a sync. */
  readonly spec?: { readonly nameOverride?: string };
  readonly status?: { readonly conditions?: unknown };
  /** Set by trimming. */
  readonly rollingOut?: boolean;
}

const API_VERSION = 'scylla.scylladb.com/v1alpha1';

export const SCYLLADB_DATACENTERS: Resource<ScyllaDbObject> = {
  apiVersion: API_VERSION,
  kind: 'ScyllaDBDatacenter',
  plural: 'scylladbdatacenters',
};

export const SCYLLADB_CLUSTERS: Resource<ScyllaDbObject> = {
  apiVersion: API_VERSION,
  kind: 'ScyllaDBCluster',
  plural: 'scylladbclusters',
};

/** The operator registers only the objects that have this set to "true". */
export const REGISTER_LABEL = 'scylla-operator.scylladb.com/register-with-global-scylladb-manager';

/** Replaces the name in Manager. The datacenter of a ScyllaCluster has it, and keeps it if it outlives that object. */
export const NAME_OVERRIDE = 'internal.scylla-operator.scylladb.com/scylladb-manager-cluster-name-override';
